"""Admin requests and Kafka's tools, on a cluster."""

import json
from collections import Counter

import pytest

from harness import wait_until
from harness.cluster_logs import log_bytes, wait_until_identical
from support.batches import batch
from support.client import TOPIC_RESOURCE, new_topic
from support.wire import Error

SET = 0


def reassignments(clients, topic):
    with clients.at() as client:
        answer = client.call("ListPartitionReassignments", topics=None, timeout_ms=30_000)
    assert answer.error_code == Error.NONE
    moving = [partition for found in answer.topics if found.name == topic.name for partition in found.partitions]
    return [(set(p.replicas), p.adding_replicas, p.removing_replicas) for p in moving]


def delete_records(client, topic, offset):
    asked = [{"name": topic.name, "partitions": [{"partition_index": 0, "offset": offset}]}]
    result = client.call("DeleteRecords", topics=asked, timeout_ms=30_000).topics[0].partitions[0]
    return result.error_code, result.low_watermark


@pytest.mark.parametrize("role", ["first", "second", "controller"])
def test_any_broker_creates_changes_grows_and_deletes_a_topic(role, cluster, clients, roles, name):
    with clients.at(getattr(roles, role)) as client:
        assert client.create_topics(new_topic(name, replication_factor=3))[0].error_code == Error.NONE
        assert client.create_topics(new_topic(name))[0].error_code == Error.TOPIC_ALREADY_EXISTS

        change = [{"name": "retention.ms", "config_operation": SET, "value": "77000"}]
        resource = {"resource_type": TOPIC_RESOURCE, "resource_name": name, "configs": change}
        assert client.call("IncrementalAlterConfigs", resources=[resource]).responses[0].error_code == Error.NONE
        growth = [{"name": name, "count": 3, "assignments": None}]
        assert client.call("CreatePartitions", topics=growth, timeout_ms=30_000).results[0].error_code == Error.NONE
        cluster.wait_for(lambda view: len(view.topics[name]) == 3, "the new partitions", [name])
        for node in cluster.brokers:
            with clients.at(node) as other:
                assert other.describe_configs(name)["retention.ms"].value == "77000"

        client.delete_topic(name)
    cluster.wait_for(lambda view: name not in view.topics, "the topic to go")


@pytest.mark.millrace_only
def test_replicas_and_leaders_are_spread_evenly(cluster, clients, name):
    with clients.at() as client:
        made = client.create_topics(new_topic(name, 12, replication_factor=2), new_topic("wide", replication_factor=4))
    assert {topic.name: topic.error_code for topic in made} == {name: 0, "wide": Error.INVALID_REPLICATION_FACTOR}
    cluster.wait_until_in_sync(name)
    partitions = cluster.view([name]).topics[name]
    assert Counter(partition.leader for partition in partitions) == {1: 4, 2: 4, 3: 4}
    assert Counter(node for partition in partitions for node in set(partition.replicas)) == {1: 8, 2: 8, 3: 8}


def test_every_broker_describes_the_same_cluster(cluster, clients):
    expected = {(node, broker.port, f"rack-{node}") for node, broker in cluster.brokers.items()}
    cluster_ids = set()
    for node in cluster.brokers:
        with clients.at(node) as client:
            answer = client.call("DescribeCluster")
        assert {(broker.broker_id, broker.port, broker.rack) for broker in answer.brokers} == expected
        cluster_ids.add(answer.cluster_id)
    assert len(cluster_ids) == 1


def test_describe_topic_partitions_pages_through_a_topic(cluster, clients, name):
    clients.create_topic(name, partitions=5)
    pages, cursor = [], None
    with clients.at() as client:
        while cursor or not pages:
            answer = client.call(
                "DescribeTopicPartitions", topics=[{"name": name}], response_partition_limit=2, cursor=cursor
            )
            pages.append(answer.topics[0].partitions)
            cursor = answer.next_cursor
    assert [[partition.partition_index for partition in page] for page in pages] == [[0, 1], [2, 3], [4]]
    assert [
        (p.leader_id, p.leader_epoch, tuple(p.replica_nodes), set(p.isr_nodes)) for page in pages for p in page
    ] == [(p.leader, p.leader_epoch, p.replicas, p.isr) for p in cluster.view([name]).topics[name]]


def test_reassignment_tool_moves_a_partition_off_its_leader(cluster, clients, roles, tool, name, tmp_path):
    topic = clients.create_topic(name, roles[:2])
    values = [bytes([number]) * 300_000 for number in range(10)]
    for value in values:
        clients.append(topic, value)
    plan, target = tmp_path / "plan.json", (roles.controller, roles.second)
    plan.write_text(json.dumps({"version": 1, "partitions": [{"topic": name, "partition": 0, "replicas": target}]}))

    assert "Successfully started" in tool("kafka-reassign-partitions", "--reassignment-json-file", plan, "--execute")
    cluster.wait_for_partition(name, lambda p: p.replicas == target and p.in_sync, "the move")
    assert "is completed" in tool("kafka-reassign-partitions", "--reassignment-json-file", plan, "--verify")
    clients.wait_for_values(topic, values)
    assert wait_until_identical(cluster, name) == len(values)
    wait_until(lambda: not (cluster.brokers[roles.first].data_dir / f"{name}-0").exists(), "the old replica to go")


def test_reassignment_waits_for_the_new_replica_and_can_be_cancelled(cluster, clients, roles, name):
    old, new = roles.first, roles.second
    topic = clients.create_topic(name, [old, roles.controller])
    clients.append(topic, b"moved")
    assert clients.reassign(topic, None) == Error.NO_REASSIGNMENT_IN_PROGRESS
    assert clients.reassign(topic, [old, 9]) == Error.INVALID_REPLICA_ASSIGNMENT
    cluster.stop(new)

    assert clients.reassign(topic, [new, roles.controller]) == Error.NONE
    assert reassignments(clients, topic) == [(set(roles), [new], [old])]
    assert clients.reassign(topic, None) == Error.NONE
    assert reassignments(clients, topic) == []
    cluster.wait_for_partition(name, lambda p: set(p.replicas) == p.isr == {old, roles.controller}, "the old replicas")

    assert clients.reassign(topic, [new, roles.controller]) == Error.NONE
    assert clients.append(topic, b"during the move") == 1
    cluster.start(new)
    cluster.wait_for_partition(name, lambda p: p.replicas == (new, roles.controller) and p.in_sync, "the move")
    clients.wait_for_values(topic, [b"moved", b"during the move"])


def test_election_tool_gives_leadership_back_to_the_preferred_replica(cluster, clients, roles, tool, name):
    topic = clients.create_topic(name, roles)
    clients.append(topic, b"kept")
    cluster.stop(roles.first)
    cluster.heal()
    assert cluster.leader(name) == roles.second

    printed = tool("kafka-leader-election", "--election-type", "preferred", "--topic", name, "--partition", "0")
    assert "Successfully completed" in printed
    cluster.wait_for_partition(name, lambda p: p.leader == roles.first, "the preferred leader")
    clients.wait_for_values(topic, [b"kept"])
    with clients.at() as client:
        asked = [{"topic": name, "partitions": [0]}]
        answer = client.call("ElectLeaders", election_type=0, topic_partitions=asked, timeout_ms=30_000)
    assert answer.replica_election_results[0].partition_result[0].error_code == Error.ELECTION_NOT_NEEDED


def test_deleted_records_stay_deleted_under_the_next_leader(cluster, clients, roles, name):
    topic = clients.create_topic(name, roles)
    for value in (b"a", b"b", b"c"):
        clients.append(topic, value)
    with clients.at(roles.first) as leader, clients.at(roles.second) as follower:
        assert delete_records(follower, topic, 2)[0] == Error.NOT_LEADER_OR_FOLLOWER
        assert delete_records(leader, topic, 4)[0] == Error.OFFSET_OUT_OF_RANGE
        assert delete_records(leader, topic, 2) == (Error.NONE, 2)
    cluster.kill(roles.first)

    with clients.at_leader(topic) as leader:
        assert leader.start_offset(topic) == 2
        assert leader.fetch(topic, 1).error_code == Error.OFFSET_OUT_OF_RANGE
        assert leader.read_values(topic, offset=2) == [b"c"]


def test_replica_added_after_a_deletion_starts_at_the_log_start(cluster, clients, roles, tool, name, tmp_path):
    topic = clients.create_topic(name, [roles.first])
    with clients.at_leader(topic) as leader:
        producer = leader.new_producer()
        batches = [batch(b"%d" % number, producer=producer, sequence=number) for number in range(4)]
        for sent in batches[:3]:
            leader.append(topic, sent)
    offsets = tmp_path / "offsets.json"
    offsets.write_text(json.dumps({"version": 1, "partitions": [{"topic": name, "partition": 0, "offset": 2}]}))
    assert "low_watermark: 2" in tool("kafka-delete-records", "--offset-json-file", offsets)

    assert clients.reassign(topic, [roles.second]) == Error.NONE
    cluster.wait_for_partition(name, lambda p: p.replicas == (roles.second,), "the move")
    with clients.at_leader(topic) as leader:
        assert [leader.append(topic, sent) for sent in batches[2:]] == [2, 3]
        assert leader.start_offset(topic) == 2
        assert leader.read_values(topic, offset=2) == [b"2", b"3"]


def test_log_dirs_tool_shows_each_replica_with_its_size(cluster, clients, roles, tool, name):
    topic = clients.create_topic(name, roles[:2])
    clients.append(topic, b"v" * 1000)
    described = json.loads(tool("kafka-log-dirs", "--describe", "--topic-list", name).splitlines()[-1])
    found = {
        (broker["broker"], folder["logDir"], partition["partition"], partition["size"])
        for broker in described["brokers"]
        for folder in broker["logDirs"]
        for partition in folder["partitions"]
    }
    size = len(log_bytes(cluster, roles.first, name))
    assert size > 1000
    assert found == {(node, str(cluster.brokers[node].data_dir), f"{name}-0", size) for node in roles[:2]}
