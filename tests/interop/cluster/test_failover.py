"""Who leads after a broker goes, and what the next leader or coordinator knows."""

import re

import pytest

from harness import wait_until
from harness.cluster_kinds import metadata_command
from harness.cluster_logs import wait_until_identical
from harness.cluster_view import NO_BROKER
from support.batches import batch
from support.client import fetch_request, fetched, produce_request
from support.cluster_client import ClusterClient
from support.member import Member
from support.wire import Error


def test_next_replica_leads_under_a_higher_epoch(cluster, clients, roles, name):
    topic = clients.create_topic(name, roles)
    clients.append(topic, b"a", b"b")
    before = cluster.partition(name)
    cluster.kill(roles.first)

    assert clients.append(topic, b"c") == 2
    after = cluster.partition(name)
    assert (after.leader, after.isr) == (roles.second, {roles.second, roles.controller})
    assert after.leader_epoch > before.leader_epoch
    assert cluster.view([]).brokers == {roles.second, roles.controller}
    with clients.at_leader(topic) as leader:
        assert leader.epoch_end(topic, before.leader_epoch).end_offset == 2
        assert leader.fetch(topic, 0, leader_epoch=before.leader_epoch).error_code == Error.FENCED_LEADER_EPOCH
        assert leader.read_values(topic) == [b"a", b"b", b"c"]


def test_paused_leader_is_replaced_and_acknowledges_nothing_when_it_wakes(cluster, clients, roles, name):
    topic = clients.create_topic(name, roles, configs={"min.insync.replicas": 2})
    clients.append(topic, b"before")
    with clients.at(roles.first) as stale:
        with cluster.paused(roles.first):
            assert clients.append(topic, b"after") == 1
            stale.send("Produce", **produce_request(topic, {0: batch(b"too late")}))
        # It may append the batch before it hears that it was replaced, and can then only say "perhaps".
        refusal = stale.receive().responses[0].partition_responses[0].error_code
        assert refusal in (Error.NOT_LEADER_OR_FOLLOWER, Error.REQUEST_TIMED_OUT)
    cluster.heal()
    assert clients.values(topic) == [b"before", b"after"]
    assert wait_until_identical(cluster, name) == 2


@pytest.mark.millrace_only
@pytest.mark.parametrize("role", ["first", "controller"])
def test_stopped_broker_hands_over_before_it_exits(role, cluster, clients, roles, name):
    leader = getattr(roles, role)
    topic = clients.create_topic(name, [leader, roles.second])
    clients.append(topic, b"kept")
    cluster.stop(leader)
    # Its own copy of the metadata can hold only what happened while it ran.
    last_known = metadata_command("dump", "--from", cluster.brokers[leader].data_dir)
    assert re.search(rf"^topic {name} .*\n  partition 0 leader={roles.second} ", last_known, re.MULTILINE)
    clients.wait_for_values(topic, [b"kept"])


def test_former_leader_points_producers_and_consumers_to_the_new_one(cluster, clients, roles, name):
    topic = clients.create_topic(name, roles)
    old_epoch = cluster.partition(name).leader_epoch
    cluster.stop(roles.first)
    cluster.heal()
    with clients.at(roles.first) as former:
        written = former.call("Produce", **produce_request(topic, {0: batch(b"v")}))
        read = former.call("Fetch", **fetch_request(topic, {0: 0}, leader_epoch=old_epoch))
    [refused], fenced = written.responses[0].partition_responses, fetched(read)[0]
    assert (refused.error_code, fenced.error_code) == (Error.NOT_LEADER_OR_FOLLOWER, Error.FENCED_LEADER_EPOCH)

    epoch, port = cluster.partition(name).leader_epoch, cluster.brokers[roles.second].port
    for answer, result in ((written, refused), (read, fenced)):
        assert (result.current_leader.leader_id, result.current_leader.leader_epoch) == (roles.second, epoch)
        assert [(node.node_id, node.port) for node in answer.node_endpoints] == [(roles.second, port)]


def test_producer_keeps_its_sequence_across_a_change_of_leader(cluster, clients, roles, name):
    topic = clients.create_topic(name, roles)
    with clients.at_leader(topic) as leader:
        producer = leader.new_producer()
        batches = [batch(b"%d" % number, producer=producer, sequence=number) for number in range(7)]
        assert [leader.append(topic, sent) for sent in batches[:5]] == [0, 1, 2, 3, 4]
    cluster.kill(roles.first)

    with clients.at_leader(topic) as leader:
        assert [leader.append(topic, sent) for sent in batches[:5]] == [0, 1, 2, 3, 4]
        assert leader.produce(topic, batches[6]).error_code == Error.OUT_OF_ORDER_SEQUENCE_NUMBER
        assert leader.append(topic, batches[5]) == 5
        assert leader.read_values(topic) == [b"0", b"1", b"2", b"3", b"4", b"5"]


def test_no_producer_id_is_given_twice(cluster, clients):
    def new_ids():
        for node in cluster.serving:
            with clients.at(node) as client:
                yield client.new_producer()[0]

    ids = list(new_ids())
    cluster.kill(cluster.controller())
    cluster.heal()
    ids += new_ids()
    assert len(set(ids)) == 6


def test_group_keeps_its_offsets_and_members_across_a_change_of_coordinator(cluster, clients, name):
    topic = clients.create_topic(name)
    coordinator = clients.coordinator(name)
    cluster.wait_until_in_sync("__consumer_offsets")
    with clients.at(coordinator) as client:
        member = Member(client, name).form_group(b"assigned")
        assert member.commit(topic, 7) == Error.NONE
    cluster.kill(coordinator)

    with clients.at(clients.coordinator(name)) as member.client:
        assert member.client.committed(name, topic).committed_offset == 7
        assert member.heartbeat() == Error.NONE
        assert member.sync().assignment == b"assigned"
        assert member.commit(topic, 8) == Error.NONE
    cluster.heal()
    with clients.at(coordinator) as client:
        assert client.commit(name, topic, 9) == Error.NOT_COORDINATOR
    assert clients.committed(name, topic) == 8


@pytest.mark.parametrize("unclean", [False, True], ids=["default", "unclean"])
def test_replica_that_missed_records_leads_only_if_the_topic_allows_it(unclean, cluster, clients, roles, name):
    leader, stale = roles.first, roles.second
    settings = {"min.insync.replicas": 1} | ({"unclean.leader.election.enable": "true"} if unclean else {})
    topic = clients.create_topic(name, [leader, stale], configs=settings)
    clients.append(topic, b"on both")
    cluster.kill(stale)
    clients.append(topic, b"on one")
    cluster.kill(leader)
    cluster.start(stale)

    if unclean:
        assert clients.values(topic) == [b"on both"]
    else:
        cluster.wait_for_partition(name, lambda partition: partition.leader == NO_BROKER, "no leader")
        with clients.at(stale) as client:
            assert client.describe_topic(name).partitions[0].error_code == Error.LEADER_NOT_AVAILABLE
            assert client.produce(topic, batch(b"refused")).error_code == Error.NOT_LEADER_OR_FOLLOWER
    cluster.heal()
    clients.wait_for_values(topic, [b"on both"] if unclean else [b"on both", b"on one"])
    wait_until_identical(cluster, name)


def test_topic_made_again_while_a_replica_was_down_has_none_of_the_old_records(cluster, clients, roles, name):
    clients.append(clients.create_topic(name, roles), b"old")
    cluster.kill(roles.first)
    cluster.leader(name)
    with clients.at(roles.controller) as client:
        client.delete_topic(name)
        assignments = [{"partition_index": 0, "broker_ids": list(roles)}]
        again = {
            "name": name,
            "num_partitions": -1,
            "replication_factor": -1,
            "assignments": assignments,
            "configs": [],
        }
        assert client.create_topics(again)[0].error_code == Error.NONE
    cluster.heal()
    assert wait_until_identical(cluster, name) == 0


def test_leadership_returns_to_the_preferred_replica(new_cluster, name):
    cluster = new_cluster({"auto.leader.rebalance.enable": True, "leader.imbalance.check.interval.seconds": 1}).start()
    clients = ClusterClient(cluster)
    topic = clients.create_topic(name, [2, 3, 1])
    cluster.kill(2)
    clients.append(topic, b"written while it was away")
    cluster.start(2)
    wait_until(lambda: cluster.leader(name) == 2, "the preferred replica to lead")
    clients.wait_for_values(topic, [b"written while it was away"])
