"""Segments roll, and retention deletes the old ones."""

import select

import pytest

from harness import wait_until
from support.batches import batch, now_ms, values_in
from support.client import BROKER_RESOURCE, MIB, TOPIC_RESOURCE, fetch_request, fetched
from support.wire import Error

HOUR_MS = 3_600_000
DAY_MS = 24 * HOUR_MS


def fill(client, topic, timestamps):
    """Ten of these batches fill a segment of 1 MiB."""
    for i, timestamp in enumerate(timestamps):
        client.append(topic, batch(bytes([i]) * 100_000, timestamps=[timestamp]))


def segments(broker, topic):
    return sorted(int(path.stem) for path in (broker.data_dir / f"{topic.name}-0").glob("*.log"))


def stored_bytes(broker, topic):
    try:
        return sum(path.stat().st_size for path in (broker.data_dir / f"{topic.name}-0").glob("*.log"))
    except FileNotFoundError:
        return stored_bytes(broker, topic)


def change(client, topic, setting, value):
    """Without a topic, it changes the default of the whole cluster."""
    kind, name = (TOPIC_RESOURCE, topic.name) if topic else (BROKER_RESOURCE, "")
    configs = [{"name": setting, "config_operation": 0, "value": str(value)}]
    resource = {"resource_type": kind, "resource_name": name, "configs": configs}
    assert client.call("IncrementalAlterConfigs", resources=[resource]).responses[0].error_code == Error.NONE


def test_segments_roll_by_size_and_read_as_one_log(broker, client, name):
    topic = client.create_topic(name, configs={"segment.bytes": MIB})
    start = now_ms()
    fill(client, topic, range(start, start + 25))
    assert segments(broker, topic) == [0, 10, 20]
    assert [value[0] for value in client.read_values(topic, offset=3)] == list(range(3, 25))
    assert [client.list_offset(topic, start + i).offset for i in range(25)] == list(range(25))


def test_segments_roll_by_the_age_of_their_records(broker, client, name):
    topic = client.create_topic(name, configs={"segment.ms": DAY_MS})
    now = now_ms()
    fill(client, topic, [now - 2 * DAY_MS, now - 2 * DAY_MS + 1, now])
    assert segments(broker, topic) == [0, 2]


def test_size_retention_keeps_at_least_the_limit(broker, client, name):
    topic = client.create_topic(name, configs={"segment.bytes": MIB, "retention.bytes": MIB})
    fill(client, topic, [now_ms()] * 35)
    wait_until(lambda: segments(broker, topic) == [20, 30] and client.start_offset(topic) == 20, "two segments to go")
    assert client.fetch(topic, 19).error_code == Error.OFFSET_OUT_OF_RANGE
    assert client.fetch(topic, 20).log_start_offset == 20
    assert [value[0] for value in client.read_values(topic, offset=20)] == list(range(20, 35))


def test_time_retention_keeps_a_segment_with_one_fresh_record(client, name):
    topic = client.create_topic(name, configs={"segment.bytes": MIB, "retention.ms": -1})
    now, old = now_ms(), now_ms() - 2 * DAY_MS
    fill(client, topic, [old] * 15 + [now] + [old] * 9)
    change(client, topic, "retention.ms", DAY_MS)
    assert wait_until(lambda: client.start_offset(topic), "a segment to go") == 10
    assert len(client.read_values(topic, offset=10)) == 15


def test_log_that_expires_entirely_keeps_its_offsets(client, name):
    topic = client.create_topic(name, configs={"retention.ms": DAY_MS})
    client.append(topic, batch(b"a", b"b", timestamps=[now_ms() - 2 * DAY_MS] * 2))
    wait_until(lambda: client.start_offset(topic) == 2, "the records to expire")
    assert client.append(topic, batch(b"c")) == 2
    assert client.read_values(topic, offset=2) == [b"c"]


def test_broker_level_spellings_apply_and_change_while_running(start_broker, connect, name):
    settings = {"log.retention.hours": 1, "log.retention.minutes": 600, "log.roll.hours": 2, "log.segment.bytes": MIB}
    broker = start_broker(settings)
    client = connect(broker)
    topic = client.create_topic(name)
    now = now_ms()
    fill(client, topic, [now - hours * HOUR_MS for hours in (12, 11, 8, 4)] + [now] * 25)
    wait_until(lambda: segments(broker, topic) == [2, 3, 4, 14, 24], "what is over ten hours old to go")
    change(client, None, "log.retention.ms", 6 * HOUR_MS)
    wait_until(lambda: client.start_offset(topic) == 3, "what is over six hours old to go")
    change(client, None, "log.retention.bytes", MIB)
    wait_until(lambda: client.start_offset(topic) == 14, "what is over the size to go")


def test_fetch_in_progress_survives_the_deletion_of_its_segment(broker, client, connect, topic):
    count = 200  # Far more than the sockets hold, so most of the reply has yet to be read from the file.
    fill(client, topic, [now_ms() - DAY_MS] * count)
    slow = connect()
    slow.send("Fetch", **fetch_request(topic, {0: 0}, partition_max_bytes=50 * MIB))
    assert select.select([slow.socket], [], [], 60)[0]
    change(client, topic, "retention.ms", HOUR_MS)
    wait_until(lambda: segments(broker, topic) == [count], "the segment to go")
    assert values_in(fetched(slow.receive())[0].records) == [bytes([i]) * 100_000 for i in range(count)]


@pytest.mark.millrace_only
def test_lowered_size_applies_inside_the_only_segment(broker, client, topic):
    limit = 2_000_000
    fill(client, topic, [now_ms()] * 100)
    assert segments(broker, topic) == [0]
    change(client, topic, "retention.bytes", limit)
    wait_until(lambda: stored_bytes(broker, topic) <= limit * 1.1, "the space to come back")
    assert client.start_offset(topic) == 80
    assert [value[0] for value in client.read_values(topic, offset=80)] == list(range(80, 100))

    fill(client, topic, [now_ms()] * 25)
    wait_until(lambda: stored_bytes(broker, topic) <= limit * 1.1, "the limit to hold again")
    assert 20 <= len(client.read_values(topic, offset=client.start_offset(topic))) <= 21


@pytest.mark.millrace_only
def test_lowered_time_applies_inside_the_only_segment(broker, client, name):
    topic = client.create_topic(name, configs={"retention.ms": -1})
    now = now_ms()
    fill(client, topic, [now - 3 * DAY_MS] * 8 + [now - DAY_MS // 2, now])
    assert segments(broker, topic) == [0]
    change(client, topic, "retention.ms", DAY_MS)
    wait_until(lambda: stored_bytes(broker, topic) < 300_000, "the space to come back")
    assert client.start_offset(topic) == 8
    assert [value[0] for value in client.read_values(topic, offset=8)] == [8, 9]


@pytest.mark.millrace_only
def test_segments_follow_the_retention(broker, client, name):
    topic = client.create_topic(name, configs={"retention.ms": 10 * DAY_MS, "retention.bytes": 20 * MIB})
    now = now_ms()
    fill(client, topic, [now - 2 * DAY_MS] + [now] * 25)
    assert segments(broker, topic) == [0, 1, 21]
