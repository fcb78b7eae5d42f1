"""A ZooKeeper that is down, wiped or restored."""

import re
from types import SimpleNamespace

import pytest

from harness import wait_until
from harness.cluster_logs import wait_until_identical
from support.client import new_topic
from support.cluster_client import ClusterClient
from support.wire import Error

pytestmark = pytest.mark.millrace_only

RETRIABLE = (Error.NOT_CONTROLLER, Error.REQUEST_TIMED_OUT)
PARTITIONS = range(3)


@pytest.fixture
def filled(new_cluster):
    """A cluster of its own, with a replicated topic, an unreplicated one, and a group's offsets."""
    cluster = new_cluster().start()
    clients = ClusterClient(cluster)
    orders = clients.create_topic("orders", partitions=len(PARTITIONS), configs={"retention.ms": 77_000_000})
    lone = clients.create_topic("lone", [2])
    clients.append(lone, b"only copy")
    for partition in PARTITIONS:
        clients.append(orders, b"early %d" % partition, partition=partition)
        clients.commit("group", orders, 0, partition)
    cluster.wait_until_in_sync()
    return SimpleNamespace(cluster=cluster, clients=clients, orders=orders, lone=lone)


def write_late(filled):
    for partition in PARTITIONS:
        assert filled.clients.append(filled.orders, b"late", partition=partition) == 1
        filled.clients.commit("group", filled.orders, 10 + partition, partition)


def assert_whole(filled):
    """Checks for everything up to `write_late`, and that the cluster takes records, changes and a failover."""
    cluster, clients, orders = filled.cluster, filled.clients, filled.orders
    wait_until(
        lambda: create(clients, "afterwards") in (Error.NONE, Error.TOPIC_ALREADY_EXISTS), "a change to be taken"
    )
    cluster.heal()
    for partition in PARTITIONS:
        assert clients.append(orders, b"new", partition=partition) == 2
        assert clients.values(orders, partition) == [b"early %d" % partition, b"late", b"new"]
        assert clients.committed("group", orders, partition) == 10 + partition
    clients.wait_for_values(filled.lone, [b"only copy"])
    with clients.at() as client:
        assert client.describe_configs("orders")["retention.ms"].value == "77000000"
    wait_until_identical(cluster, "orders")
    cluster.kill(cluster.leader("orders"))
    assert clients.append(orders, b"after a failover") == 3


def create(clients, name, node=None):
    with clients.at(node) as client:
        [created] = client.call("CreateTopics", topics=[new_topic(name)], timeout_ms=1000).topics
    return created.error_code


def test_dump_shows_what_the_brokers_serve(cluster, clients, roles, name):
    clients.create_topic(name, roles)
    cluster.stop(roles.first)
    now = cluster.wait_for_partition(name, lambda p: roles.first not in p.isr, "the hand-over")
    dumped = cluster.metadata("dump")
    assert f"\ncontroller {roles.controller} " in dumped
    states = {int(node): state for node, state in re.findall(r"^broker (\d+) state=(\w+)", dumped, re.MULTILINE)}
    assert {node for node in cluster.brokers if states[node] == "live"} == {roles.second, roles.controller}
    pattern = rf"^topic {name} .*\n(?:  setting .*\n)*  partition 0 leader=(\d) replicas=(\S+) isr=(\S+)"
    leader, replicas, isr = re.search(pattern, dumped, re.MULTILINE).groups()
    assert (int(leader), replicas) == (now.leader, ",".join(map(str, roles)))
    assert set(map(int, isr.split(","))) == now.isr


def test_while_zookeeper_is_down_leaders_serve_and_changes_get_a_retriable_error(filled):
    cluster, clients = filled.cluster, filled.clients
    before = cluster.view(["orders"]).topics
    cluster.zookeeper.kill()
    # Together these outlast a broker's session.
    for node in [*cluster.brokers, *cluster.brokers]:
        assert create(clients, f"refused-by-{node}", node) in RETRIABLE
    write_late(filled)
    with clients.at() as client:
        client.new_producer()

    cluster.zookeeper.start()
    wait_until(lambda: create(clients, "accepted") in (Error.NONE, Error.TOPIC_ALREADY_EXISTS), "a change to be taken")
    assert cluster.view(["orders"]).topics == before
    assert_whole(filled)


def test_wiped_zookeeper_is_restored_from_an_older_backup(filled, tmp_path):
    cluster, clients = filled.cluster, filled.clients
    cluster.metadata("backup", tmp_path / "backup")
    cluster.kill(cluster.leader("orders"))
    cluster.heal()
    write_late(filled)
    with clients.at() as client:
        used_producer_id = client.new_producer()[0]
    newer = clients.create_topic("newer", [1])
    clients.append(newer, b"not in the backup")
    cluster.close()
    cluster.zookeeper.wipe()
    cluster.zookeeper.start()

    cluster.metadata("restore", tmp_path / "backup")
    cluster.start()
    for node in cluster.brokers:
        with clients.at(node) as client:
            assert client.new_producer()[0] > used_producer_id
    assert_whole(filled)
    assert any(b"not in the backup" in path.read_bytes() for path in cluster.brokers[1].data_dir.rglob("*.log"))


def test_running_brokers_outlast_a_wiped_zookeeper_and_their_cache_restores_it(filled):
    cluster, clients = filled.cluster, filled.clients
    cluster.zookeeper.wipe()
    cluster.zookeeper.start()
    wait_until(
        lambda: all("metadata restore" in broker.log_text() for broker in cluster.brokers.values()),
        "every broker to notice, and to name the remedy",
    )
    write_late(filled)
    assert create(clients, "refused") in RETRIABLE

    cluster.metadata("restore", *(broker.data_dir for broker in cluster.brokers.values()))
    assert_whole(filled)
