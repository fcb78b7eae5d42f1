"""Transactions through real clients and tools, and what the frameworks built on them ask of a broker."""

import confluent_kafka
import pytest

from harness import run_tool, wait_until
from support.batches import Record, batch
from support.client import TOPIC_RESOURCE, Topic, new_topic
from support.drivers import kcat
from support.transactions import Transactor, read_committed, stable_offset
from support.wire import Error

DYNAMIC_TOPIC_CONFIG, DEFAULT_CONFIG = 1, 5
SET, DELETE = 0, 1


def test_java_client_copies_exactly_once(broker, client, name):
    source, copy = client.create_topic(f"{name}-source", 2), client.create_topic(name, 2)
    values = [b"%d" % number for number in range(50)]
    for partition in range(2):
        client.append(source, batch(*values), partition)
    run_tool("JavaTransactions", broker.bootstrap, source.name, copy.name, "100")
    Transactor(client, name).wait_for_state("CompleteCommit")
    for partition in range(2):
        assert read_committed(client, copy, partition) == values
        assert client.committed(name, source, partition).committed_offset == 50


def test_librdkafka_commits_aborts_and_is_fenced(broker, client, topic, name):
    first, second = (
        confluent_kafka.Producer({"bootstrap.servers": broker.bootstrap, "transactional.id": name}) for _ in range(2)
    )
    consumer = confluent_kafka.Consumer({"bootstrap.servers": broker.bootstrap, "group.id": name})
    group = consumer.consumer_group_metadata()
    consumer.close()

    def write(value, offset):
        first.begin_transaction()
        first.produce(topic.name, value)
        first.send_offsets_to_transaction([confluent_kafka.TopicPartition(topic.name, 0, offset)], group, 60)
        assert first.flush(60) == 0

    first.init_transactions(60)
    write(b"undone", 1)
    first.abort_transaction(60)
    write(b"kept", 2)
    first.commit_transaction(60)
    write(b"fenced", 3)
    second.init_transactions(60)
    with pytest.raises(confluent_kafka.KafkaException, match=r"(?i)fenced"):
        first.commit_transaction(60)
    assert kcat(broker, "-C", "-e", "-t", topic.name, "-X", "isolation.level=read_committed") == b"kept\n"
    assert client.committed(name, topic).committed_offset == 2


def test_transactions_tool_lists_describes_and_aborts(broker, client, topic, name):
    def tool(*args):
        return run_tool("kafka-transactions", "--bootstrap-server", broker.bootstrap, *args)

    producer = Transactor(client, name, "older").started()
    producer.write(topic, b"stuck")
    assert [name, str(producer.producer[0]), "Ongoing"] in [
        [words[0], *words[2:]] for words in map(str.split, tool("list").splitlines()) if words
    ]
    assert f"{topic.name}-0" in tool("describe", "--transactional-id", name)
    tool("abort", "--topic", topic.name, "--partition", "0", "--start-offset", "0")
    assert (stable_offset(client, topic), read_committed(client, topic)) == (2, [])


def test_trap_46_what_streams_needs(client, name):
    configs = {
        "cleanup.policy": "compact,delete",
        "retention.ms": "-1",
        "segment.bytes": "52428800",
        "min.compaction.lag.ms": "86400000",
        "message.timestamp.type": "CreateTime",
    }
    [created] = client.create_topics(new_topic(name, 1, configs, replication_factor=-1), version=4)
    assert created.error_code == Error.NONE
    topic = Topic(name)
    client.wait_until_served(topic)
    assert {key: each.value for key, each in client.describe_configs(name, list(configs)).items()} == configs

    assert client.produce(topic, batch(Record(b"a", b"1"), Record(b"b", b"2")), version=9).error_code == Error.NONE
    client.call("DeleteRecords", topics=[{"name": name, "partitions": [{"partition_index": 0, "offset": 1}]}])
    assert client.start_offset(topic) == 1
    assert 7 in client.advertised("OffsetFetch")
    assert 3 in client.advertised("TxnOffsetCommit")


def test_trap_47_what_connect_needs(client, name):
    client.create_topic(name, configs={"cleanup.policy": "compact"})
    assert client.describe_configs(name)["cleanup.policy"].value == "compact"
    [refused] = client.create_topics(new_topic(f"{name}-thrice", replication_factor=3))
    assert refused.error_code == Error.INVALID_REPLICATION_FACTOR


def test_trap_48_what_mirrormaker_needs(client, topic):
    def alter(operation, value, source):
        configs = [{"name": "segment.ms", "config_operation": operation, "value": value}]
        resource = {"resource_type": TOPIC_RESOURCE, "resource_name": topic.name, "configs": configs}
        assert client.call("IncrementalAlterConfigs", resources=[resource]).responses[0].error_code == Error.NONE
        wait_until(lambda: client.describe_configs(topic.name)["segment.ms"].config_source == source, "the change")

    alter(SET, "77000", DYNAMIC_TOPIC_CONFIG)
    alter(DELETE, None, DEFAULT_CONFIG)
    anything = {"resource_type_filter": 1, "pattern_type_filter": 1, "operation": 1, "permission_type": 1}
    for version in (1, 2, 3):
        assert client.call("DescribeAcls", version, **anything).error_code == Error.SECURITY_DISABLED
