"""The requests that most tests need, one partition at a time. Nothing is retried, except by `wait_*`."""

import uuid
from typing import NamedTuple

from harness import ADMIN_LISTENER, wait_until
from support.batches import decode_batches
from support.wire import Connection, Error

LATEST, EARLIEST, MAX_TIMESTAMP, EARLIEST_LOCAL, LATEST_TIERED = -1, -2, -3, -4, -5
TOPIC_RESOURCE, BROKER_RESOURCE = 2, 4
MIB = 1 << 20


class Topic(NamedTuple):
    name: str
    id: uuid.UUID | None = None


def new_topic(name, partitions=1, configs=None, **fields):
    configs = [{"name": key, "value": str(value)} for key, value in (configs or {}).items()]
    return {
        "name": name,
        "num_partitions": partitions,
        "replication_factor": 1,
        "assignments": [],
        "configs": configs,
    } | fields


def produce_request(topic, batches, acks=-1):
    """`batches` maps partitions to their bytes."""
    data = [{"index": index, "records": records} for index, records in batches.items()]
    topic_data = [{"name": topic.name, "topic_id": topic.id, "partition_data": data}]
    return {"transactional_id": None, "acks": acks, "timeout_ms": 30_000, "topic_data": topic_data}


def fetch_request(topic, offsets, partition_max_bytes=MIB, leader_epoch=-1, **fields):
    """`offsets` maps partitions to where they are read from."""
    common = {"partition_max_bytes": partition_max_bytes, "current_leader_epoch": leader_epoch}
    partitions = [{"partition": index, "fetch_offset": offset} | common for index, offset in offsets.items()]
    return {
        "max_wait_ms": 0,
        "min_bytes": 1,
        "max_bytes": 50 * MIB,
        "topics": [{"topic": topic.name, "topic_id": topic.id, "partitions": partitions}] if offsets else [],
        "forgotten_topics_data": [],
    } | fields


def fetched(response):
    """The partitions of a one-topic Fetch response, by index."""
    assert response.error_code == Error.NONE
    partitions = [partition for topic in response.responses for partition in topic.partitions]
    by_index = {partition.partition_index: partition for partition in partitions}
    assert len(by_index) == len(partitions)
    return by_index


class Client(Connection):
    @classmethod
    def admin(cls, broker):
        """A connection that may do everything, whether or not the broker has an authorizer."""
        login = broker.admin_door[1]
        return cls(broker, listener=login and ADMIN_LISTENER, login=login)

    def create_topics(self, *topics, version=None, **fields):
        return self.call("CreateTopics", version, topics=topics, timeout_ms=30_000, **fields).topics

    def create_topic(self, name, partitions=1, configs=None):
        [created] = self.create_topics(new_topic(name, partitions, configs))
        assert created.error_code == Error.NONE, created.error_message
        topic = Topic(name, created.topic_id)
        self.wait_until_served(topic, partitions)
        return topic

    def wait_until_served(self, topic, partitions=1):
        wait_until(
            lambda: all(self.list_offset(topic, LATEST, index).error_code == 0 for index in range(partitions)),
            f"a leader for {topic.name}",
        )

    def delete_topic(self, name):
        [deleted] = self.call("DeleteTopics", 5, topic_names=[name], timeout_ms=30_000).responses
        assert deleted.error_code == Error.NONE
        wait_until(lambda: name not in self.topic_names(), f"{name} to go")

    def topic_names(self):
        return {topic.name for topic in self.call("Metadata", topics=None).topics}

    def describe_topic(self, name, version=None, create=False):
        [topic] = self.call("Metadata", version, topics=[{"name": name}], allow_auto_topic_creation=create).topics
        return topic

    def describe_configs(self, name, keys=None, resource_type=TOPIC_RESOURCE, version=None, **fields):
        resource = {"resource_type": resource_type, "resource_name": name, "configuration_keys": keys}
        [result] = self.call("DescribeConfigs", version, resources=[resource], **fields).results
        assert result.error_code == Error.NONE
        return {config.name: config for config in result.configs}

    def produce(self, topic, records, partition=0, acks=-1, version=None):
        [answer] = self.call("Produce", version, **produce_request(topic, {partition: records}, acks)).responses
        [result] = answer.partition_responses
        assert result.index == partition
        return result

    def append(self, topic, records, partition=0):
        """Produces a batch that must be accepted, and returns its offset."""
        result = self.produce(topic, records, partition)
        assert result.error_code == Error.NONE, result.error_message
        return result.base_offset

    def new_producer(self):
        """Returns an idempotent producer's id and epoch."""

        def granted():
            answer = self.call("InitProducerId", 4, transactional_id=None, transaction_timeout_ms=60_000)
            return answer.error_code == Error.NONE and (answer.producer_id, answer.producer_epoch)

        return wait_until(granted, "a producer id")

    def fetch(self, topic, offset, partition=0, version=None, **fields):
        return fetched(self.call("Fetch", version, **fetch_request(topic, {partition: offset}, **fields)))[partition]

    def read_batches(self, topic, partition=0, offset=0):
        batches = []
        while True:
            result = self.fetch(topic, offset, partition)
            assert result.error_code == Error.NONE
            if offset == result.high_watermark:
                return batches
            more = decode_batches(result.records)
            assert more[0].base_offset == offset
            batches += more
            offset = more[-1].base_offset + len(more[-1].records)

    def read_values(self, topic, partition=0, offset=0):
        return [record.value for stored in self.read_batches(topic, partition, offset) for record in stored.records]

    def list_offset(self, topic, timestamp, partition=0, version=None, leader_epoch=-1, **fields):
        asked = {"partition_index": partition, "timestamp": timestamp, "current_leader_epoch": leader_epoch}
        topics = [{"name": topic.name, "partitions": [asked]}]
        answer = self.call("ListOffsets", version, replica_id=-1, topics=topics, timeout_ms=30_000, **fields)
        return answer.topics[0].partitions[0]

    def start_offset(self, topic, partition=0):
        return self.list_offset(topic, EARLIEST, partition).offset

    def end_offset(self, topic, partition=0):
        return self.list_offset(topic, LATEST, partition).offset

    def epoch_end(self, topic, epoch, version=None, current_epoch=-1):
        asked = {"partition": 0, "leader_epoch": epoch, "current_leader_epoch": current_epoch}
        topics = [{"topic": topic.name, "partitions": [asked]}]
        return self.call("OffsetForLeaderEpoch", version, replica_id=-1, topics=topics).topics[0].partitions[0]

    def wait_for_coordinator(self, group):
        wait_until(
            lambda: (
                self.call("FindCoordinator", 0, key=group).error_code == Error.NONE
                and self.describe_group(group).error_code == Error.NONE
            ),
            f"the coordinator of {group}",
        )

    def describe_group(self, group, version=5):
        [described] = self.call("DescribeGroups", version, groups=[group]).groups
        return described

    def commit(self, group, topic, offset, partition=0, version=None, member_id="", generation=-1, **fields):
        """Returns the error code."""
        committed = {"partition_index": partition, "committed_offset": offset, "committed_metadata": ""} | fields
        answer = self.call(
            "OffsetCommit",
            version,
            group_id=group,
            member_id=member_id,
            generation_id_or_member_epoch=generation,
            topics=[{"name": topic.name, "topic_id": topic.id, "partitions": [committed]}],
        )
        return answer.topics[0].partitions[0].error_code

    def committed(self, group, topic, partition=0, version=None):
        topics = [{"name": topic.name, "partition_indexes": [partition]}]
        if (version or self.newest("OffsetFetch")) < 8:
            answer = self.call("OffsetFetch", version, group_id=group, topics=topics)
        else:
            topics[0]["topic_id"] = topic.id
            [answer] = self.call("OffsetFetch", version, groups=[{"group_id": group, "topics": topics}]).groups
        assert answer.error_code == Error.NONE
        return answer.topics[0].partitions[0]
