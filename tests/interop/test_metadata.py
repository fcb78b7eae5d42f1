"""Metadata and DescribeCluster."""

import struct
import uuid

import pytest

from harness import wait_until
from support.client import new_topic
from support.wire import Error

NOT_ASKED_FOR = struct.pack(">i", -(2**31))


@pytest.mark.parametrize("version", range(14))
def test_metadata_describes_the_broker_and_a_topic(version, broker, client, topic):
    answer = client.call("Metadata", version, topics=[{"name": topic.name}])
    [node], [described] = answer.brokers, answer.topics
    [partition] = described.partitions
    assert (node.host, node.port, node.rack) == ("127.0.0.1", broker.port, None)
    assert (described.error_code, described.name, described.is_internal) == (Error.NONE, topic.name, False)
    assert (partition.error_code, partition.partition_index, partition.leader_id) == (Error.NONE, 0, node.node_id)
    assert partition.replica_nodes == partition.isr_nodes == [node.node_id]
    if version >= 1:
        assert answer.controller_id == node.node_id
    if version >= 2:
        assert answer.cluster_id
    if version >= 7:
        assert partition.leader_epoch == 0
    if version >= 10:
        assert described.topic_id == topic.id
        assert topic.id.int != 0


def test_empty_topic_list_means_all_at_first_and_none_later(client, topic):
    assert topic.name in {each.name for each in client.call("Metadata", 0, topics=[]).topics}
    for version in (1, 9, 13):
        assert client.call("Metadata", version, topics=[]).topics == []
        assert topic.name in {each.name for each in client.call("Metadata", version, topics=None).topics}


def test_topic_is_found_by_its_id_alone(client, topic):
    [found] = client.call("Metadata", 12, topics=[{"name": None, "topic_id": topic.id}]).topics
    assert (found.error_code, found.name) == (Error.NONE, topic.name)
    [missing] = client.call("Metadata", 12, topics=[{"name": None, "topic_id": uuid.UUID(int=99)}]).topics
    assert (missing.error_code, missing.name, missing.topic_id.int) == (Error.UNKNOWN_TOPIC_ID, None, 99)


def test_authorized_operations_are_unset_unless_asked_for(client, topic):
    client.send("Metadata", 8, topics=[{"name": topic.name}])
    assert client.receive_frame().endswith(NOT_ASKED_FOR * 2)


def test_unknown_topic_is_not_created_unless_asked(client, name):
    assert client.describe_topic(name).error_code == Error.UNKNOWN_TOPIC_OR_PARTITION
    assert client.create_topic(name, 2).name == name


@pytest.mark.parametrize(("version", "flag"), [(0, False), (3, False), (4, True), (13, True)])
def test_topic_is_created_when_asked_or_when_the_version_has_no_flag(version, flag, client, name):
    client.describe_topic(name, version, create=flag)
    wait_until(lambda: name in client.topic_names(), "the topic")
    assert len(client.describe_topic(name).partitions) == 1


@pytest.mark.millrace_only
def test_topic_being_created_is_never_called_unknown(client, name):
    assert client.describe_topic(name, create=True).error_code in (Error.NONE, Error.LEADER_NOT_AVAILABLE)


def test_broker_settings_govern_creation(start_broker, connect):
    client = connect(start_broker({"auto.create.topics.enable": False, "num.partitions": 4}))
    assert client.describe_topic("asked", create=True).error_code == Error.UNKNOWN_TOPIC_OR_PARTITION
    [created] = client.create_topics(new_topic("asked", -1, replication_factor=-1))
    assert (created.error_code, created.num_partitions, created.replication_factor) == (Error.NONE, 4, 1)


def test_offsets_topic_is_internal_and_compacted(client, name):
    client.wait_for_coordinator(name)
    assert client.describe_topic("__consumer_offsets").is_internal
    assert client.describe_configs("__consumer_offsets")["cleanup.policy"].value == "compact"


@pytest.mark.parametrize("version", range(3))
def test_describe_cluster_agrees_with_metadata(version, broker, client):
    metadata = client.call("Metadata", topics=[])
    cluster = client.call("DescribeCluster", version)
    assert (cluster.error_code, cluster.cluster_id) == (Error.NONE, metadata.cluster_id)
    assert [(b.broker_id, b.host, b.port) for b in cluster.brokers] == [
        (cluster.controller_id, "127.0.0.1", broker.port)
    ]
