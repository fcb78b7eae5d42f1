"""Millrace and Kafka as clusters of three. There is no floor for a replicated load."""

import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from bench import admin
from bench.contenders import JVM_FLAGS, LONG_LIVED_KAFKA, Contender, KafkaContender, MillraceContender, Stage
from bench.workloads import Load
from harness import Broker, Settings
from harness.cluster import Cluster
from harness.cluster_kinds import KafkaCluster, MillraceCluster

# Without it the quorum would hold an election each time that it thaws.
PATIENT_QUORUM: Settings = {"controller.quorum.fetch.timeout.ms": 3_600_000}


@contextmanager
def running_then_discarded(cluster: Cluster) -> Iterator[Cluster]:
    try:
        with cluster:
            yield cluster
    except Exception as failure:
        for node, broker in cluster.brokers.items():
            if broker.log_path.exists():
                failure.add_note(f"The end of the log of {broker.name} {node}:\n{broker.log_text()[-1500:]}")
        raise
    finally:
        # On a disk that discards freed blocks, each of thousands of partitions waits milliseconds for the device.
        with ThreadPoolExecutor(16) as pool:
            pool.map(shutil.rmtree, cluster.folder.glob("*/data/*/"))
        shutil.rmtree(cluster.folder, ignore_errors=True)


class MillraceClusterContender(MillraceContender):
    @contextmanager
    def stage(self, load: Load) -> Iterator[Stage]:
        with running_then_discarded(MillraceCluster(self.new_folder(), prefix=self._prefix)) as cluster:
            brokers = list(cluster.brokers.values())
            admin.create_topic(brokers, load.name, load.partitions)
            yield Stage(brokers, cluster.pids, self.protocol, load.name)


class KafkaClusterContender(KafkaContender):
    @contextmanager
    def _nodes_running(self) -> Iterator[list[Broker]]:
        settings = {**LONG_LIVED_KAFKA, **PATIENT_QUORUM}
        cluster = KafkaCluster(self.new_folder(), settings, prefix=self._prefix, jvm_flags=JVM_FLAGS)
        with running_then_discarded(cluster):
            yield list(cluster.brokers.values())


CLUSTER_CONTENDERS: dict[str, type[Contender]] = {"millrace": MillraceClusterContender, "kafka": KafkaClusterContender}
