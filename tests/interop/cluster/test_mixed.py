"""Brokers of different releases, and a ZooKeeper of three servers."""

import pytest

from harness import BrokerError, wait_until
from harness.cluster_kinds import MillraceCluster
from harness.cluster_logs import wait_until_identical
from support.client import new_topic
from support.cluster_client import ClusterClient
from support.wire import Error

pytestmark = pytest.mark.millrace_only


def claim_levels(broker, levels):
    broker.prefix = ["env", f"MILLRACE_TEST_LEVELS={levels}"]


def test_brokers_that_read_different_metadata_levels_run_together(new_cluster):
    cluster = new_cluster()
    claim_levels(cluster.brokers[1], "1-5")
    claim_levels(cluster.brokers[2], "1-6")
    cluster.start()
    clients = ClusterClient(cluster)
    topic = clients.create_topic("mixed")
    for node in cluster.brokers:
        cluster.kill(node)
        clients.append(topic, b"without %d" % node)
        cluster.heal()
    assert clients.values(topic) == [b"without 1", b"without 2", b"without 3"]
    dump = cluster.metadata("dump")
    assert all(text in dump for text in (" level=4 ", "levels=1-4", "levels=1-5", "levels=1-6"))

    cluster.stop(2)
    claim_levels(cluster.brokers[2], "5-6")
    with pytest.raises(BrokerError, match=r"(?s)exited while starting.*level"):
        cluster.start(2)


def test_losing_zookeepers_leader_and_a_session_needs_no_operator(tmp_path):
    with MillraceCluster(tmp_path, {"zookeeper.session.timeout.ms": 2000}, ensemble=3) as cluster:
        clients = ClusterClient(cluster)
        topic = clients.create_topic("orders")

        def change_is_taken(name):
            with clients.at() as client:
                [created] = client.create_topics(new_topic(name))
            return created.error_code in (Error.NONE, Error.TOPIC_ALREADY_EXISTS)

        cluster.zookeeper.leader().kill()
        clients.append(topic, b"first")
        wait_until(lambda: change_is_taken("after-election"), "a change to be taken")

        # With the other brokers paused too, nobody takes over, and the controller's ephemeral node just ends.
        server = cluster.zookeeper.leader()
        for node in cluster.brokers:
            cluster.pause(node)
        wait_until(lambda: server.ephemeral_count() == 0, "the controller's session to expire")
        cluster.heal()
        wait_until(lambda: change_is_taken("after-expiry"), "a change to be taken")
        cluster.kill(cluster.controller())
        clients.append(topic, b"second")
        cluster.heal()
        assert clients.values(topic) == [b"first", b"second"]
        wait_until_identical(cluster, "orders")
