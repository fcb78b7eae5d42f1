"""SteerImport and ImportBatches, as raw requests. protocol/schema/import.schema has the contract."""

import io
import struct
import uuid
from typing import NamedTuple

import pytest
from kafka.record import MemoryRecords

from authorization.users import ANN, LISTENER, User
from support.acls import CLUSTER, TOPIC, Acl, set_acls
from support.batches import CONTROL_FLAG, FORMS, Record, batch, encode_record
from support.client import Topic
from support.drivers import DRIVERS
from support.transactions import TRANSACTIONAL_FLAG, Transactor, read_committed, stable_offset, write_marker
from support.wire import Error, framed

pytestmark = pytest.mark.millrace_only

IMPORT_BATCHES, STEER_IMPORT = 10300, 10301
DESCRIBE, BEGIN, RAISE, CUT_OVER = range(4)
IMPORTING, OPENED = 1, 2
LOG_APPEND_TIME_FLAG = 0x08


class Status(NamedTuple):
    error: Error
    topic: Topic | None = None
    state: int = 0


class Standing(NamedTuple):
    error: Error
    start: int
    end: int
    stable: int


def text(string):
    return struct.pack(">h", len(string)) + string.encode()


class Answer(io.BytesIO):
    def take(self, layout):
        return struct.unpack(f">{layout}", self.read(struct.calcsize(f">{layout}")))

    def text(self):
        return self.read(max(self.take("h")[0], 0)).decode()

    def error(self):
        code = Error(self.take("h")[0])
        assert bool(self.text()) == (code != Error.NONE)
        return code


def send(client, key, body):
    client.socket.sendall(framed(struct.pack(">hhih", key, 0, 0, -1) + body))


def steer(client, action, name=None, epoch=-1, producer=-1, configs=None):
    """A Status for each topic, or one for the request if that failed."""
    configs = {"retention.ms": "-1"} | (configs or {})
    topic = b""
    if name:
        topic = text(name) + text("there") + struct.pack(">iq?ihi", epoch, producer, False, 1, -1, len(configs))
        topic += b"".join(text(key) + text(value) for key, value in configs.items())
    send(client, STEER_IMPORT, struct.pack(">bi", action, bool(name)) + topic)
    answer = Answer(client.receive_frame()[4:])
    if error := answer.error():
        return [Status(error)]
    statuses = []
    for _ in range(answer.take("i")[0]):
        named, error, (topic_id, _, state) = answer.text(), answer.error(), answer.take("16sib")
        answer.text(), answer.take("?")
        statuses.append(Status(error, Topic(named, uuid.UUID(bytes=topic_id)), state))
    return statuses


def begin(client, name, **fields):
    [status] = steer(client, BEGIN, name, **fields)
    assert (status.error, status.state) == (Error.NONE, IMPORTING)
    return status.topic


def cut_over(client, topic, **fields):
    assert steer(client, CUT_OVER, topic.name, **fields) == [Status(Error.NONE, topic, OPENED)]


def send_batches(client, topic, expected, *batches, start=-1, end=-1, partition=0):
    data = b"".join(batches)
    fields = struct.pack(">ii16siqqqi", 30_000, 1, topic.id.bytes, partition, expected, start, end, len(data))
    send(client, IMPORT_BATCHES, fields + data)


def standing(client):
    answer = Answer(client.receive_frame()[8:])
    return Standing(answer.error(), *answer.take("qqq"))


def put(client, topic, expected, *batches, **fields):
    send_batches(client, topic, expected, *batches, **fields)
    return standing(client)


def at(offset, *values, **fields):
    return batch(*values, base_offset=offset, **fields)


def marker(offset, producer, commits, kind=None):
    record = Record(struct.pack(">hh", 0, commits if kind is None else kind), struct.pack(">hi", 0, 3))
    return at(offset, record, producer=producer, attributes=TRANSACTIONAL_FLAG | CONTROL_FLAG)


def thinned(offset, deltas, last_delta):
    body = b"".join(encode_record(Record(b"k%d" % delta, b"v"), delta) for delta in deltas)
    return at(offset, b"", body=body, count=len(deltas), last_offset_delta=last_delta)


def without_epoch(data):
    return data[:12] + data[16:]


def stored_batches(client, topic):
    """Those that have records."""
    found, offset, end = [], client.start_offset(topic), client.end_offset(topic)
    while offset < end:
        data = bytes(client.fetch(topic, offset).records)
        for stored in MemoryRecords(data):
            size = 12 + int.from_bytes(data[8:12])
            if int.from_bytes(data[57:61]):
                found.append(without_epoch(data[:size]))
            data, offset = data[size:], stored.next_offset
    return found


def test_batches_are_stored_as_they_came_and_survive_a_kill(start_broker, connect):
    broker = start_broker()
    client = connect(broker)
    topic = begin(client, "copy", epoch=5, configs={"compression.type": "gzip", "max.message.bytes": "1000"})
    batches = [at(1000 + 10 * i, b"a", b"b", form=form, leader_epoch=i // 2) for i, form in enumerate(FORMS)]
    batches += [
        thinned(2000, [1, 4], 9),
        at(2010, b"stamped", attributes=LOG_APPEND_TIME_FLAG, max_timestamp=12345),
        at(2011, bytes(3 << 20), form="zstd", timestamps=[4 << 40]),
        at(2012, bytes(3 << 20), producer=(4, 1), sequence=77),
    ]
    emptied = thinned(2020, [], 4)
    assert put(client, topic, 0, *batches, emptied, start=1001, end=3000) == (Error.NONE, 1001, 3000, 3000)

    broker.restart(kill=True)
    client = connect(broker)
    client.wait_until_served(topic)
    assert steer(client, DESCRIBE) == [Status(Error.NONE, topic, IMPORTING)]
    assert put(client, topic, -1) == (Error.NONE, 1001, 3000, 3000)
    assert stored_batches(client, topic) == [without_epoch(each) for each in batches]
    cut_over(client, topic)
    assert client.append(topic, batch(b"new")) == 3000


def test_requests_may_be_pipelined_and_repeated(client, name):
    topic = begin(client, name)
    batches = [at(0, bytes(1 << 20), form="gzip"), at(1, b"b"), at(2, b"c")]
    for expected, each in [*enumerate(batches), (1, batches[1])]:
        send_batches(client, topic, expected, each)
    assert [standing(client)[::2] for _ in range(4)] == [
        *((Error.NONE, end) for end in (1, 2, 3)),
        (Error.OUT_OF_ORDER_SEQUENCE_NUMBER, 3),
    ]
    assert put(client, topic, 3, at(3, b"d"), at(4, b"e")[:-1]).end == 4


GOOD = at(0, b"a")
BAD = {
    "checksum": (Error.CORRUPT_MESSAGE, at(1, b"abc")[:-2] + b"x\0"),
    "no header": (Error.CORRUPT_MESSAGE, b"\xff" * 100),
    "old format": (Error.UNSUPPORTED_FOR_MESSAGE_FORMAT, at(1, b"a", magic=1)),
    "overlap": (Error.INVALID_REQUEST, GOOD),
    "vast gap": (Error.INVALID_REQUEST, at(1 << 50, b"a")),
    "last offset": (Error.INVALID_RECORD, at((1 << 63) - 1, b"a", b"b")),
    "negative offset": (Error.INVALID_RECORD, at(-5, b"a")),
    "negative span": (Error.INVALID_RECORD, thinned(1, [], -1)),
    "records out of order": (Error.INVALID_RECORD, thinned(1, [2, 1], 5)),
    "record outside": (Error.INVALID_RECORD, thinned(1, [6], 5)),
    "too few records": (Error.INVALID_RECORD, at(1, b"a", count=2, last_offset_delta=1)),
    "not gzip": (Error.INVALID_RECORD, at(1, b"a", attributes=1)),
    "unknown codec": (Error.INVALID_RECORD, at(1, b"a", attributes=7)),
    "transaction of nobody": (Error.INVALID_RECORD, at(1, b"a", attributes=TRANSACTIONAL_FLAG)),
    "stands for lost records": (Error.INVALID_RECORD, at(1, b"", attributes=CONTROL_FLAG, count=0, body=b"")),
    "no marker": (Error.INVALID_RECORD, marker(1, (1, 0), True, kind=2)),
    "later epoch": (Error.UNKNOWN_LEADER_EPOCH, at(1, b"a", leader_epoch=0)),
    "later producer": (Error.UNKNOWN_LEADER_EPOCH, at(1, b"a", producer=(1 << 50, 0), sequence=0)),
}


@pytest.mark.parametrize("case", BAD)
def test_one_bad_batch_refuses_them_all(client, name, case):
    topic = begin(client, name)
    error, bad = BAD[case]
    assert put(client, topic, 0, GOOD, bad).error == error
    assert put(client, topic, -1).end == 0


def test_bad_requests(client, name, topic):
    copy = begin(client, name)
    assert put(client, topic, 0, GOOD).error == Error.POLICY_VIOLATION
    assert put(client, Topic("", uuid.UUID(int=5)), 0, GOOD).error == Error.UNKNOWN_TOPIC_ID
    assert put(client, copy, 0, GOOD, partition=1).error == Error.UNKNOWN_TOPIC_OR_PARTITION
    assert put(client, copy, -1, GOOD).error == Error.INVALID_REQUEST
    assert put(client, copy, 0, start=(1 << 63) - 1).error == Error.INVALID_REQUEST
    assert put(client, copy, 0, GOOD[:-1], end=5).error == Error.CORRUPT_MESSAGE
    assert steer(client, 9, name)[0].error == Error.INVALID_REQUEST
    assert steer(client, BEGIN, topic.name)[0].error == Error.TOPIC_ALREADY_EXISTS
    assert steer(client, BEGIN, f"{name}-2", configs={"retention.ms": "soon"})[0].error == Error.INVALID_CONFIG


def test_other_writers_wait_for_the_cut_over_and_then_get_new_ids(start_broker, connect):
    client = connect(start_broker({"transaction.state.log.num.partitions": 1}))
    early = Transactor(client, "early", "older").started()
    topic = begin(client, "copy", producer=41)
    # The source's producer has the id of `early`, and a later epoch.
    theirs = (early.producer[0], 9)
    written = [at(i, b"%d" % i, producer=theirs, sequence=i, attributes=TRANSACTIONAL_FLAG) for i in (0, 2, 4)]
    written[1:1] = [marker(1, theirs, False)]
    written[3:3] = [marker(3, theirs, True)]
    assert put(client, topic, 0, *written) == (Error.NONE, 0, 5, 4)
    assert read_committed(client, topic) == [b"2"]

    refused = client.produce(topic, batch(b"x"))
    assert refused.error_code == Error.POLICY_VIOLATION
    assert "millrace migrate" in refused.error_message
    assert early.add_partitions(topic) == [Error.POLICY_VIOLATION]
    assert Transactor(client, "later").started().produce(topic, b"x") == Error.POLICY_VIOLATION
    assert write_marker(client, topic, theirs, False, 9) == Error.POLICY_VIOLATION

    cut_over(client, topic)
    assert client.new_producer()[0] > 41
    early.write(topic, b"ours")
    early.finish(True)
    assert stable_offset(client, topic) == 8
    assert read_committed(client, topic) == [b"2", b"ours"]
    assert put(client, topic, 8, at(8, b"late")).error == Error.POLICY_VIOLATION


@pytest.mark.parametrize("driver", ["java", "confluent-kafka", "franz-go"])
def test_a_group_resumes_at_a_position_that_has_the_sources_epoch(broker, client, name, driver):
    topic = begin(client, name, epoch=2)
    assert put(client, topic, 0, at(0, b"a", b"b", leader_epoch=2)).error == Error.NONE
    later = [at(5, b"c", b"d", leader_epoch=7), at(20, b"e", leader_epoch=9)]
    assert put(client, topic, 2, *later).error == Error.UNKNOWN_LEADER_EPOCH
    assert steer(client, RAISE, name, epoch=9)[0].error == Error.NONE
    assert put(client, topic, 2, *later, end=30).error == Error.NONE
    client.wait_for_coordinator(name)
    assert client.commit(name, topic, 6, committed_leader_epoch=7) == Error.NONE
    cut_over(client, topic, epoch=11)
    client.append(topic, batch(b"f"))

    assert [client.epoch_end(topic, epoch).end_offset for epoch in (0, 3, 7, 11, 12)] == [30, 30, 30, 30, 31]
    read = DRIVERS[driver].consume(broker.bootstrap, name, name, 3)
    assert [record.value for _, record in read] == [b"d", b"e", b"f"]
    assert client.committed(name, topic).committed_offset == 31


def test_importing_needs_alter_on_the_cluster_and_write_on_the_topic(guarded_broker, connect, name):
    alter, write = Acl("Alter", CLUSTER, "kafka-cluster"), Acl("Write", TOPIC, name)
    ann = connect(guarded_broker, listener=LISTENER, login=ANN)

    def tries(user):
        return {steer(user, RAISE, name)[0].error, put(user, topic, 0).error}

    with User.admin(guarded_broker) as admin:
        topic = begin(admin, name)
        set_acls(admin, [Acl("All", TOPIC, name), Acl("Create", CLUSTER, "kafka-cluster")])
        assert tries(ann) == {Error.CLUSTER_AUTHORIZATION_FAILED}
        assert steer(ann, DESCRIBE) == [Status(Error.CLUSTER_AUTHORIZATION_FAILED)]
        set_acls(admin, [alter])
        assert tries(ann) == {Error.TOPIC_AUTHORIZATION_FAILED}
        set_acls(admin, [alter, write])
        assert tries(ann) == {Error.NONE}
        assert tries(connect(guarded_broker)) == {Error.CLUSTER_AUTHORIZATION_FAILED}
        admin.delete_topic(name)
