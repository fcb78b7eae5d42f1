"""Sends each request to the broker that should get it, on a new connection. Only waiting for that broker is retried."""

from contextlib import contextmanager

from harness import wait_until
from support.batches import batch
from support.client import LATEST, Client, Topic, new_topic
from support.wire import Error


class ClusterClient:
    def __init__(self, cluster):
        self.cluster = cluster

    def at(self, node=None):
        return Client.admin(self.cluster.brokers[node or self.cluster.serving[0]])

    @contextmanager
    def at_leader(self, topic, partition=0):
        """Waits until a leader serves the partition and knows its high watermark."""

        def serving_leader():
            with self.at(node := self.cluster.leader(topic.name, partition)) as client:
                return client.list_offset(topic, LATEST, partition).error_code == Error.NONE and node

        with self.at(wait_until(serving_leader, f"a leader to serve {topic.name}-{partition}")) as client:
            yield client

    def create_topic(self, name, *replicas, partitions=1, configs=None):
        """Each of `replicas` lists the brokers of one partition. Without them the cluster places three of each."""
        placement = {"replication_factor": 3}
        if replicas:
            assignments = [{"partition_index": i, "broker_ids": list(nodes)} for i, nodes in enumerate(replicas)]
            placement = {"num_partitions": -1, "replication_factor": -1, "assignments": assignments}
        with self.at() as client:
            [created] = client.create_topics(new_topic(name, partitions, configs, **placement))
        assert created.error_code == Error.NONE, created.error_message
        self.cluster.wait_until_in_sync(name)
        return Topic(name, created.topic_id)

    def append(self, topic, *values, partition=0):
        """Writes one batch with acks=-1, and returns its offset."""
        with self.at_leader(topic, partition) as leader:
            return leader.append(topic, batch(*values), partition)

    def values(self, topic, partition=0):
        with self.at_leader(topic, partition) as leader:
            return leader.read_values(topic, partition)

    def wait_for_values(self, topic, values):
        """For after a change of leader, when the high watermark may take a moment to cover what is in the log."""
        wait_until(lambda: len(self.values(topic)) >= len(values), f"{len(values)} records in {topic.name}")
        assert self.values(topic) == values

    def coordinator(self, group):
        """Waits until a serving broker has loaded the group's offsets."""

        def loaded():
            with self.at() as client:
                found = client.call("FindCoordinator", 0, key=group)
            if found.error_code != Error.NONE or found.node_id not in self.cluster.serving:
                return None
            with self.at(found.node_id) as client:
                return client.describe_group(group).error_code == Error.NONE and found.node_id

        return wait_until(loaded, f"the coordinator of {group}", interval=0.05)

    def commit(self, group, topic, offset, partition=0):
        with self.at(self.coordinator(group)) as client:
            assert client.commit(group, topic, offset, partition) == Error.NONE

    def committed(self, group, topic, partition=0):
        with self.at(self.coordinator(group)) as client:
            return client.committed(group, topic, partition).committed_offset

    def reassign(self, topic, replicas):
        """Moves the first partition, or with None cancels its move. Returns the error code."""
        moves = [{"name": topic.name, "partitions": [{"partition_index": 0, "replicas": replicas}]}]
        with self.at() as client:
            answer = client.call("AlterPartitionReassignments", topics=moves, timeout_ms=30_000)
        return answer.error_code or answer.responses[0].partitions[0].error_code

    def min_isr(self, topic_name):
        with self.at() as client:
            return int(client.describe_configs(topic_name)["min.insync.replicas"].value)

    def details(self, topic, node=None):
        """The first partition as DescribeTopicPartitions shows it."""
        with self.at(node) as client:
            answer = client.call("DescribeTopicPartitions", topics=[{"name": topic.name}], cursor=None)
        return answer.topics[0].partitions[0]
