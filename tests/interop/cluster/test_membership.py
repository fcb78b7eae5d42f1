"""Joining a cluster, being refused by one, and growing into one."""

import pytest

from harness import BrokerError, Millrace, wait_until
from harness.cluster_kinds import metadata_command
from harness.cluster_logs import wait_until_identical
from support.batches import batch
from support.client import Client, new_topic
from support.cluster_client import ClusterClient
from support.wire import Error

pytestmark = pytest.mark.millrace_only

OFFSETS = "__consumer_offsets"


def refusal(broker):
    """What a broker printed before it gave up starting."""
    try:
        with pytest.raises(BrokerError, match="exited while starting"):
            broker.start()
    finally:
        broker.kill()
    return broker.log_text()


def segments(broker):
    return {path: path.read_bytes() for path in broker.data_dir.glob("*/*.log")}


def create_with_defaults(clients, name):
    """Returns the replica count and the min ISR that the topic got."""
    with clients.at() as client:
        assert client.create_topics(new_topic(name, replication_factor=-1))[0].error_code == Error.NONE
    clients.cluster.wait_until_in_sync(name)
    return len(clients.cluster.partition(name).replicas), clients.min_isr(name)


def wait_until_offsets_have_three_replicas(cluster):
    cluster.wait_for(
        lambda view: all(len(partition.isr) == 3 for partition in view.topics[OFFSETS]), f"{OFFSETS} to grow", [OFFSETS]
    )


@pytest.mark.parametrize("role", ["first", "controller"])
def test_second_broker_with_the_same_id_is_refused(role, cluster, clients, roles, name, tmp_path):
    node = getattr(roles, role)
    topic = clients.create_topic(name, [node])
    before = cluster.partition(name), cluster.claim()

    twin = Millrace(tmp_path, {"zookeeper.connect": cluster.zookeeper.connect, "broker.id": node})
    assert "its own broker.id" in refusal(twin)
    assert (cluster.partition(name), cluster.claim()) == before
    assert clients.append(topic, b"still served") == 0


def test_data_folder_starts_only_in_its_own_cluster(cluster, tmp_path):
    stranger = Millrace(tmp_path, {"zookeeper.connect": f"{cluster.zookeeper.connect}/another", "broker.id": 4})
    with stranger, Client(stranger) as client:
        assert client.call("Metadata", topics=[]).brokers[0].node_id == 4
        topic = client.create_topic("theirs")
        client.append(topic, batch(b"kept"))
    own_settings, stored = dict(stranger.settings), segments(stranger)

    stranger.settings["zookeeper.connect"] = cluster.zookeeper.connect
    assert "cluster" in refusal(stranger).splitlines()[-1]
    del stranger.settings["zookeeper.connect"]
    assert "zookeeper.connect" in refusal(stranger).splitlines()[-1]
    assert segments(stranger) == stored
    assert "broker 4 " not in cluster.metadata("dump")

    stranger.settings = own_settings
    with stranger, Client(stranger) as client:
        client.wait_until_served(topic)
        assert client.read_values(topic) == [b"kept"]


def test_defaults_and_internal_topics_follow_the_number_of_brokers(new_cluster):
    cluster = new_cluster().start(1)
    clients = ClusterClient(cluster)
    assert create_with_defaults(clients, "on-one") == (1, 1)
    topic = clients.create_topic("read", [1])
    clients.commit("group", topic, 5)
    assert (len(cluster.partition(OFFSETS).replicas), clients.min_isr(OFFSETS)) == (1, 1)
    wait_until(lambda: f"{OFFSETS} has 1 of its 3 replicas" in cluster.brokers[1].log_text(), "a warning")

    cluster.start(2)
    assert create_with_defaults(clients, "on-two") == (2, 2)
    cluster.start(3)
    assert create_with_defaults(clients, "on-three") == (3, 2)
    wait_until_offsets_have_three_replicas(cluster)
    wait_until(lambda: clients.min_isr(OFFSETS) == 2, f"the min ISR of {OFFSETS} to rise")
    assert len(cluster.partition("on-one").replicas) == 1

    cluster.kill(1)
    assert clients.committed("group", topic) == 5


def test_single_node_grows_into_a_cluster(new_cluster):
    cluster = new_cluster()
    first = cluster.brokers[1]
    single = Millrace(first.folder, {"offsets.topic.num.partitions": 6})
    with single, Client(single) as client:
        cluster_id = client.call("Metadata", topics=[]).cluster_id
        topic = client.create_topic("orders", 2, {"retention.ms": 77_000_000})
        producer = client.new_producer()
        retried = batch(b"a", b"b", producer=producer, sequence=0)
        client.append(topic, retried)
        client.append(topic, batch(b"other"), partition=1)
        client.wait_for_coordinator("group")
        assert client.commit("group", topic, 1) == Error.NONE
        cluster.zookeeper.start()
        with pytest.raises(RuntimeError, match="stop it first"):
            cluster.metadata("migrate", single.data_dir)
    assert "metadata migrate" in refusal(first)

    cluster.metadata("migrate", single.data_dir)
    assert "topic orders " in metadata_command("dump", "--from", single.data_dir)
    clients = ClusterClient(cluster.start(1))
    with clients.at_leader(topic) as client:
        assert client.call("Metadata", topics=[]).cluster_id == cluster_id
        assert client.describe_configs("orders")["retention.ms"].value == "77000000"
        assert client.append(topic, retried) == 0
        assert client.new_producer()[0] > producer[0]
    assert [clients.values(topic, partition) for partition in (0, 1)] == [[b"a", b"b"], [b"other"]]
    assert clients.committed("group", topic) == 1

    cluster.start(2, 3)
    assert clients.reassign(topic, [1, 2, 3]) == Error.NONE
    cluster.wait_for_partition("orders", lambda partition: len(partition.isr) == 3, "three replicas")
    wait_until_offsets_have_three_replicas(cluster)
    wait_until_identical(cluster, "orders")
    cluster.kill(1)
    clients.wait_for_values(topic, [b"a", b"b"])
    assert clients.committed("group", topic) == 1
