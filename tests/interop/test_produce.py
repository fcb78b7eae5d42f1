"""Produce: acknowledgements, codecs, timestamps and idempotence."""

import uuid

import pytest

from harness import wait_until
from support.batches import CODECS, FORMS, Record, batch, now_ms
from support.client import Topic, produce_request
from support.drivers import DRIVERS
from support.wire import Error

RECORDS = [
    Record(None, None),
    Record(b"", b""),
    Record(b"key", bytes(range(256)) * 600, (("name", b"value"), ("name", None), ("", b""))),
]
HOUR_MS = 3_600_000


@pytest.mark.parametrize("version", range(3, 14))
def test_batches_get_consecutive_offsets(version, client, topic):
    for acks, offset in ((1, 0), (-1, 3)):
        result = client.produce(topic, batch(*RECORDS), acks=acks, version=version)
        assert (result.error_code, result.base_offset, result.log_append_time_ms) == (Error.NONE, offset, -1)
        assert result.log_start_offset == (0 if version >= 5 else -1)
        assert not result.record_errors
        assert result.current_leader is None or result.current_leader.leader_id == -1
    assert [stored.records for stored in client.read_batches(topic)] == [RECORDS, RECORDS]


def test_acks_zero_stores_without_a_reply(client, topic):
    for value in (b"a", b"b"):
        client.send("Produce", **produce_request(topic, {0: batch(value)}, acks=0))
    assert client.append(topic, batch(b"c")) == 2
    assert client.read_values(topic) == [b"a", b"b", b"c"]


def test_acks_zero_closes_the_connection_on_an_error(client, topic):
    client.send("Produce", **produce_request(topic, {9: batch(b"no such partition")}, acks=0))
    assert client.closed_without_reply()


def test_other_acks_are_refused(client, topic):
    assert client.produce(topic, batch(b"v"), acks=2).error_code == Error.INVALID_REQUIRED_ACKS
    assert client.end_offset(topic) == 0


def test_each_partition_gets_its_own_answer(client, name):
    topic = client.create_topic(name, 3)
    batches = {2: batch(b"good"), 7: batch(b"nowhere"), 0: batch(b"bad")[:-1] + b"!"}
    [answer] = client.call("Produce", **produce_request(topic, batches)).responses
    assert sorted((each.index, each.error_code, each.base_offset) for each in answer.partition_responses) == [
        (0, Error.CORRUPT_MESSAGE, -1),
        (2, Error.NONE, 0),
        (7, Error.UNKNOWN_TOPIC_OR_PARTITION, -1),
    ]


def test_unknown_topic_is_reported_by_name_or_by_id(client, name):
    unknown = Topic(name, uuid.UUID(int=99))
    assert client.produce(unknown, batch(b"v"), version=12).error_code == Error.UNKNOWN_TOPIC_OR_PARTITION
    assert client.produce(unknown, batch(b"v"), version=13).error_code == Error.UNKNOWN_TOPIC_ID


def test_clients_cannot_write_to_the_offsets_topic(client, name):
    client.wait_for_coordinator(name)
    result = client.produce(Topic("__consumer_offsets"), batch(Record(b"k", b"v")), version=12)
    assert result.error_code == Error.INVALID_TOPIC_EXCEPTION


@pytest.mark.parametrize("sent_epoch", [-1, 0, 55])
def test_leader_epoch_is_overwritten_and_the_rest_kept(sent_epoch, client, topic):
    client.append(topic, batch(b"first"))
    timestamps = [now_ms()] * 3
    client.append(topic, batch(*RECORDS, timestamps=timestamps, leader_epoch=sent_epoch))
    assert client.fetch(topic, 1).records == batch(*RECORDS, timestamps=timestamps, leader_epoch=0, base_offset=1)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_every_codec_is_accepted(form, client, topic):
    client.append(topic, batch(*RECORDS, form=form))
    assert [(stored.codec, stored.records) for stored in client.read_batches(topic)] == [(FORMS[form][0], RECORDS)]


def test_zstd_needs_version_seven(client, topic):
    assert client.produce(topic, batch(b"v", form="zstd"), version=6).error_code == Error.UNSUPPORTED_COMPRESSION_TYPE
    assert client.produce(topic, batch(b"v", form="zstd"), version=7).base_offset == 0


def test_topic_codec_recompresses_into_what_java_reads(broker, client, name):
    topic = client.create_topic(name, configs={"compression.type": "uncompressed"})
    resource = {"resource_type": 2, "resource_name": name}
    for codec in ("uncompressed", *CODECS[1:]):
        client.call("AlterConfigs", resources=[resource | {"configs": [{"name": "compression.type", "value": codec}]}])

        def applied(codec=codec):
            offset = client.append(topic, batch(*RECORDS, form="zstd" if codec == "gzip" else "gzip"))
            return client.read_batches(topic, offset=offset)[0].codec == codec.replace("uncompressed", "none")

        wait_until(applied, f"a batch stored as {codec}")
    count = client.end_offset(topic)
    consumed = DRIVERS["java"].consume(broker.bootstrap, name, name, count)
    assert [record for _, record in consumed] == RECORDS * (count // len(RECORDS))


@pytest.mark.parametrize("form", ["none", "gzip"])
def test_create_times_are_kept_and_an_unset_maximum_is_derived(form, client, topic):
    now = now_ms()
    timestamps = [now - 50, now, now - 90]
    client.append(topic, batch(*RECORDS, form=form, timestamps=timestamps, max_timestamp=-1))
    [stored] = client.read_batches(topic)
    assert (stored.log_append_time, stored.timestamps, stored.max_timestamp) == (False, timestamps, now)
    assert client.list_offset(topic, now).offset == 1


@pytest.mark.parametrize("form", ["none", "gzip"])
def test_log_append_time_replaces_the_producers(form, client, name):
    topic = client.create_topic(name, configs={"message.timestamp.type": "LogAppendTime"})
    before = now_ms()
    stamped = client.produce(topic, batch(*RECORDS, form=form, timestamps=[1, 2, 3])).log_append_time_ms
    assert before <= stamped <= now_ms()
    [stored] = client.read_batches(topic)
    assert (stored.log_append_time, stored.timestamps, stored.records) == (True, [stamped] * 3, RECORDS)


def test_timestamps_may_be_at_most_an_hour_ahead(client, topic):
    now = now_ms()
    result = client.produce(topic, batch(b"fine", b"early", timestamps=[now, now + 2 * HOUR_MS]))
    assert result.error_code == Error.INVALID_TIMESTAMP
    assert [error.batch_index for error in result.record_errors] == [1]
    assert client.append(topic, batch(b"fine", timestamps=[now + HOUR_MS // 2])) == 0


class TestIdempotence:
    @pytest.fixture
    def send(self, client, topic):
        """Returns the offset that a batch gets, or its error."""
        producer_id, _ = client.new_producer()

        def send(sequence, count=1, epoch=0):
            result = client.produce(topic, batch(*[b"v"] * count, producer=(producer_id, epoch), sequence=sequence))
            return Error(result.error_code).name if result.error_code else result.base_offset

        return send

    @pytest.mark.parametrize("version", range(6))
    def test_every_producer_gets_a_new_id_at_epoch_zero(self, version, client):
        known, _ = client.new_producer()
        previous = {"producer_id": known, "producer_epoch": 0}
        answer = client.call("InitProducerId", version, transactional_id=None, transaction_timeout_ms=1000, **previous)
        assert (answer.error_code, answer.producer_epoch) == (Error.NONE, 0)
        assert answer.producer_id not in (-1, known)

    def test_last_five_batches_can_be_retried(self, send, client, topic):
        assert [send(sequence, 2) for sequence in range(0, 12, 2)] == [0, 2, 4, 6, 8, 10]
        assert [send(sequence, 2) for sequence in range(2, 12, 2)] == [2, 4, 6, 8, 10]
        assert send(0, 2) == "OUT_OF_ORDER_SEQUENCE_NUMBER"
        assert client.end_offset(topic) == 12

    def test_gap_or_overlap_is_refused(self, send):
        assert send(0, 2) == 0
        assert send(3) == "OUT_OF_ORDER_SEQUENCE_NUMBER"
        assert send(1, 2) == "OUT_OF_ORDER_SEQUENCE_NUMBER"
        assert send(2) == 2

    def test_new_epoch_starts_at_zero_and_fences_the_old(self, send):
        assert send(0) == 0
        assert send(1, epoch=1) == "OUT_OF_ORDER_SEQUENCE_NUMBER"
        assert send(0, epoch=1) == 1
        assert send(1, epoch=0) == "INVALID_PRODUCER_EPOCH"

    @pytest.mark.millrace_only
    def test_unwritten_partition_accepts_only_sequence_zero(self, send):
        """Kafka accepts any, so a second batch can overtake the first, which is then lost."""
        assert send(1) == "OUT_OF_ORDER_SEQUENCE_NUMBER"
        assert send(0) == 0

    def test_unknown_producer_may_start_anywhere_and_sequences_wrap(self, send, client, topic):
        client.append(topic, batch(b"from someone else"))
        assert send(2**31 - 2, 2) == 1
        assert send(0) == 3

    def test_pipelined_retry_and_gap_are_judged_in_order(self, client, topic):
        producer = client.new_producer()
        requests = [
            produce_request(topic, {0: batch(b"%d" % s, producer=producer, sequence=s)}) for s in (0, 1, 1, 3, 2)
        ]
        client.socket.sendall(b"".join(client.encode("Produce", **request) for request in requests))
        assert [client.receive().responses[0].partition_responses[0].base_offset for _ in requests] == [0, 1, 1, -1, 2]
        assert client.read_values(topic) == [b"0", b"1", b"2"]
