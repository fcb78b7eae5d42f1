"""What a broker still knows after it is stopped or killed."""

import gzip
import itertools
from hashlib import sha256
from pathlib import Path

import pytest

from harness import wait_until
from support.batches import batch, now_ms
from support.client import MIB
from support.drivers import kcat, kcat_in_group
from support.member import Member
from support.wire import Error


def package_log_lines(count):
    """The machine's package logs, repeated. Blank lines are left out, as kcat does not send them."""
    logs = [*Path("/var/log").glob("dpkg.log*"), *Path("/var/log/apt").glob("history.log*")]
    text = b"".join(gzip.decompress(log.read_bytes()) if log.suffix == ".gz" else log.read_bytes() for log in logs)
    lines = [line + b"\n" for line in text.split(b"\n") if line]
    assert lines, "this machine has no package logs"
    return list(itertools.islice(itertools.cycle(lines), count))


def digest(data):
    """Stands in for megabytes in a comparison, which pytest would take minutes to explain."""
    return data.count(b"\n"), len(data), sha256(data).hexdigest()


def test_million_line_log_survives_kill_and_its_group_resumes(start_broker, connect):
    broker = start_broker()
    topic = connect(broker).create_topic("packages")
    lines = package_log_lines(1_000_000)
    kcat(broker, "-P", "-t", "packages", stdin=b"".join(lines))
    assert digest(kcat_in_group(broker, "readers", "packages", "-c", 400_000)) == digest(b"".join(lines[:400_000]))

    broker.restart(kill=True)
    connect(broker).wait_until_served(topic)

    # kcat pauses for a second whenever its queue fills.
    reading = ["-e", "-X", "queued.min.messages=1000000"]
    assert digest(kcat(broker, "-C", "-t", "packages", *reading)) == digest(b"".join(lines))
    assert digest(kcat_in_group(broker, "readers", "packages", *reading)) == digest(b"".join(lines[400_000:]))


@pytest.mark.parametrize("kill", [False, True], ids=["stop", "kill"])
def test_topics_settings_offsets_and_groups_survive(kill, start_broker, connect):
    broker = start_broker({"offsets.topic.num.partitions": 2})
    client = connect(broker)
    cluster_id = client.call("Metadata", topics=[]).cluster_id
    topic = client.create_topic("kept", 2, {"retention.ms": 77_000_000})
    client.create_topic("deleted")
    client.delete_topic("deleted")
    member = Member(client, "group").form_group(b"assigned")
    assert member.commit(topic, 7) == Error.NONE

    broker.restart(kill=kill)
    client = member.client = connect(broker)
    client.wait_until_served(topic, 2)
    client.wait_for_coordinator("group")

    assert client.call("Metadata", topics=[]).cluster_id == cluster_id
    assert client.topic_names() == {"kept", "__consumer_offsets"}
    assert client.describe_topic("kept").topic_id == topic.id
    assert client.describe_configs("kept")["retention.ms"].value == "77000000"
    assert client.committed("group", topic).committed_offset == 7
    assert member.heartbeat() == Error.NONE
    assert member.sync().assignment == b"assigned"


# After a restart Kafka remembers only a producer's last batch.
@pytest.mark.parametrize("resend_from", [3, pytest.param(0, marks=pytest.mark.millrace_only)])
def test_retried_batches_are_recognised_after_kill(resend_from, start_broker, connect):
    broker = start_broker()
    client = connect(broker)
    topic = client.create_topic("once", configs={"segment.bytes": MIB})
    producer = client.new_producer()
    batches = [batch(bytes([i]) * 400_000, producer=producer, sequence=i) for i in range(5)]
    assert [client.append(topic, each) for each in batches[:4]] == [0, 1, 2, 3]

    broker.restart(kill=True)
    client = connect(broker)
    client.wait_until_served(topic)

    gap = batch(b"gap", producer=producer, sequence=5)
    assert client.produce(topic, gap).error_code == Error.OUT_OF_ORDER_SEQUENCE_NUMBER
    assert [client.append(topic, each) for each in batches[resend_from:]] == list(range(resend_from, 5))
    assert [value[0] for value in client.read_values(topic)] == [0, 1, 2, 3, 4]
    assert client.new_producer()[0] != producer[0]


def test_each_leader_epoch_ends_where_the_next_begins(start_broker, connect):
    broker = start_broker()
    client = connect(broker)
    topic = client.create_topic("epochs")
    client.append(topic, batch(b"a", b"b", b"c"))
    broker.restart()
    client = connect(broker)
    client.wait_until_served(topic)
    client.append(topic, batch(b"d", b"e"))

    before, after = (stored.leader_epoch for stored in client.read_batches(topic))
    assert 0 <= before <= after == client.describe_topic("epochs").partitions[0].leader_epoch
    # A lone node may keep its epoch over a restart, or start a new one.
    for epoch, end in {before: 3, after: 5}.items():
        answer = client.epoch_end(topic, epoch)
        assert (answer.error_code, answer.leader_epoch, answer.end_offset) == (Error.NONE, epoch, end)
    if after > before:
        assert client.fetch(topic, 0, leader_epoch=before).error_code == Error.FENCED_LEADER_EPOCH
        assert client.list_offset(topic, -1, leader_epoch=before).error_code == Error.FENCED_LEADER_EPOCH
        assert client.epoch_end(topic, before, current_epoch=before).error_code == Error.FENCED_LEADER_EPOCH


def test_torn_tails_are_cut_and_acknowledged_records_kept(start_broker, connect):
    unfinished = batch(b"never acknowledged" * 50, base_offset=3, leader_epoch=0)
    tails = {
        "part-of-a-header": unfinished[:7],
        "part-of-a-batch": unfinished[:-100],
        "zeroed-end": unfinished[:-100] + bytes(100),
        "zeros": bytes(4096),
    }
    broker = start_broker()
    client = connect(broker)
    topics = [client.create_topic(name) for name in tails]
    for topic in topics:
        client.append(topic, batch(b"a", b"b"))
        client.append(topic, batch(b"c"))
    lengths = [len(client.fetch(topic, 0).records) for topic in topics]

    broker.kill()
    for topic, length in zip(topics, lengths, strict=True):
        with (broker.data_dir / f"{topic.name}-0" / f"{0:020}.log").open("r+b") as segment:
            segment.seek(length)
            segment.write(tails[topic.name])
    client = connect(broker.start())

    for topic in topics:
        client.wait_until_served(topic)
        assert client.append(topic, batch(b"d")) == 3
        assert client.read_values(topic) == [b"a", b"b", b"c", b"d"]


def test_lost_indexes_are_rebuilt_and_the_log_start_is_kept(start_broker, connect):
    broker = start_broker()
    client = connect(broker)
    topic = client.create_topic("indexed", configs={"segment.bytes": MIB, "retention.bytes": 2 * MIB})
    start = now_ms()
    for i in range(35):
        client.append(topic, batch(bytes([i]) * 100_000, timestamps=[start + i]))
    wait_until(lambda: client.start_offset(topic) == 10, "the first segment to go")

    broker.stop()
    indexes = list((broker.data_dir / "indexed-0").glob("*index"))
    assert indexes
    for index in indexes:
        index.unlink()
    client = connect(broker.start())
    client.wait_until_served(topic)

    assert client.start_offset(topic) == 10
    for i in range(10, 35):
        assert client.list_offset(topic, start + i).offset == i
    assert [value[0] for value in client.read_values(topic, offset=17)] == list(range(17, 35))
