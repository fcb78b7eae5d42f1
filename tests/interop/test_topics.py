"""Creating, growing and deleting topics."""

import uuid

import pytest

from harness import wait_until
from support.batches import batch
from support.client import Topic, new_topic
from support.wire import Error

REFUSED_TOPICS = {
    "no partitions": ({"partitions": 0}, Error.INVALID_PARTITIONS),
    "no replicas": ({"replication_factor": 0}, Error.INVALID_REPLICATION_FACTOR),
    "more replicas than brokers": ({"replication_factor": 2}, Error.INVALID_REPLICATION_FACTOR),
    "unknown setting": ({"configs": {"no.such.setting": 1}}, Error.INVALID_CONFIG),
    "bad value": ({"configs": {"retention.ms": "soon"}}, Error.INVALID_CONFIG),
    "unknown broker": (
        {"partitions": -1, "replication_factor": -1, "assignments": [{"partition_index": 0, "broker_ids": [99]}]},
        Error.INVALID_REPLICA_ASSIGNMENT,
    ),
}


def grow(client, name, count, version=None, **fields):
    topics = [{"name": name, "count": count, "assignments": None}]
    return client.call("CreatePartitions", version, topics=topics, timeout_ms=30_000, **fields).results[0].error_code


def delete(client, version, name=None, topic_id=None):
    which = {"topics": [{"name": name, "topic_id": topic_id}]} if version >= 6 else {"topic_names": [name]}
    return client.call("DeleteTopics", version, timeout_ms=30_000, **which).responses[0]


@pytest.mark.parametrize("version", range(2, 8))
def test_topic_is_created_once(version, client, name):
    [created] = client.create_topics(new_topic(name, 2, {"retention.ms": 77_000}), version=version)
    assert (created.name, created.error_code) == (name, Error.NONE)
    if version >= 5:
        assert (created.num_partitions, created.replication_factor) == (2, 1)
        assert {config.name: config.value for config in created.configs}["retention.ms"] == "77000"
    client.wait_until_served(Topic(name), 2)
    assert client.create_topics(new_topic(name), version=version)[0].error_code == Error.TOPIC_ALREADY_EXISTS


@pytest.mark.parametrize(("fields", "error"), REFUSED_TOPICS.values(), ids=REFUSED_TOPICS)
def test_bad_topic_is_refused_with_a_reason_and_its_neighbour_created(fields, error, client, name):
    answers = {each.name: each for each in client.create_topics(new_topic(name, **fields), new_topic(f"{name}-good"))}
    assert (answers[name].error_code, answers[f"{name}-good"].error_code) == (error, Error.NONE)
    assert answers[name].error_message
    client.wait_until_served(Topic(f"{name}-good"))
    assert name not in client.topic_names()


def test_topic_named_twice_in_a_request_is_refused(client, name):
    assert {each.error_code for each in client.create_topics(new_topic(name), new_topic(name))} == {
        Error.INVALID_REQUEST
    }


def test_replicas_can_be_placed_by_hand(client, name):
    node = client.call("Metadata", topics=[]).brokers[0].node_id
    assignments = [{"partition_index": index, "broker_ids": [node]} for index in range(2)]
    [created] = client.create_topics(new_topic(name, -1, replication_factor=-1, assignments=assignments))
    assert (created.error_code, created.num_partitions) == (Error.NONE, 2)


def test_validation_alone_changes_nothing(client, name):
    assert client.create_topics(new_topic(name), validate_only=True)[0].error_code == Error.NONE
    client.create_topic(name)
    assert grow(client, name, 5, validate_only=True) == Error.NONE
    assert grow(client, name, 2) == Error.NONE


@pytest.mark.parametrize("version", range(4))
def test_topic_grows_and_keeps_its_records(version, client, topic):
    client.append(topic, batch(b"old"))
    assert grow(client, topic.name, 3, version) == Error.NONE
    client.wait_until_served(topic, 3)
    client.append(topic, batch(b"new"), partition=2)
    assert [client.read_values(topic, partition) for partition in range(3)] == [[b"old"], [], [b"new"]]
    assert grow(client, topic.name, 3, version) == grow(client, topic.name, 2, version) == Error.INVALID_PARTITIONS


def test_unknown_topic_cannot_be_grown_or_deleted(client, name):
    assert grow(client, name, 2) == Error.UNKNOWN_TOPIC_OR_PARTITION
    assert delete(client, 5, name).error_code == Error.UNKNOWN_TOPIC_OR_PARTITION
    assert delete(client, 6, topic_id=uuid.UUID(int=99)).error_code == Error.UNKNOWN_TOPIC_ID


@pytest.mark.parametrize("version", range(1, 7))
def test_deleted_topic_loses_its_folder(version, broker, client, topic):
    client.append(topic, batch(b"v"))
    folder = broker.data_dir / f"{topic.name}-0"
    assert folder.is_dir()
    assert delete(client, version, topic.name).error_code == Error.NONE
    wait_until(lambda: topic.name not in client.topic_names() and not folder.exists(), "the topic to go")


def test_topic_is_deleted_by_id(client, topic):
    deleted = delete(client, 6, topic_id=topic.id)
    assert (deleted.error_code, deleted.name, deleted.topic_id) == (Error.NONE, topic.name, topic.id)


def test_recreated_topic_starts_afresh(client, name):
    old = client.create_topic(name, configs={"retention.ms": 77_000})
    client.append(old, batch(b"old"))
    client.delete_topic(name)
    new = client.create_topic(name)
    assert new.id != old.id
    assert client.append(new, batch(b"new")) == 0
    assert client.read_values(new) == [b"new"]
    assert client.fetch(old, 0).error_code == Error.UNKNOWN_TOPIC_ID
    assert client.describe_configs(name)["retention.ms"].value == "604800000"
