"""Bad input gets its error, or loses its own connection, and harms nothing else."""

import re
import socket
import struct
from pathlib import Path

import pytest

from support.batches import CODECS, CONTROL_FLAG, Record, batch, batch_of_size, encode_record, varint
from support.client import MIB, Topic, new_topic, produce_request
from support.wire import Error, framed

GOOD = batch(b"one", b"two")
INT32_MAX = 2**31 - 1

BAD_BATCHES = {
    "wrong checksum": (GOOD[:-2] + b"X" + GOOD[-1:], Error.CORRUPT_MESSAGE),
    "cut short": (GOOD[:-1], Error.INVALID_RECORD),
    "length below a header's": (GOOD[:8] + struct.pack(">i", 5) + GOOD[12:], Error.CORRUPT_MESSAGE),
    "no bytes": (b"", Error.INVALID_RECORD),
    "two batches": (GOOD + GOOD, Error.INVALID_RECORD),
    "old format": (batch(b"v", magic=1), Error.INVALID_RECORD),
    "control batch": (batch(Record(bytes(4), bytes(6)), attributes=CONTROL_FLAG), Error.INVALID_RECORD),
    "no records": (batch(b"v", count=0, last_offset_delta=-1, body=b""), Error.INVALID_RECORD),
    "count unlike the offset range": (batch(b"a", b"b", last_offset_delta=5), Error.INVALID_RECORD),
    "fewer records than counted": (batch(b"a", count=2, last_offset_delta=1), Error.INVALID_RECORD),
    "more records than counted": (batch(b"a", b"b", count=1, last_offset_delta=0), Error.INVALID_RECORD),
    "huge count": (batch(b"a", count=INT32_MAX, last_offset_delta=INT32_MAX - 1), Error.INVALID_RECORD),
    "record longer than the batch": (batch(b"a", body=varint(1000) + bytes(6)), Error.INVALID_RECORD),
    "compressed, more than counted": (
        batch(b"a", b"b", form="gzip", count=1, last_offset_delta=0),
        Error.INVALID_RECORD,
    ),
    "producer without a sequence": (batch(b"v", producer=(5, 0), sequence=-1), Error.INVALID_RECORD),
}

# Kafka stores some of these, and answers the others with UNKNOWN_SERVER_ERROR.
UNREADABLE_BATCHES = {
    **{f"not {codec}": batch(b"v", attributes=i, body=b"garbage" * 9) for i, codec in enumerate(CODECS) if i},
    "unknown codec": batch(b"v", attributes=7),
    "repeated offset": batch(b"a", b"b", body=encode_record(b"a", 0) * 2),
}


def request(api_key, version, body=b""):
    return framed(struct.pack(">hhih", api_key, version, 1, -1) + body)


BAD_FRAMES = {
    "negative length": struct.pack(">i", -2),
    "length past the limit": struct.pack(">i", 100 * MIB + 1),
    "largest length": struct.pack(">i", INT32_MAX),
    "empty frame": framed(b""),
    "part of a header": framed(b"\0\3\0"),
    "http": b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n",
    "unknown api": request(9999, 0),
    "negative api": request(-1, 0),
    "version too new": request(3, 999, b"\0"),
    "version too old": request(1, 3, struct.pack(">iiiii", -1, 0, 0, 0, 0)),
    "client id past the frame": framed(struct.pack(">hhih", 3, 1, 1, 30_000)),
    "no body": request(3, 1),
    "count past the frame": request(3, 1, struct.pack(">i", INT32_MAX)),
    "compact count past the frame": request(3, 9, b"\0" + b"\xff\xff\xff\xff\x07"),
    "endless varint": request(3, 9, b"\0" + b"\xff" * 12),
    "string past the frame": request(3, 1, struct.pack(">ih", 1, 30_000) + b"short"),
    "null for a required string": request(10, 0, struct.pack(">h", -1)),
    "tagged field past the frame": request(3, 9, b"\1\0\xff\xff\xff\x7f"),
    "records past the frame": request(0, 3, struct.pack(">hhiih1siii", -1, 1, 0, 1, 1, b"t", 1, 0, INT32_MAX)),
}

BAD_NAMES = ["", ".", "..", "../outside", "a/../../outside", "a/b", "a\\b", "a\0b", "a b", "a\nb", "é", "x" * 250]


def assert_nothing_was_stored(client, topic):
    assert client.append(topic, GOOD) == 0
    assert client.read_values(topic) == [b"one", b"two"]


@pytest.mark.parametrize(("records", "error"), BAD_BATCHES.values(), ids=BAD_BATCHES)
def test_bad_batch_gets_its_error_and_stores_nothing(records, error, client, topic):
    result = client.produce(topic, records)
    assert (result.error_code, result.base_offset) == (error, -1)
    assert_nothing_was_stored(client, topic)


@pytest.mark.millrace_only
@pytest.mark.parametrize("records", UNREADABLE_BATCHES.values(), ids=UNREADABLE_BATCHES)
def test_unreadable_batch_is_blamed_on_the_batch(records, client, topic):
    refusals = (Error.CORRUPT_MESSAGE, Error.INVALID_RECORD, Error.UNSUPPORTED_COMPRESSION_TYPE)
    assert client.produce(topic, records).error_code in refusals
    assert_nothing_was_stored(client, topic)


def test_batch_limit_is_exact(client, topic):
    assert client.produce(topic, batch_of_size(1_048_589)).error_code == Error.MESSAGE_TOO_LARGE
    assert client.append(topic, batch_of_size(1_048_588)) == 0


def test_batch_larger_than_a_segment_is_refused(client, name):
    topic = client.create_topic(name, configs={"segment.bytes": MIB, "max.message.bytes": 4 * MIB})
    assert client.produce(topic, batch(bytes(2 * MIB))).error_code == Error.RECORD_LIST_TOO_LARGE
    assert_nothing_was_stored(client, topic)


@pytest.mark.parametrize("frame", BAD_FRAMES.values(), ids=BAD_FRAMES)
def test_bad_frame_closes_its_connection_alone(frame, client, connect):
    offender = connect()
    offender.socket.sendall(frame)
    assert offender.closed_without_reply()
    assert client.call("Metadata", topics=[]).brokers


def test_request_cut_off_by_a_hang_up_stores_nothing(client, connect, topic):
    quitter = connect()
    quitter.socket.sendall(quitter.encode("Produce", **produce_request(topic, {0: GOOD}))[:-1])
    quitter.socket.shutdown(socket.SHUT_WR)
    assert quitter.closed_without_reply()
    assert_nothing_was_stored(client, topic)


@pytest.mark.millrace_only
def test_claimed_lengths_and_counts_take_no_memory(start_broker, connect):
    broker = start_broker()

    def peak_resident_bytes():
        """Without the program's own pages, which come in as its code first runs."""
        status = Path(f"/proc/{broker.pid}/status").read_text()
        peak, program = (int(re.search(rf"{name}:\s+(\d+) kB", status)[1]) for name in ("VmHWM", "RssFile"))
        return 1024 * (peak - program)

    before = peak_resident_bytes()
    for frame in [*BAD_FRAMES.values(), request(3, 1, struct.pack(">i", 10_000_000))]:
        offender = connect(broker)
        offender.socket.sendall(frame)
        assert offender.closed_without_reply()
    assert peak_resident_bytes() - before < 16 * MIB


@pytest.mark.parametrize("bad", BAD_NAMES, ids=lambda bad: ascii(bad[:20]))
def test_bad_topic_name_is_refused_everywhere(bad, broker, client):
    outside = set(broker.folder.iterdir())
    assert client.create_topics(new_topic(bad))[0].error_code == Error.INVALID_TOPIC_EXCEPTION
    assert client.describe_topic(bad, create=True).error_code == Error.INVALID_TOPIC_EXCEPTION
    unknown = (Error.UNKNOWN_TOPIC_OR_PARTITION, Error.INVALID_TOPIC_EXCEPTION)
    if bad:
        assert client.produce(Topic(bad), GOOD, version=12).error_code in unknown
    assert client.call("DeleteTopics", 5, topic_names=[bad], timeout_ms=30_000).responses[0].error_code in unknown
    assert bad not in client.topic_names()
    assert set(broker.folder.iterdir()) == outside


def test_absolute_path_is_not_a_topic_name(client, tmp_path):
    assert client.create_topics(new_topic(f"{tmp_path}/topic"))[0].error_code == Error.INVALID_TOPIC_EXCEPTION
    assert list(tmp_path.iterdir()) == []


def test_longest_topic_name_works(client, name):
    topic = client.create_topic(name.ljust(249, "x"))
    assert_nothing_was_stored(client, topic)
    client.delete_topic(topic.name)
