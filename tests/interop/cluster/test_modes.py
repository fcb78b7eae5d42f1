"""What each mode of producing promises in a failover, and what it does not."""

import pytest

from harness import wait_until
from harness.cluster_logs import log_bytes, wait_until_identical
from support.batches import batch
from support.client import produce_request
from support.wire import Error


def wait_until_stored(cluster, node, topic, value):
    wait_until(lambda: value in log_bytes(cluster, node, topic.name), f"broker {node} to store {value}")


@pytest.mark.parametrize("acks", [0, 1])
def test_record_that_only_the_leader_has_is_lost_in_a_failover(acks, cluster, clients, roles, name):
    leader, follower = roles.first, roles.second
    topic = clients.create_topic(name, [leader, follower], configs={"min.insync.replicas": 2})
    clients.append(topic, b"replicated")

    with clients.at(leader) as client, cluster.paused(follower):
        # This uses up the fetch that the follower left waiting, whose answer it will find when it wakes.
        unanswered = produce_request(topic, {0: batch(b"in doubt")}) | {"timeout_ms": 600}
        [doubtful] = client.call("Produce", **unanswered).responses[0].partition_responses
        assert doubtful.error_code != Error.NONE
        if acks == 0:
            client.send("Produce", **produce_request(topic, {0: batch(b"accepted")}, acks))
        else:
            assert client.produce(topic, batch(b"accepted"), acks=acks).error_code == Error.NONE
        wait_until_stored(cluster, leader, topic, b"accepted")
        cluster.kill(leader)

    assert cluster.leader(name) == follower
    cluster.heal()
    clients.append(topic, b"later")
    assert clients.values(topic) in ([b"replicated", b"later"], [b"replicated", b"in doubt", b"later"])
    wait_until_identical(cluster, name)
    assert b"accepted" not in log_bytes(cluster, leader, name)


@pytest.mark.parametrize(("idempotent", "copies"), [(False, 2), (True, 1)], ids=["plain", "idempotent"])
def test_retry_after_a_failover_is_duplicated_unless_idempotent(idempotent, copies, cluster, clients, roles, name):
    leader, successor, laggard = roles.first, roles.controller, roles.second
    topic = clients.create_topic(name, [leader, successor, laggard], configs={"min.insync.replicas": 2})
    clients.append(topic, b"first")

    with clients.at(leader) as client:
        sent = batch(b"retried", producer=client.new_producer(), sequence=0) if idempotent else batch(b"retried")
        with cluster.paused(laggard):
            client.send("Produce", **produce_request(topic, {0: sent}))
            wait_until_stored(cluster, successor, topic, b"retried")
            cluster.kill(leader)

    assert cluster.leader(name) == successor
    cluster.heal()
    with clients.at_leader(topic) as client:
        assert client.append(topic, sent) == copies
    assert clients.values(topic) == [b"first", *[b"retried"] * copies]


def test_acknowledged_record_survives_on_the_last_replica(cluster, clients, roles, name):
    topic = clients.create_topic(name, roles[:2], configs={"min.insync.replicas": 1})
    clients.append(topic, b"acknowledged")
    cluster.kill(roles.first)
    clients.wait_for_values(topic, [b"acknowledged"])
