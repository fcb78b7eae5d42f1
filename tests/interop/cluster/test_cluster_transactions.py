"""Transactions across three brokers."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import run_tool, wait_until
from support.batches import batch
from support.client import produce_request
from support.cluster_client import ClusterClient
from support.transactions import TRANSACTIONAL_FLAG, read_committed, settled, stable_offset, write_marker
from support.wire import Error


def test_java_client_copies_exactly_once_while_each_broker_is_killed(cluster, clients):
    source, copy = (clients.create_topic(name, partitions=3) for name in ("to-copy", "copied"))
    values = []

    def feed():
        more = [b"%d" % (len(values) + number) for number in range(40)]
        values.extend(more)
        for partition in range(3):
            clients.append(source, *more, partition=partition)

    def copied(partition):
        with clients.at_leader(copy, partition) as leader:
            return stable_offset(leader, copy, partition) > 0 and read_committed(leader, copy, partition)

    with ThreadPoolExecutor(1) as pool:
        copying = pool.submit(
            run_tool, "JavaTransactions", cluster.bootstrap, source.name, copy.name, "480", timeout=240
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
        assert write_marker(client, topic, (1, 0), False, 0) != Error.NONE
        assert client.end_offset(topic) == 0
        assert "__transaction_state" not in client.topic_names()

        cluster.stop(3)
        cluster.brokers[3].prefix = []
        cluster.start(3)
        wait_until(lambda: "transaction.version" in features(client), "the feature")
        assert settled(lambda: client.call("FindCoordinator", 1, key="id", key_type=1)).error_code == Error.NONE
