"""Segments roll, and retention deletes the old ones."""

from harness import wait_until
from support.batches import batch, now_ms
from support.client import MIB
from support.wire import Error

DAY_MS = 86_400_000


def fill(client, topic, timestamps):
    """Ten of these batches fill a segment of 1 MiB."""
    for i, timestamp in enumerate(timestamps):
        client.append(topic, batch(bytes([i]) * 100_000, timestamps=[timestamp]))


def segments(broker, topic):
    return sorted(int(path.stem) for path in (broker.data_dir / f"{topic.name}-0").glob("*.log"))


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
    setting = {"name": "retention.ms", "config_operation": 0, "value": str(DAY_MS)}
    client.call(
        "IncrementalAlterConfigs", resources=[{"resource_type": 2, "resource_name": name, "configs": [setting]}]
    )
    assert wait_until(lambda: client.start_offset(topic), "a segment to go") == 10
    assert len(client.read_values(topic, offset=10)) == 15


def test_log_that_expires_entirely_keeps_its_offsets(client, name):
    topic = client.create_topic(name, configs={"retention.ms": DAY_MS})
    client.append(topic, batch(b"a", b"b", timestamps=[now_ms() - 2 * DAY_MS] * 2))
    wait_until(lambda: client.start_offset(topic) == 2, "the records to expire")
    assert client.append(topic, batch(b"c")) == 2
    assert client.read_values(topic, offset=2) == [b"c"]
