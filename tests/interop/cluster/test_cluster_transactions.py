"""Transactions across three brokers."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import run_tool, wait_until
from support.batches import batch
from support.client import produce_request
from support.cluster_client import ClusterClient
from support.transactions import (
    PROTOCOLS,
    TRANSACTIONAL_FLAG,
    Transactor,
    read_committed,
    settled,
    stable_offset,
    write_marker,
)
from support.wire import Error


class Router:
    """Stands in for the connection of one Transactor, and takes each request to the broker that should get it."""

    def __init__(self, clients, transactional_id):
        self.clients = clients
        self.id = transactional_id

    def coordinator(self):
        def found():
            with self.clients.at() as client:
                node = client.call("FindCoordinator", 1, key=self.id, key_type=1).node_id
            return node in self.clients.cluster.serving and node

        return wait_until(found, f"the coordinator of {self.id}")

    def wait_for_coordinator(self, group):
        self.clients.coordinator(group)

    def call(self, api, version=None, **fields):
        if api == "Produce":
            [topic] = fields["topic_data"]
            node = self.clients.cluster.leader(topic["name"], topic["partition_data"][0]["index"])
        else:
            node = self.clients.coordinator(fields["group_id"]) if api == "TxnOffsetCommit" else self.coordinator()
        with self.clients.at(node) as client:
            return client.call(api, version, **fields)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_rule_25_a_transaction_over_all_brokers_outlives_its_coordinator(protocol, cluster, clients):
    name = f"spread-{protocol}"
    topic = clients.create_topic(name, [1, 2, 3], [2, 3, 1], [3, 1, 2])
    router = Router(clients, name)
    producer = Transactor(router, name, protocol).started()

    def write_everywhere(value, offset):
        for partition in range(3):
            with clients.at_leader(topic, partition):
                producer.write(topic, value, partition=partition)
        producer.write_offset(name, topic, offset)

    write_everywhere(b"undone", 9)
    undone = producer.producer
    producer.finish(False)
    refusal = Error.INVALID_PRODUCER_EPOCH if producer.bumps else Error.INVALID_TXN_STATE
    assert [producer.produce(topic, b"late", index, as_of=undone, sequence=1) for index in range(3)] == [refusal] * 3
    assert clients.committed(name, topic) == -1

    write_everywhere(b"kept", 5)
    cluster.kill(router.coordinator())
    producer.finish(True)
    assert clients.committed(name, topic) == 5
    for partition in range(3):
        with clients.at_leader(topic, partition) as leader:
            assert read_committed(leader, topic, partition) == [b"kept"]


def test_java_client_copies_exactly_once_while_each_broker_is_killed(cluster, clients):
    source, copy = (clients.create_topic(name, partitions=3) for name in ("to-copy", "copied"))
    values = []

    def feed():
        more = [b"%d" % (len(values) + number) for number in range(14)]
        values.extend(more)
        for partition in range(3):
            clients.append(source, *more, partition=partition)

    def copied(partition):
        with clients.at_leader(copy, partition) as leader:
            return stable_offset(leader, copy, partition) > 0 and read_committed(leader, copy, partition)

    with ThreadPoolExecutor(1) as pool:
        copying = pool.submit(
            run_tool, "JavaTransactions", cluster.bootstrap, source.name, copy.name, "168", timeout=240
        )
        feed()
        for node in cluster.brokers:
            before = len(values)
            feed()
            wait_until(lambda least=before: copying.done() or len(copied(0) or ()) > least, "the copy", timeout=120)
            cluster.kill(node)
            cluster.heal()
        copying.result()
    for partition in range(3):
        wait_until(lambda index=partition: len(copied(index) or ()) >= len(values), "the last markers")
        assert copied(partition) == values


@pytest.mark.millrace_only
def test_nothing_of_transactions_is_written_until_every_broker_knows_them(new_cluster):
    cluster = new_cluster()
    cluster.brokers[3].prefix = ["env", "MILLRACE_TEST_LEVELS=1-1"]
    cluster.start(3)  # First, or the others would raise the level before they knew of it.
    cluster.start()
    clients = ClusterClient(cluster)
    topic = clients.create_topic("orders", [1, 3])

    def features(client):
        answer = client.call("ApiVersions", 4, client_software_name="a", client_software_version="1")
        return [each.name for each in answer.finalized_features or ()]

    with clients.at_leader(topic) as client:
        assert features(client) == []
        assert client.call("FindCoordinator", 1, key="id", key_type=1).error_code == Error.COORDINATOR_NOT_AVAILABLE
        records = batch(b"v", producer=(1, 0), sequence=0, attributes=TRANSACTIONAL_FLAG)
        written = client.call("Produce", **produce_request(topic, {0: records}) | {"transactional_id": "id"})
        assert written.responses[0].partition_responses[0].error_code == Error.NOT_ENOUGH_REPLICAS
        assert write_marker(client, topic, (1, 0), False, 0) == Error.UNSUPPORTED_FOR_MESSAGE_FORMAT
        assert client.end_offset(topic) == 0
        assert "__transaction_state" not in client.topic_names()

        cluster.stop(3)
        cluster.brokers[3].prefix = []
        cluster.start(3)
        wait_until(lambda: "transaction.version" in features(client), "the feature")
        assert settled(lambda: client.call("FindCoordinator", 1, key="id", key_type=1)).error_code == Error.NONE
