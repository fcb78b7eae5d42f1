"""What one, two and three brokers carry when each may use the same share of a core."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from bench import admin, machine
from bench.cluster_contenders import running_then_discarded
from bench.contenders import JVM_FLAGS, LONG_LIVED_KAFKA, Contender, Stage
from bench.generator import PEAK, Generator, generating
from bench.results import Figures
from bench.sizes import Sizes
from bench.workloads import CORES_A_BROKER, LARGE
from harness.cluster import Cluster
from harness.cluster_kinds import KafkaCluster, MillraceCluster

KAFKA_WARM_UP_SECONDS = 45
# The kernel hands out a capped process's time in periods of 0.1 s, and a run must span many.
LENGTHENING = 2


@contextmanager
def _writing(cluster: Cluster, topic: str, carriers: int) -> Iterator[Generator]:
    """To a new topic whose partitions lie evenly on the first `carriers` brokers."""
    brokers = list(cluster.brokers.values())
    admin.create_unreplicated(brokers, topic, [1 + index % carriers for index in range(LARGE.partitions)])
    with generating(Stage(brokers, cluster.pids, "kafka", topic), LARGE) as generator:
        yield generator
    admin.delete_topic(brokers, topic)


def _warm_up(cluster: Cluster, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while (now := time.monotonic()) < deadline:
        with _writing(cluster, f"warm-up{now:.0f}", len(cluster.brokers)) as generator:
            for _ in range(3):
                generator.work(PEAK, 1)


def _capped_peak(cluster: Cluster, carriers: int, seconds: float) -> float:
    with _writing(cluster, f"on{carriers}", carriers) as generator:
        generator.work(PEAK, 0.2)
        machine.settle()
        with ExitStack() as caps:
            for broker in cluster.brokers.values():
                caps.enter_context(machine.capped(broker.pid, CORES_A_BROKER))
            done = generator.work(PEAK, seconds)
        generator.read_back()
    return LARGE.units(done["records"]) / done["seconds"]


def measure(contender: Contender, sizes: Sizes) -> Figures:
    folder, is_kafka = contender.new_folder(), contender.name == "kafka"
    cluster = KafkaCluster(folder, LONG_LIVED_KAFKA, jvm_flags=JVM_FLAGS) if is_kafka else MillraceCluster(folder)
    with running_then_discarded(cluster):
        if is_kafka:
            _warm_up(cluster, KAFKA_WARM_UP_SECONDS * sizes.scale)
        one, two, three = (_capped_peak(cluster, count, sizes.seconds * LENGTHENING) for count in cluster.brokers)
    return {"peak 1": one, "peak 2": two, "peak": three, "peak growth": three / one}
