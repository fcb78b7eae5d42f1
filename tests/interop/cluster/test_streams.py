"""Kafka Streams with exactly_once_v2, while brokers and its own instances are killed."""

import itertools
from collections import Counter
from contextlib import ExitStack, closing

import confluent_kafka
import pytest
from kafka.record import MemoryRecords

from harness import wait_until
from support.client import Topic
from support.cluster_client import ClusterClient
from support.frameworks import LIBRDKAFKA, Reader, StreamsInstance

pytestmark = pytest.mark.timeout(600)

PARTITIONS = 3
WORDS = [f"word-{number}" for number in range(20)]
STORES = ("total", "window")
MOST_AHEAD = 30  # How far the input may lead the counts, so that a slow machine catches up.

BROKER_SETTINGS = {"default.replication.factor": 3, "min.insync.replicas": 2, "log.cleaner.backoff.ms": 200}
STREAMS_SETTINGS = {
    "application.id": "counter",
    "processing.guarantee": "exactly_once_v2",
    "statestore.cache.max.bytes": 0,  # So that every count is written, and can be checked.
    "commit.interval.ms": 500,  # So that a transaction is open nearly all the time.
    "consumer.session.timeout.ms": 6000,
    "consumer.heartbeat.interval.ms": 500,
    # So that stores are restored from compacted changelogs, and the repartition topic is trimmed, within the test.
    "topic.segment.ms": 1000,
    "topic.min.cleanable.dirty.ratio": 0.01,
    "repartition.purge.interval.ms": 1000,
}


class Counting:
    """Feeds the application whenever it waits, and checks every count that is committed.

    Each word keeps to one input partition, with a header that says which occurrence it is. Streams copies that header
    to the counts, so a record that is lost or counted twice shows at once.
    """

    def __init__(self, bootstrap, stack):
        self.instances = []
        self.sent = 0
        self.counts = Counter()
        self._written = Counter()
        self._producer = confluent_kafka.Producer(
            LIBRDKAFKA | {"bootstrap.servers": bootstrap, "enable.idempotence": True}
        )
        self._committed, self._uncommitted = (
            stack.enter_context(closing(Reader(bootstrap, "counter-counts", PARTITIONS, isolation)))
            for isolation in ("read_committed", "read_uncommitted")
        )

    def _feed(self):
        self.sent += 1
        for index, word in enumerate(WORDS):
            headers = {"occurrence": str(self.sent)}
            self._producer.produce("counter-words", word, partition=index % PARTITIONS, headers=headers)

    def _check(self):
        for instance in self.instances:
            instance.assert_running()
        for message in self._committed.news():
            key = message.key().decode()
            self.counts[key] += 1
            occurrence = dict(message.headers())["occurrence"]
            assert int(message.value()) == int(occurrence) == self.counts[key], key
        self._written.update((message.key(), message.value()) for message in self._uncommitted.news())

    def wait_for(self, holds, what, feeding=True):
        def step():
            if feeding and self.has_counted(self.sent - MOST_AHEAD):
                self._feed()
            self._check()
            return holds()

        wait_until(step, what, timeout=120, interval=0.1)

    def has_counted(self, occurrences):
        return all(self.counts[f"{store}:{word}"] >= occurrences for store in STORES for word in WORDS)

    def wait_for_progress(self, what):
        """Returns once every word that was sent after this call has been counted."""
        due = self.sent + 1
        self.wait_for(lambda: self.has_counted(due), f"new counts {what}")

    def wait_for_open_transaction(self):
        """Progress shows at a commit, so a kill straight after it would find no count to abort."""
        self.wait_for(lambda: len(self._written) > self.counts.total(), "counts that are not yet committed")

    @property
    def rewritten(self):
        """How many counts are in the log more than once, as they are when a transaction was aborted."""
        return sum(times > 1 for times in self._written.values())


def assert_internal_topics_are_kept_small(clients, counting):
    changelog, repartition = Topic("counter-totals-changelog"), Topic("counter-by-word-repartition")

    def compacted():
        with clients.at_leader(changelog) as leader:
            batches = MemoryRecords(bytes(leader.fetch(changelog, 0, version=12).records))
        return next((record.offset for batch in batches for record in batch), 0) > 0

    def trimmed():
        with clients.at_leader(repartition) as leader:
            return leader.start_offset(repartition) > 0

    counting.wait_for(compacted, "the changelog to be compacted")
    counting.wait_for(trimmed, "the repartition topic to be trimmed")
    with clients.at() as client:
        assert client.describe_configs("counter-windows-changelog")["cleanup.policy"].value == "compact,delete"
        assert client.describe_configs(repartition.name)["retention.ms"].value == "-1"


def test_counts_are_exact_while_brokers_and_instances_are_killed(new_cluster, tmp_path):
    cluster = new_cluster(BROKER_SETTINGS).start()
    clients = ClusterClient(cluster)
    for topic in ("counter-words", "counter-counts"):
        clients.create_topic(topic, partitions=PARTITIONS)
    settings = STREAMS_SETTINGS | {"bootstrap.servers": cluster.bootstrap}

    with ExitStack() as stack:
        counting = Counting(cluster.bootstrap, stack)
        first, second = (StreamsInstance(tmp_path / f"instance-{number}", settings) for number in (1, 2))
        for instance in (first, second):
            stack.callback(instance.kill)
            counting.instances.append(instance.start(wait=False))
        counting.wait_for(lambda: all(each.ready_text in each.log_text() for each in (first, second)), "the start")
        counting.wait_for_progress("at the start")

        for node in cluster.brokers:
            cluster.kill(node)
            counting.wait_for_progress(f"without broker {node}")
            cluster.heal()
        assert_internal_topics_are_kept_small(clients, counting)

        # An instance and a broker die together. The instance returns, and fences what it left open.
        counting.wait_for_open_transaction()
        first.kill()
        cluster.kill(cluster.controller())
        first.start(wait=False)
        cluster.heal()
        counting.wait_for_progress("after an instance returned")

        # This one stays away, so only a timeout can end its transaction.
        counting.wait_for_open_transaction()
        second.kill()
        counting.instances.remove(second)
        counting.wait_for_progress("from one instance")

        # A kill can fall between two transactions, which proves little.
        for attempt in itertools.count():
            if counting.rewritten:
                break
            assert attempt < 5, "no kill has interrupted a transaction"
            counting.wait_for_open_transaction()
            first.kill()
            first.start(wait=False)
            counting.wait_for_progress("after another kill")

        counting.wait_for(lambda: counting.has_counted(counting.sent), "the last counts", feeding=False)
        assert counting.counts == {f"{store}:{word}": counting.sent for store in STORES for word in WORDS}
