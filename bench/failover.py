"""How long acks=-1 writes stop when a broker of three fails."""

import logging
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from kafka.protocol.admin import ElectLeadersRequest, ElectLeadersResponse

from bench import admin
from bench.cluster_contenders import running_then_discarded
from bench.failover_probe import Probe
from bench.results import Figures
from bench.workloads import FAULTS, FEW_PARTITIONS, MANY_PARTITIONS, Fault
from harness import Settings, wait_until
from harness.cluster import Cluster
from harness.cluster_kinds import KafkaCluster, MillraceCluster
from harness.cluster_view import call

TOPIC = "failover"
SHORT_SESSION: Settings = {"broker.session.timeout.ms": 3000, "broker.heartbeat.interval.ms": 500}

log = logging.getLogger(__name__)


def _restore(cluster: Cluster) -> None:
    """Afterwards every replica is in sync, and each broker again leads a third of the partitions."""

    def balanced() -> bool:
        if all(partition.leader == partition.replicas[0] for partition in cluster.view([TOPIC]).topics[TOPIC]):
            return True
        request = ElectLeadersRequest(election_type=0, topic_partitions=None, timeout_ms=30_000)
        call(cluster.brokers[cluster.serving[0]].port, request, ElectLeadersResponse, 1)
        return False

    cluster.heal()
    wait_until(balanced, "the preferred leaders", interval=0.1)


def _gap(cluster: Cluster, probe: Probe, fault: Fault) -> float:
    _restore(cluster)
    controller = cluster.controller()
    victim = controller if fault.victim == "controller" else min(set(cluster.brokers) - {controller})
    probe.sweep()
    struck = time.monotonic()
    (cluster.pause if fault.silent else cluster.kill)(victim)
    return probe.sweep() - struck


def _series(cluster: Cluster, faults: Sequence[Fault], rounds: int) -> Iterator[Figures]:
    [partitions] = {fault.partitions for fault in faults}
    with running_then_discarded(cluster):
        admin.create_topic(list(cluster.brokers.values()), TOPIC, partitions)
        probe = Probe(cluster, TOPIC, partitions)
        for number in range(1, rounds + 1):
            figures = {}
            for fault in faults:
                figures[fault.label] = gap = _gap(cluster, probe, fault)
                log.info("round %d on %s, %s: %.2f s", number, cluster.name, fault.label, gap)
                probe.read_back()
            yield figures


def _merged(*series: Iterator[Figures]) -> list[Figures]:
    """Runs each to its end in turn, so that only one cluster is up at a time."""
    rounds = zip(*map(list, series), strict=True)
    return [{name: gap for figures in parts for name, gap in figures.items()} for parts in rounds]


def millrace_rounds(scratch: Path, rounds: int) -> list[Figures]:
    def series(partitions: int) -> Iterator[Figures]:
        faults = [fault for fault in FAULTS if fault.partitions == partitions and fault.kafka != "short session"]
        return _series(MillraceCluster(scratch / f"millrace-{partitions}"), faults, rounds)

    # Millrace keeps its defaults, so one figure stands against both of Kafka's.
    same = {fault.label: fault.at_defaults.label for fault in FAULTS if fault.kafka == "short session"}
    measured = _merged(series(FEW_PARTITIONS), series(MANY_PARTITIONS))
    return [figures | {label: figures[source] for label, source in same.items()} for figures in measured]


def kafka_rounds(scratch: Path, rounds: int) -> list[Figures]:
    def series(kind: str, settings: Settings) -> Iterator[Figures]:
        return _series(KafkaCluster(scratch / "kafka", settings), [f for f in FAULTS if f.kafka == kind], rounds)

    return _merged(series("defaults", {}), series("short session", SHORT_SESSION))


FAILOVER_CONTENDERS = {"millrace": millrace_rounds, "kafka": kafka_rounds}
