"""Real consumers rebalance without stopping: cooperatively, by the consumer protocol, and between the two."""

import contextlib

import confluent_kafka
import pytest

from harness import wait_until
from support.batches import batch
from support.client import Topic
from support.consumer_groups import JavaGroup, LibrdkafkaGroup
from support.consumer_member import describe

PARTITIONS = 6


@pytest.fixture
def broker(quick_groups_broker):
    return quick_groups_broker


@pytest.fixture(params=[JavaGroup, LibrdkafkaGroup])
def group(request, broker, client, name):
    """Its members are told how to take part as they join. It fails if two ever hold one partition."""
    client.create_topic(name, PARTITIONS)
    with contextlib.closing(request.param(broker.bootstrap, name, name, "range")) as opened:
        yield opened


def even_shares(group):
    def shares():
        held = [set(member["held"]) for member in group.report()]
        return all(len(each) == PARTITIONS // len(held) for each in held) and held

    held = wait_until(shares, "even shares")
    assert set().union(*held) == set(range(PARTITIONS))
    return held


def expect_records_to_arrive(client, name, group, value):
    topic = client.describe_topic(name)
    values = {f"{value}/{partition}" for partition in range(PARTITIONS)}
    for partition in range(PARTITIONS):
        client.append(Topic(name, topic.topic_id), batch(f"{value}/{partition}".encode()), partition)
    wait_until(lambda: values <= {got for member in group.report() for got in member["received"]}, "the records")


@pytest.mark.parametrize("assignor", ["cooperative-sticky", "server:uniform"])
def test_only_the_partitions_that_must_move_are_revoked(assignor, group, client, name):
    for _ in range(3):
        group.join(assignor)
        even_shares(group)
    assert [member["revoked"] for member in group.report()] == [4, 1, 0]
    expect_records_to_arrive(client, name, group, "three")
    group.leave()
    even_shares(group)
    assert [member["revoked"] for member in group.report()] == [1, 0]


@pytest.mark.parametrize("classic", ["range", pytest.param("cooperative-sticky", marks=pytest.mark.millrace_only)])
def test_a_group_is_rolled_to_the_consumer_protocol_and_back(classic, group, client, name):
    """Kafka does not upgrade a group whose assignments have user data, as librdkafka's sticky ones do."""
    for _ in range(2):
        group.join(classic)
    even_shares(group)
    # The member types of each step; a classic group has none.
    for assignor, types in [("server:range", [0, 1]), ("server:range", [1, 1]), (classic, [0, 1]), (classic, [])]:
        group.join(assignor)
        even_shares(group)
        group.leave()
        even_shares(group)
        assert sorted(member["type"] for member in describe(client, name)["members"].values()) == types
        expect_records_to_arrive(client, name, group, f"{assignor}{types}")


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_a_static_member_restarts_without_a_rebalance(protocol, broker, client, name):
    client.create_topic(name, 2)
    config = {"bootstrap.servers": broker.bootstrap, "group.id": name, "group.protocol": protocol}
    if protocol == "classic":
        config["heartbeat.interval.ms"] = 100
    revocations = []

    def start(instance):
        consumer = confluent_kafka.Consumer(config | {"group.instance.id": instance})
        consumer.subscribe([f"^{name}$"], on_revoke=lambda *_: revocations.append(instance))
        return consumer

    def one_each():
        for consumer in consumers:
            consumer.poll(0)
        held = [[each.partition for each in consumer.assignment()] for consumer in consumers]
        return sorted(held) == [[0], [1]] and held

    consumers = [start("stays"), start("restarts")]
    try:
        before = wait_until(one_each, "a partition each")
        revocations.clear()
        consumers.pop().close()
        consumers.append(start("restarts"))
        assert wait_until(one_each, "the partition to return") == before
        assert "stays" not in revocations
    finally:
        for consumer in consumers:
            consumer.close()
