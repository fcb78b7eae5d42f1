"""`millrace explain` on three brokers that die, lose a folder or advertise the wrong address."""

import socket

import pytest

from harness import free_port, wait_until
from support.batches import batch
from support.client import Client, Topic, new_topic
from support.cluster_client import ClusterClient
from support.explaining import Explanation, wait_for_finding
from support.wire import Error


def test_dead_broker_is_named_for_each_thing_that_it_costs(cluster, clients, roles):
    dead, alive, third = roles
    brokers = cluster.brokers[alive].bootstrap
    clients.create_topic("explained-spare", [alive, dead, third], configs={"min.insync.replicas": 2})
    clients.create_topic("explained-tight", [alive, dead], configs={"min.insync.replicas": 2})
    alone = clients.create_topic("explained-alone", [dead])
    moving = clients.create_topic("explained-moving", [alive, third])
    clients.commit("explained", alone, 0)
    assert Explanation(brokers, "topic", "explained-spare").problems == []
    assert "all 3 live brokers" in Explanation(cluster.bootstrap, "connection").summary

    cluster.kill(dead)
    cluster.wait_for(lambda view: dead not in view.brokers, "the broker to be missed")
    for name, effect in [("spare", "under_replicated"), ("tight", "below_min_isr"), ("alone", "partition_offline")]:
        said = wait_for_finding(effect, brokers, "topic", f"explained-{name}")
        assert said.problems == [effect, "broker_down"]
        assert f"Start broker {dead}" in said["broker_down"]
    assert f"Bring back broker {dead}, which had every record" in said["partition_offline"]

    clients.coordinator("explained")
    assert Explanation(brokers, "group", "explained").problems == ["partition_offline"]

    assert clients.reassign(moving, [alive, dead]) == Error.NONE
    said = wait_for_finding("reassigning", brokers, "topic", moving.name)
    assert f"broker {dead} is being added and broker {third} will be dropped" in said["reassigning"]
    assert said.problems == ["broker_down"]


@pytest.mark.millrace_only
def test_wrong_addresses_and_a_failed_folder_are_traced(new_cluster, tmp_path):
    """Broker 1 is mute to brokers, but not to clients of OUTSIDE. On CROSSED, broker 2 gives broker 3's port."""
    cluster = new_cluster({"inter.broker.listener.name": "PLAINTEXT"})
    outside, crossed = ({node: f"127.0.0.1:{free_port()}" for node in cluster.brokers} for _ in range(2))
    with socket.create_server(("127.0.0.1", 0)) as mute:
        for node, broker in cluster.brokers.items():
            inside = f"127.0.0.1:{mute.getsockname()[1]}" if node == 1 else broker.bootstrap
            entries = "PLAINTEXT://{},OUTSIDE://{},CROSSED://{}"
            broker.settings |= {
                "listeners": entries.format(broker.bootstrap, outside[node], crossed[node]),
                "advertised.listeners": entries.format(inside, outside[node], crossed[3 if node == 2 else node]),
                "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,OUTSIDE:PLAINTEXT,CROSSED:PLAINTEXT",
            }
        extra = tmp_path / "extra"
        cluster.brokers[2].settings["log.dirs"] = f"{cluster.brokers[2].data_dir},{extra}"
        cluster.start(3)
        cluster.start()

        said = Explanation(crossed[2], "connection")
        assert said.problems == ["advertised_wrong_broker"]
        assert f"Broker 2 tells clients to use {crossed[3]}, which reaches broker 3" in said["advertised_wrong_broker"]
        assert f"Put CROSSED://{crossed[2]} in" in said["advertised_wrong_broker"]

        ClusterClient(cluster).create_topic("struck", [3, 2], [3, 2], configs={"min.insync.replicas": 1})
        extra.rename(tmp_path / "away")
        said = wait_for_finding("folder_failed", outside[3], "topic", "struck")
        assert said["folder_failed"].startswith("Broker 2 is running, but its replica of partition ")
        assert f"is offline: it cannot use {extra}." in said["folder_failed"]

        cluster.kill(2)
        (tmp_path / "away").rename(extra)
        cluster.wait_for(lambda view: 2 not in view.brokers, "broker 2 to be missed")
        placed = {
            "num_partitions": -1,
            "replication_factor": -1,
            "assignments": [{"partition_index": 0, "broker_ids": [1, 2]}],
        }
        with Client(cluster.brokers[1]) as leader:
            [created] = leader.create_topics(new_topic("behind", configs={"min.insync.replicas": 1}, **placed))
            topic = Topic("behind", created.topic_id)
            wait_until(lambda: leader.produce(topic, batch(bytes(5000))).error_code == Error.NONE, "a write")
        cluster.start()
        said = wait_for_finding("follower_lagging", outside[3], "topic", "behind")
        assert said.problems == ["under_replicated", "follower_lagging"]
        assert "Broker 2 is running, but is behind in partition 0, with 0 bytes of the" in said["follower_lagging"]
        quickly = ("-X", "socket.connection.setup.timeout.ms=1s")
        said = Explanation(cluster.brokers[3].bootstrap, "topic", "behind", *quickly)
        assert said["broker_unreachable"].startswith("Broker 1 has a replica")
