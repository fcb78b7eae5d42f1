"""Compacted topics keep the newest record of each key, and every client reads what is left."""

import re
import subprocess

import pytest
from kafka.record import MemoryRecords

import kafka
from harness import run_tool, tool_command, wait_until
from support.batches import CODECS, Record, batch, now_ms
from support.client import MIB
from support.drivers import DRIVERS, kcat
from support.transactions import Transactor, read_committed
from support.wire import Error

HOUR_MS = 3_600_000
# A record that is over an hour newer than the first of its segment closes that segment.
COMPACTED = {"cleanup.policy": "compact", "segment.ms": HOUR_MS, "min.cleanable.dirty.ratio": 0}
LAST = Record(b"last", b"in the active segment")


def hours_ago(hours):
    return now_ms() - hours * HOUR_MS


def put(client, topic, timestamp, *records, **options):
    return client.append(topic, batch(*records, timestamps=[timestamp + i for i in range(len(records))], **options))


def stored_batches(client, topic):
    offset, batches = client.start_offset(topic), []
    while offset < (result := client.fetch(topic, offset)).high_watermark:
        batches += MemoryRecords(bytes(result.records))
        assert batches[-1].next_offset > offset
        offset = batches[-1].next_offset
    assert all(each.validate_crc() for each in batches)
    return batches


def stored(client, topic):
    """The records by offset."""
    batches = stored_batches(client, topic)
    return {r.offset: Record(r.key, r.value, tuple(r.headers)) for each in batches for r in each}


def wait_for_offsets(client, topic, offsets):
    wait_until(lambda: list(stored(client, topic)) == offsets, f"only offsets {offsets} to be left")


def fill_with_every_shape(client, topic, codecs):
    """Leads to gaps, thinned batches, delete horizons and emptied batches in a row. Returns the records that stay."""
    old, survivors = hours_ago(5), {}
    for _ in range(3):
        put(client, topic, old, Record(b"hot", b"old"), producer=client.new_producer(), sequence=0)
    for codec in codecs:
        put(client, topic, old, Record(b"hot", b"old"), form=form_of(codec))
        kept = Record(codec.encode(), b"compressible " * 100, (("h", b"1"),))
        tombstone = Record(b"deleted " + codec.encode(), None)
        hot = Record(b"hot", b"old")
        base = put(client, topic, old, hot, kept, hot, tombstone, hot, form=form_of(codec))
        survivors |= {base + 1: kept, base + 3: tombstone}
    survivors[put(client, topic, hours_ago(3), Record(b"hot", b"new"))] = Record(b"hot", b"new")
    survivors[put(client, topic, now_ms(), LAST)] = LAST
    wait_for_offsets(client, topic, list(survivors))
    return survivors


def form_of(codec):
    return "snappy-xerial" if codec == "snappy" else codec


def test_newest_records_keep_their_offsets_timestamps_and_codec(client, name):
    topic = client.create_topic(name, configs=COMPACTED)
    began = hours_ago(5)
    survivors = fill_with_every_shape(client, topic, CODECS)
    assert stored(client, topic) == survivors
    assert (client.start_offset(topic), client.end_offset(topic)) == (0, max(survivors) + 1)

    thinned = [each for each in stored_batches(client, topic) if each.last_offset_delta == 4]
    assert [CODECS[each.compression_type] for each in thinned] == list(CODECS)
    for each in thinned:
        first, second = (record.timestamp for record in each)
        assert began < first == second - 2 < hours_ago(4)
    assert client.list_offset(topic, 0).offset == min(survivors)
    assert client.list_offset(topic, hours_ago(4)).offset == max(survivors) - 1


@pytest.mark.parametrize("driver", DRIVERS.values(), ids=DRIVERS)
def test_client_reads_a_compacted_log(driver, broker, client, name):
    topic = client.create_topic(name, configs=COMPACTED)
    client.wait_for_coordinator(name)
    survivors = fill_with_every_shape(client, topic, driver.codecs)
    assert driver.consume(broker.bootstrap, name, name, len(survivors)) == [(0, each) for each in survivors.values()]
    assert client.committed(name, topic).committed_offset == client.end_offset(topic)


@pytest.mark.millrace_only  # Kafka waits for more records.
def test_tombstone_goes_from_a_quiet_log_after_its_retention(client, name):
    topic = client.create_topic(name, configs=COMPACTED | {"delete.retention.ms": 1})
    put(client, topic, hours_ago(3), Record(b"k", b"v"), Record(b"stays", b"v"), Record(b"k", None))
    put(client, topic, now_ms(), LAST)
    wait_for_offsets(client, topic, [1, 3])


def test_producer_goes_on_after_all_its_records_went(client, name):
    topic = client.create_topic(name, configs=COMPACTED)
    producer, old = client.new_producer(), hours_ago(3)
    put(client, topic, old, Record(b"k", b"1"), producer=producer, sequence=0)
    put(client, topic, old, Record(b"k", b"2"))
    put(client, topic, now_ms(), LAST)
    wait_for_offsets(client, topic, [1, 2])
    assert put(client, topic, old, Record(b"k", b"1"), producer=producer, sequence=0) == 0
    assert put(client, topic, old, Record(b"k", b"3"), producer=producer, sequence=1) == 3


def test_minimum_lag_spares_young_records(client, name):
    topic = client.create_topic(name, configs=COMPACTED | {"min.compaction.lag.ms": 4 * HOUR_MS})
    for hours in (6, 2):
        put(client, topic, hours_ago(hours), Record(b"k", b"1"), Record(b"k", b"2"))
    put(client, topic, now_ms(), LAST)
    wait_for_offsets(client, topic, [1, 2, 3, 4])


@pytest.mark.millrace_only  # Kafka closes a segment only for a further record.
def test_maximum_lag_compacts_a_quiet_log(client, name):
    topic = client.create_topic(name, configs={"cleanup.policy": "compact", "max.compaction.lag.ms": 100})
    put(client, topic, now_ms(), Record(b"k", b"1"), Record(b"k", b"2"))
    wait_for_offsets(client, topic, [1])


@pytest.mark.millrace_only  # Kafka gives up on a segment with more keys than fit.
def test_more_keys_than_fit_are_compacted_through_kills(start_broker, connect, name):
    broker = start_broker({"log.cleaner.dedupe.buffer.size": 30_000, "log.cleaner.io.max.bytes.per.second": 10 * MIB})
    client = connect(broker)
    topic = client.create_topic(name, configs=COMPACTED)
    keys = [b"%d" % number for number in range(3000)]  # Ten times as many as a loop's table takes.
    for value in (b"old", b"new"):
        put(client, topic, hours_ago(3), *(Record(key, value) for key in keys))
    put(client, topic, now_ms(), LAST)
    expected = dict(enumerate([*(Record(key, b"new") for key in keys), LAST], len(keys)))
    for most in (5800, 4500):
        wait_until(lambda client=client, most=most: len(stored(client, topic)) < most, "a round")
        broker.restart(kill=True)
        client = connect(broker)
        client.wait_until_served(topic)
        assert expected.items() <= stored(client, topic).items()
    wait_for_offsets(client, topic, list(expected))


def test_compact_and_delete_both_apply(client, name):
    topic = client.create_topic(
        name, configs=COMPACTED | {"cleanup.policy": "compact,delete", "retention.ms": 10 * HOUR_MS}
    )
    put(client, topic, hours_ago(20), Record(b"expired", b"1"))
    wait_until(lambda: client.start_offset(topic) == 1, "the record to expire")
    put(client, topic, hours_ago(3), Record(b"k", b"1"), Record(b"k", b"2"))
    put(client, topic, now_ms(), LAST)
    wait_for_offsets(client, topic, [2, 3])


def test_records_without_a_key_go_once_the_policy_changes(client, name):
    topic = client.create_topic(name, configs=COMPACTED | {"cleanup.policy": "delete"})
    put(client, topic, hours_ago(3), b"no key", Record(b"k", b"v"))
    put(client, topic, now_ms(), LAST)
    configs = [{"name": "cleanup.policy", "config_operation": 0, "value": "compact"}]
    client.call("IncrementalAlterConfigs", resources=[{"resource_type": 2, "resource_name": name, "configs": configs}])
    wait_for_offsets(client, topic, [1, 2])
    assert client.produce(topic, batch(b"no key")).error_code == Error.INVALID_RECORD


@pytest.mark.parametrize("policy", ["compact", "compact,delete"])
@pytest.mark.parametrize("form", ["none", "lz4"])
def test_batch_with_a_null_key_is_refused_whole(client, name, policy, form):
    topic = client.create_topic(name, configs={"cleanup.policy": policy})
    refused = client.produce(topic, batch(Record(b"k", b"v"), Record(None, b"v"), form=form))
    assert (refused.error_code, refused.base_offset) == (Error.INVALID_RECORD, -1)
    assert [each.batch_index for each in refused.record_errors] == [1]
    assert client.append(topic, batch(Record(b"", None), form=form)) == 0


@pytest.mark.parametrize("codec", CODECS)
def test_compression_type_of_the_topic_is_stored_and_outlasts_compaction(client, name, codec):
    setting = "uncompressed" if codec == "none" else codec
    topic = client.create_topic(name, configs=COMPACTED | {"compression.type": setting})
    for sent in CODECS:
        key = sent.encode()
        put(client, topic, hours_ago(3), Record(key, b"old"), Record(key, b"new"), form=form_of(sent))
    put(client, topic, now_ms(), LAST)
    wait_for_offsets(client, topic, [1, 3, 5, 7, 9, 10])
    assert list(stored(client, topic).values()) == [*(Record(sent.encode(), b"new") for sent in CODECS), LAST]
    assert {CODECS[each.compression_type] for each in stored_batches(client, topic)} == {codec}


def test_dump_log_reads_compacted_files(broker, client, name):
    topic = client.create_topic(name, configs=COMPACTED)
    survivors = fill_with_every_shape(client, topic, CODECS)
    logs = sorted((broker.data_dir / f"{name}-0").glob("*.log"))
    dumped = run_tool("kafka-dump-log", "--deep-iteration", "--files", ",".join(map(str, logs)))
    assert [int(offset) for offset in re.findall(r"^\| offset: (\d+)", dumped, re.MULTILINE)] == list(survivors)
    assert set(re.findall(r"isvalid: (\w+)", dumped)) == {"true"}
    assert len(re.findall(r"deleteHorizonMs: OptionalLong\[\d+\]", dumped)) == len(CODECS)

    indexes = f"{logs[0].with_suffix('.index')},{logs[0].with_suffix('.timeindex')}"
    checked = subprocess.run(tool_command("kafka-dump-log", "--files", indexes), capture_output=True, text=True)
    assert (checked.returncode, checked.stderr) == (0, "")


def fill_with_transactions(client, name):
    """Two producers commit and abort in turn, and their segment is compacted. Returns the records that stay."""
    topic = client.create_topic(name, configs=COMPACTED | {"segment.ms": HOUR_MS // 4})
    first, second = Transactor(client, f"{name}-a", "older").started(), Transactor(client, f"{name}-b").started()
    first.write(topic, Record(b"hot", b"old"), Record(b"a", b"committed"))
    second.write(topic, Record(b"a", b"aborted"), Record(b"never", b"aborted"))
    first.finish(commits=True)
    second.finish(commits=False)
    second.write(topic, Record(b"hot", b"new"), Record(b"deleted", None))
    first.write(topic, Record(b"hot", b"aborted"))
    second.finish(commits=True)
    first.finish(commits=False)
    put(client, topic, now_ms() + HOUR_MS // 2, LAST)
    markers = [4, 5, 9, 10]
    survivors = {1: Record(b"a", b"committed"), 6: Record(b"hot", b"new"), 7: Record(b"deleted", None), 11: LAST}
    wait_for_offsets(client, topic, sorted([*markers, *survivors]))
    return topic, first, list(survivors.values())


@pytest.mark.parametrize("driver", DRIVERS.values(), ids=DRIVERS)
def test_client_reads_compacted_transactions(driver, broker, client, name):
    _, _, survivors = fill_with_transactions(client, name)
    client.wait_for_coordinator(name)
    assert driver.consume(broker.bootstrap, name, name, len(survivors)) == [(0, each) for each in survivors]


def test_committed_readers_go_from_compacted_transactions_on_to_later_ones(broker, client, name):
    topic, producer, survivors = fill_with_transactions(client, name)
    for value, commits in ((b"later", True), (b"aborted", False), (b"latest", True)):
        producer.write(topic, Record(b"a", value))
        producer.finish(commits)
    values = [*(each.value for each in survivors), b"later", b"latest"]
    assert read_committed(client, topic) == values

    printed = kcat(broker, "-C", "-e", "-Z", "-t", name, "-X", "isolation.level=read_committed")
    assert printed.splitlines() == [value or b"NULL" for value in values]
    options = ("--partition", "0", "--offset", "earliest", "--max-messages", str(len(values)))
    consumer = ("kafka-console-consumer", "--bootstrap-server", broker.bootstrap, "--topic", name, *options)
    printed = run_tool(*consumer, "--isolation-level", "read_committed")
    assert printed.splitlines() == [(value or b"null").decode() for value in values]


def log_that_ends_with_no_record(client, name):
    settings = {"delete.retention.ms": 0, "max.compaction.lag.ms": 1}
    topic = client.create_topic(name, configs=COMPACTED | settings)
    put(client, topic, hours_ago(3), Record(b"stays", b"v"))
    for key in (b"a", b"b"):
        put(client, topic, hours_ago(3), Record(key, None), producer=client.new_producer(), sequence=0)
    wait_for_offsets(client, topic, [0])
    return topic


@pytest.mark.millrace_only
def test_readers_reach_the_end_of_a_log_that_ends_with_no_record(broker, client, name):
    log_that_ends_with_no_record(client, name)
    assert kcat(broker, "-C", "-t", name, "-e") == b"v\n"

    partition = kafka.TopicPartition(name, 0)
    consumer = kafka.KafkaConsumer(bootstrap_servers=broker.bootstrap, auto_offset_reset="earliest")
    try:
        consumer.assign([partition])
        wait_until(lambda: (consumer.poll(100), consumer.position(partition))[1] == 3, "the end offset")
    finally:
        consumer.close()


@pytest.mark.millrace_only
@pytest.mark.parametrize("driver", DRIVERS.values(), ids=DRIVERS)
def test_client_passes_a_segment_with_no_record_left(driver, broker, client, name):
    topic = log_that_ends_with_no_record(client, name)
    client.wait_for_coordinator(name)
    assert driver.consume(broker.bootstrap, name, name, 1) == [(0, Record(b"stays", b"v"))]
    put(client, topic, now_ms(), LAST)
    assert driver.consume(broker.bootstrap, name, name, 1) == [(0, LAST)]


@pytest.mark.millrace_only
def test_committed_offsets_stay_small_and_survive_a_restart(start_broker, connect, name):
    broker = start_broker({"offsets.topic.num.partitions": 1})
    client = connect(broker)
    topic = client.create_topic(name, 2)
    client.wait_for_coordinator(name)
    assert client.commit(name, topic, 7, partition=1) == Error.NONE
    commits = 4000  # 16 MB, far below the segment size.
    for offset in range(commits):
        assert client.commit(name, topic, offset, committed_metadata="m" * 4000) == Error.NONE

    def is_small():
        try:
            return sum(path.stat().st_size for path in broker.data_dir.glob("__consumer_offsets-0/*.log")) < 4.1 * MIB
        except FileNotFoundError:
            return False

    wait_until(is_small, "the commits to be compacted")
    broker.restart(kill=True)
    client = connect(broker)
    client.wait_for_coordinator(name)
    assert [client.committed(name, topic, index).committed_offset for index in (0, 1)] == [commits - 1, 7]
