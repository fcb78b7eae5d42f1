"""Several data folders, folders that fail, disks that fill up, and many partitions on few descriptors."""

import shutil

import pytest

from harness import BrokerError, Millrace, wait_until
from support.batches import batch, values_in
from support.client import MIB, fetch_request, fetched, produce_request
from support.small_disk import small_disk, take_all_space
from support.wire import Error

KAFKA_STORAGE_ERROR = 56
BLOCK = bytes(200_000)


def folders_of(client):
    """Each data folder's error code and partitions, by path."""
    return {
        folder.log_dir: (folder.error_code, {each.partition_index for t in folder.topics for each in t.partitions})
        for folder in client.call("DescribeLogDirs", topics=None).results
    }


@pytest.fixture
def two_folders(tmp_path, start_broker, connect):
    """A broker, its folders, and a topic whose four partitions each hold their own number."""
    folders = [tmp_path / "first", tmp_path / "second"]
    broker = start_broker({"log.dirs": ",".join(map(str, folders)), "num.loops": 1})
    client = connect(broker)
    topic = client.create_topic("spread", 4)
    for index in range(4):
        client.append(topic, batch(b"%d" % index), index)
    return broker, folders, topic


def test_partitions_are_spread_over_the_folders_and_may_be_moved_while_stopped(two_folders, connect):
    broker, (first, second), topic = two_folders
    held = folders_of(connect(broker))
    assert [len(held[str(folder)][1]) for folder in (first, second)] == [2, 2]

    broker.stop()
    moved = min(held[str(first)][1])
    shutil.move(first / f"spread-{moved}", second)
    client = connect(broker.start())
    client.wait_until_served(topic, 4)
    assert folders_of(client)[str(second)] == (Error.NONE, held[str(second)][1] | {moved})
    assert [client.read_values(topic, index) for index in range(4)] == [[b"0"], [b"1"], [b"2"], [b"3"]]


def test_a_folder_that_is_unusable_at_the_start_takes_only_its_partitions_offline(two_folders, connect, tmp_path):
    broker, (_, second), topic = two_folders
    lost = folders_of(connect(broker))[str(second)][1]
    broker.stop()
    second.rename(tmp_path / "away")
    second.write_text("not a folder")
    client = connect(broker.start())

    def leaderless():
        return {each.partition_index for each in client.describe_topic("spread").partitions if each.leader_id < 0}

    wait_until(lambda: leaderless() == lost, "only the lost partitions to have no leader")
    assert folders_of(client)[str(second)] == (KAFKA_STORAGE_ERROR, set())
    for each in client.describe_topic("spread").partitions:
        assert each.offline_replicas == (each.replica_nodes if each.partition_index in lost else [])
        if each.partition_index not in lost:
            assert client.append(topic, batch(b"more"), each.partition_index) == 1

    broker.stop()
    second.unlink()
    (tmp_path / "away").rename(second)
    client = connect(broker.start())
    client.wait_until_served(topic, 4)
    assert all(client.read_values(topic, index) == [b"%d" % index] for index in lost)


@pytest.mark.millrace_only
def test_a_folder_that_goes_away_is_noticed_and_the_last_one_ends_the_broker(two_folders, connect, tmp_path):
    broker, (first, second), topic = two_folders
    client = connect(broker)
    lost = folders_of(client)[str(second)][1]
    second.rename(tmp_path / "second-away")
    wait_until(lambda: client.describe_topic("spread").partitions[min(lost)].offline_replicas, "an offline replica")
    for index in range(4):
        expected = KAFKA_STORAGE_ERROR if index in lost else Error.NONE
        assert client.produce(topic, batch(b"more"), index).error_code == expected

    first.rename(tmp_path / "first-away")
    wait_until(lambda: not broker.running, "the broker to exit")
    assert "no data folder works any more" in broker.log_text()
    broker.kill()


@pytest.mark.millrace_only
def test_a_partition_that_is_in_two_folders_is_offline_and_both_are_kept(two_folders, connect):
    broker, (first, second), topic = two_folders
    twice = min(folders_of(connect(broker))[str(first)][1])
    broker.stop()
    shutil.copytree(first / f"spread-{twice}", second / f"spread-{twice}")
    client = connect(broker.start())
    assert client.fetch(topic, 0, twice).error_code == KAFKA_STORAGE_ERROR
    assert f"it is in both {first} and {second}" in broker.log_text()
    assert all((folder / f"spread-{twice}").exists() for folder in (first, second))


@pytest.mark.millrace_only
def test_folders_in_another_order_of_another_node_or_named_twice_are_refused(two_folders, tmp_path):
    broker, (first, second), _ = two_folders
    broker.stop()
    with pytest.raises(BrokerError, match="list it first"):
        Millrace(tmp_path / "swapped", {"log.dirs": f"{second},{first}"}).start()
    with pytest.raises(BrokerError, match="belongs to node"):
        Millrace(tmp_path / "other", {"log.dirs": f"{tmp_path / 'own'},{second}", "node.id": 77}).start()
    (tmp_path / "link").symlink_to(first)
    with pytest.raises(BrokerError, match="the same as an earlier one"):
        Millrace(tmp_path / "twice", {"log.dirs": f"{first},{tmp_path / 'link'}"}).start()


@pytest.fixture
def disk(tmp_path):
    with small_disk(tmp_path / "disk", 24 * MIB) as path:
        yield path


def write_until_refused(client, topic):
    """Returns how many batches the partition holds once the broker has seen that its disk is full."""
    refusals = 0
    while refusals < 50:
        error = client.produce(topic, batch(BLOCK)).error_code
        assert error in (Error.NONE, KAFKA_STORAGE_ERROR)
        refusals = refusals + 1 if error else 0
    return client.end_offset(topic)


def wait_until_taken(client, topic):
    wait_until(lambda: client.produce(topic, batch(BLOCK)).error_code == Error.NONE, "writes to resume")


@pytest.mark.millrace_only
def test_a_disk_that_records_fill_serves_reads_and_deletions_and_resumes(disk, start_broker, connect):
    broker = start_broker({"log.dirs": str(disk / "data"), "offsets.topic.num.partitions": 1})
    client = connect(broker)
    topic = client.create_topic("flood", configs={"segment.bytes": MIB})
    client.wait_for_coordinator("readers")
    count = write_until_refused(client, topic)
    assert count * len(BLOCK) > 20 * MIB
    wait_until(lambda: "nearly full" in broker.log_text(), "the log to say why")
    assert client.commit("readers", topic, 7) == Error.NONE

    count = client.end_offset(topic)
    broker.restart(kill=True)
    client = connect(broker)
    assert client.read_values(topic) == [BLOCK] * count
    cut = [{"name": topic.name, "partitions": [{"partition_index": 0, "offset": count // 2}]}]
    assert client.call("DeleteRecords", topics=cut, timeout_ms=30_000).topics[0].partitions[0].error_code == Error.NONE
    wait_until_taken(client, topic)

    write_until_refused(client, topic)
    other = client.create_topic("other")
    client.delete_topic("flood")
    wait_until_taken(client, other)


@pytest.mark.millrace_only
@pytest.mark.parametrize("kill", [False, True], ids=["stop", "kill"])
@pytest.mark.parametrize("greedy", [False, True], ids=["once", "reserve-too"])
def test_a_disk_that_another_program_fills_still_starts_and_retention_frees_it(
    kill, greedy, disk, start_broker, connect
):
    broker = start_broker({"log.dirs": str(disk / "data")})
    client = connect(broker)
    topic = client.create_topic("kept", configs={"segment.bytes": MIB})
    for _ in range(40):
        client.append(topic, batch(BLOCK))
    reserve = disk / "data" / ".reserve"
    wait_until(reserve.exists, "space to be set aside")
    if greedy:
        take_all_space(disk)
        wait_until(lambda: not reserve.exists(), "that space to be given up")
        take_all_space(disk)
    if kill:
        broker.kill()
    elif greedy:
        with pytest.raises(BrokerError, match="not every log could be closed cleanly"):
            broker.stop()
    else:
        broker.stop()
    take_all_space(disk)

    client = connect(broker.start())
    assert client.produce(topic, batch(BLOCK)).error_code == KAFKA_STORAGE_ERROR
    assert client.read_values(topic) == [BLOCK] * 40
    change = {"name": "retention.bytes", "config_operation": 0, "value": str(2 * MIB)}
    resource = {"resource_type": 2, "resource_name": topic.name, "configs": [change]}
    assert client.call("IncrementalAlterConfigs", resources=[resource]).responses[0].error_code == Error.NONE
    wait_until_taken(client, topic)


@pytest.mark.millrace_only
def test_ten_thousand_partitions_work_with_1024_descriptors(tmp_path, connect):
    partitions = range(10_000)

    def write_to_all(client, prefix):
        request = produce_request(topic, {index: batch(b"%s %d" % (prefix, index)) for index in partitions})
        [answer] = client.call("Produce", **request | {"timeout_ms": 300_000}).responses
        assert [each.error_code for each in answer.partition_responses] == [Error.NONE] * len(partitions)

    def read_all(client):
        results = fetched(client.call("Fetch", 12, **fetch_request(topic, dict.fromkeys(partitions, 0))))
        assert {result.error_code for result in results.values()} == {Error.NONE}
        return [values_in(results[index].records) for index in partitions]

    # In memory, since making, syncing and removing 50,000 files takes minutes on some disks.
    with (
        small_disk(tmp_path / "disk", 256 * MIB) as disk,
        Millrace(tmp_path, {"num.loops": 2, "log.dirs": str(disk)}, prefix=["prlimit", "--nofile=1024"]) as broker,
    ):
        client = connect(broker)
        topic = client.create_topic("wide", len(partitions))
        write_to_all(client, b"before")
        assert "Too many open files" not in broker.log_text()
        broker.restart(kill=True)
        assert "recovery has checked all 10000 logs" in broker.log_text()
        client = connect(broker)
        write_to_all(client, b"after")
        assert read_all(client) == [[b"before %d" % index, b"after %d" % index] for index in partitions]
    assert "Too many open files" not in broker.log_text()
