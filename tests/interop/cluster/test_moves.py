"""Throttled reassignments and moves between disks, by request and with Kafka's tool."""

import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from harness import wait_until
from harness.cluster_kinds import CLUSTERS
from support.batches import batch
from support.wire import Error

TOPIC, BROKER = 2, 4
SET, DELETE = 0, 1
REPLICA_NOT_AVAILABLE, LOG_DIR_NOT_FOUND = 9, 57
DISK_RATE = "replica.alter.log.dirs.io.max.bytes.per.second"
RATES = ["leader.replication.throttled.rate", "follower.replication.throttled.rate", DISK_RATE]
LISTS = ["leader.replication.throttled.replicas", "follower.replication.throttled.replicas"]
# At one byte a second, Kafka still lets a batch through every 11 s.
BACKLOG = [bytes([number]) * 600_000 for number in range(30)]


@pytest.fixture(scope="module")
def shared_cluster(pytestconfig, tmp_path_factory):
    """Each broker has two data folders."""
    settings = {"auto.leader.rebalance.enable": False, "offsets.topic.num.partitions": 1}
    kind = pytestconfig.getoption("--broker")
    if kind == "millrace":
        settings |= {"auto.replica.balance.enable": False, "num.loops": 2}
    cluster = CLUSTERS[kind](tmp_path_factory.mktemp("cluster"), settings)
    for broker in cluster.brokers.values():
        broker.settings["log.dirs"] = f"{broker.data_dir},{broker.data_dir}-2"
    with cluster:
        yield cluster


def configs(clients, kind, name, keys):
    """Those of `keys` that have been set while running."""
    with clients.at(name if kind == BROKER else None) as client:
        described = client.describe_configs(str(name), resource_type=kind)
    return {key: each.value for key, each in described.items() if key in keys and each.config_source in (1, 2)}


def configure(clients, kind, name, values):
    """None removes a setting. Waits until the broker, or every broker for a topic, shows the change."""
    changes = [{"name": k, "config_operation": DELETE if v is None else SET, "value": v} for k, v in values.items()]
    with clients.at(name if kind == BROKER else None) as client:
        resource = {"resource_type": kind, "resource_name": str(name), "configs": changes}
        assert client.call("IncrementalAlterConfigs", resources=[resource]).responses[0].error_code == Error.NONE
    wanted = {key for key, value in values.items() if value is not None}
    wait_until(lambda: configs(clients, kind, name, values).keys() == wanted, "the settings to arrive")


@contextmanager
def throttled(clients, node, rate):
    configure(clients, BROKER, node, {rate: "1"})
    try:
        yield
    finally:
        configure(clients, BROKER, node, {rate: None})


def folders(cluster, node):
    return cluster.brokers[node].settings["log.dirs"].split(",")


def copies(clients, node, name):
    """The topic's first partition on that broker, by whether it is the future one: its folder and description."""
    with clients.at(node) as client:
        answer = client.call("DescribeLogDirs", topics=[{"topic": name, "partitions": [0]}])
    return {p.is_future_key: (f.log_dir, p) for f in answer.results for t in f.topics for p in t.partitions}


def places(clients, node, name):
    """Where the replica is, and where it is going."""
    found = copies(clients, node, name)
    return tuple(found[is_future][0] if is_future in found else None for is_future in (False, True))


def here_and_there(cluster, clients, node, name):
    here = wait_until(lambda: places(clients, node, name)[0], f"broker {node} to hold {name}")
    return here, next(folder for folder in folders(cluster, node) if folder != here)


def move(clients, node, name, folder, partition=0):
    with clients.at(node) as client:
        dirs = [{"path": folder, "topics": [{"name": name, "partitions": [partition]}]}]
        return client.call("AlterReplicaLogDirs", dirs=dirs).results[0].partitions[0].error_code


def wait_for_places(clients, node, name, *wanted):
    wait_until(lambda: places(clients, node, name) == wanted, f"{name} on broker {node} to be in {wanted}")


def filled(clients, name, replicas):
    topic = clients.create_topic(name, replicas)
    with clients.at_leader(topic) as leader:
        for value in BACKLOG:
            leader.append(topic, batch(value))
    return topic


@contextmanager
def repeatedly(step):
    """Calls `step(number)` on another thread, before, during and after the block. Gives the numbers done."""
    done, stop = [], threading.Event()

    def run():
        while not stop.is_set():
            step(len(done))
            done.append(len(done))

    def wait_for_another():
        count = len(done)
        wait_until(lambda: len(done) > count or running.done(), "another step")

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(run)
        try:
            wait_for_another()
            yield done
            wait_for_another()
        finally:
            stop.set()
        running.result()


def test_what_cannot_be_moved_is_refused_and_a_wish_is_remembered(cluster, clients, name):
    topic = clients.create_topic(name, [1])
    here, _ = here_and_there(cluster, clients, 1, name)
    assert move(clients, 1, name, here) == Error.NONE
    assert move(clients, 1, name, f"{here}-3") == LOG_DIR_NOT_FOUND
    assert move(clients, 1, "absent", f"{here}-3") == LOG_DIR_NOT_FOUND
    assert move(clients, 1, "absent", here) == Error.UNKNOWN_TOPIC_OR_PARTITION
    assert move(clients, 1, name, here, partition=1) == Error.UNKNOWN_TOPIC_OR_PARTITION
    assert places(clients, 1, name) == (here, None)

    # Left to itself, an empty broker takes its first folder.
    wished = folders(cluster, 2)[1]
    assert move(clients, 2, name, wished) == REPLICA_NOT_AVAILABLE
    assert clients.reassign(topic, [1, 2]) == Error.NONE
    wait_for_places(clients, 2, name, wished, None)


def test_a_move_between_disks_is_throttled_described_cancelled_and_resumed(cluster, clients, name):
    topic = filled(clients, name, [1])
    here, there = here_and_there(cluster, clients, 1, name)
    with throttled(clients, 1, DISK_RATE):
        assert move(clients, 1, name, there) == Error.NONE
        assert places(clients, 1, name) == (here, there)
        (_, current), (_, future) = (copies(clients, 1, name)[is_future] for is_future in (False, True))
        assert future.partition_size < current.partition_size
        assert 0 < future.offset_lag <= len(BACKLOG)
        assert move(clients, 1, name, here) == Error.NONE
        assert places(clients, 1, name) == (here, None)

        assert move(clients, 1, name, there) == Error.NONE
        cluster.kill(1)
        cluster.heal()
        wait_for_places(clients, 1, name, here, there)
    wait_for_places(clients, 1, name, there, None)
    clients.wait_for_values(topic, BACKLOG)


def test_leader_and_followers_change_disks_and_no_write_is_refused(cluster, clients, name):
    topic = filled(clients, name, [1, 2, 3])
    before = cluster.partition(name)
    with clients.at_leader(topic) as leader, repeatedly(lambda n: leader.append(topic, batch(b"%d" % n))) as written:
        for node in (1, 2, 3, 1):
            _, there = here_and_there(cluster, clients, node, name)
            assert move(clients, node, name, there) == Error.NONE
            wait_for_places(clients, node, name, there, None)
    after = cluster.partition(name)
    assert (after.leader, after.leader_epoch) == (before.leader, before.leader_epoch)
    cluster.wait_until_in_sync(name)
    cluster.kill(1)
    clients.wait_for_values(topic, BACKLOG + [b"%d" % number for number in written])


def test_a_coordinator_goes_on_while_its_partition_changes_disks(cluster, clients, name):
    topic = clients.create_topic(name, [1])
    node = clients.coordinator(name)
    cluster.wait_until_in_sync("__consumer_offsets")
    _, there = here_and_there(cluster, clients, node, "__consumer_offsets")

    def commit(number):
        assert coordinator.commit(name, topic, number) == Error.NONE

    with clients.at(node) as coordinator, repeatedly(commit) as committed:
        assert move(clients, node, "__consumer_offsets", there) == Error.NONE
        wait_for_places(clients, node, "__consumer_offsets", there, None)
    assert clients.committed(name, topic) == committed[-1]


@pytest.mark.parametrize(
    ("node", "rate", "listed"),
    [
        (1, RATES[0], {LISTS[0]: "*"}),
        (3, RATES[1], {LISTS[1]: "0:3"}),
        pytest.param(1, "replica.move.max.bytes.per.second", {}, marks=pytest.mark.millrace_only),
        pytest.param(3, "replica.move.max.bytes.per.second", {}, marks=pytest.mark.millrace_only),
    ],
)
def test_either_end_holds_back_a_new_replica_and_not_those_in_sync(cluster, clients, name, node, rate, listed):
    topic = filled(clients, name, [1, 2])
    if listed:
        configure(clients, TOPIC, name, listed)
    with throttled(clients, node, rate):
        assert clients.reassign(topic, [1, 2, 3]) == Error.NONE
        here_and_there(cluster, clients, 3, name)
        # By now an unthrottled replica would have had a fetch for each batch of the backlog, and more.
        with clients.at_leader(topic) as leader:
            for _ in range(4 * len(BACKLOG)):
                leader.append(topic, batch(b"live"))
        assert cluster.partition(name).isr == {1, 2}
        assert copies(clients, 3, name)[False][1].partition_size < sum(map(len, BACKLOG)) / 2
    cluster.wait_for_partition(name, lambda now: now.isr == {1, 2, 3}, "the new replica to join")


def test_the_tool_generates_throttles_lists_cancels_and_verifies(cluster, clients, tool, name, tmp_path):
    def reassign(*args):
        return tool("kafka-reassign-partitions", *args)

    def throttles():
        rates = {(node, key) for node in cluster.brokers for key in configs(clients, BROKER, node, RATES)}
        return rates, configs(clients, TOPIC, name, LISTS)

    topic = filled(clients, name, [1, 2])
    here, there = here_and_there(cluster, clients, 1, name)
    plan, topics = tmp_path / "plan.json", tmp_path / "topics.json"
    topics.write_text(json.dumps({"version": 1, "topics": [{"topic": name}]}))
    generated = reassign("--generate", "--topics-to-move-json-file", topics, "--broker-list", "1,3")
    current, proposed = (json.loads(text) for text in re.findall(r"^\{.*", generated, re.MULTILINE))
    assert current["partitions"][0]["replicas"] == [1, 2]
    assert sorted(proposed["partitions"][0]["replicas"]) == [1, 3]

    arrival = folders(cluster, 3)[1]
    proposed["partitions"][0] |= {"replicas": [1, 3], "log_dirs": [there, arrival]}
    plan.write_text(json.dumps(proposed))
    planned = ("--reassignment-json-file", plan)
    slowly = ("--execute", "--throttle", "1", "--replica-alter-log-dirs-throttle", "1", "--timeout", "60000")
    assert "Successfully started partition reassignment" in reassign(*planned, *slowly)
    rates = {(node, key) for node in (1, 2, 3) for key in RATES[:2]} | {(1, DISK_RATE), (3, DISK_RATE)}
    wait_until(lambda: throttles() == (rates, {LISTS[0]: "0:1,0:2", LISTS[1]: "0:3"}), "the throttles")
    assert re.search(rf"{name}-0: replicas: \S+ adding: 3. removing: 2.", reassign("--list"))
    assert places(clients, 1, name) == (here, there)

    assert "Successfully cancelled" in reassign(*planned, "--cancel")
    cluster.wait_for_partition(name, lambda now: sorted(now.replicas) == [1, 2], "the old replicas")
    wait_for_places(clients, 1, name, here, None)
    wait_until(lambda: throttles() == (set(), {}), "the cancel to clear the throttles")

    reassign(*planned, *slowly)
    assert "still in progress" in reassign(*planned, "--verify")
    for node in cluster.brokers:
        configure(clients, BROKER, node, dict.fromkeys(RATES, "100000000"))
    cluster.wait_for_partition(name, lambda now: now.replicas == (1, 3) and now.in_sync, "the move")
    wait_for_places(clients, 1, name, there, None)
    wait_for_places(clients, 3, name, arrival, None)
    verified = reassign(*planned, "--verify")
    assert f"partition {name}-0 is completed" in verified
    assert verified.count("completed successfully") == 2
    wait_until(lambda: throttles() == (set(), {}), "the verification to clear the throttles")
    clients.wait_for_values(topic, BACKLOG)
