"""Runs rounds of faults. Each ends with the cluster healed, checked and emptied, so a run of any length stays small."""

import itertools
import json
import logging
import math
import shutil
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from faults.checker import Anomaly, check, unseen
from faults.cluster import PATIENCE, AnomalyError, Cluster
from faults.health import Usage, growth, is_sanitized, usage_of
from faults.history import History, Replica
from faults.plan import BROKERS, ON_LINKS, PROCESSORS, READERS, SERVERS, WRITERS, Fault
from faults.topics import GROUPS, KINDS, is_internal, label, partitions_of, topic_of
from harness import millrace_binary
from harness.cluster_view import View

# The kinds of topic in each of whose partitions a client must succeed.
WRITTEN = {"writer": ("input", "recent", "table"), "trader": ("ledger",), "prober": ("input", "ledger")}

RACK_READER, RACK_READER_SECONDS = "committed-reader", 40

log = logging.getLogger(__name__)


class NotYetError(OSError):
    """Has Cluster.attempt try again."""


def _require_none(lacking: Iterable[object]) -> None:
    if problems := sorted(map(str, lacking)):
        raise NotYetError("; ".join(problems[:8]))


def whole_view(cluster: Cluster) -> View:
    """The view that all brokers share, in which every partition has three replicas in sync."""
    view, *others = (door.view() for door in cluster.doors.values())
    _require_none(f"broker {number} is not listed" for number in cluster.doors.keys() - view.brokers)
    _require_none(
        f"{label(topic, index)} is {partition}"
        for topic, partitions in view.topics.items()
        for index, partition in enumerate(partitions)
        if not partition.in_sync or len(partition.replicas) != 3
    )
    _require_none("the brokers' metadata differs" for other in others if other != view)
    return view


class Timeline:
    """A step that is late delays those after it, so their order is always the plan's. Only a stop may run over."""

    def __init__(self, cluster: Cluster, faults: Sequence[Fault]) -> None:
        self._cluster, self._faults = cluster, faults
        self._overdue: dict[int, float] = {}

    def play(self) -> None:
        steps = sorted((at, index) for index, fault in enumerate(self._faults) for at in (fault.start, fault.end))
        for (before, _), (at, index) in itertools.pairwise([(0.0, 0), *steps]):
            fault, due = self._faults[index], time.monotonic() + at - before
            while time.monotonic() < due:
                self._pass_time(due)
            if at == fault.start:
                self._wait_for_stops(() if fault.action in ON_LINKS else fault.targets)
                log.info("%s", fault)
                self._cluster.strike(fault, f"cut{index}")
            else:
                self._overdue[index] = time.monotonic() + PATIENCE
                self._pass_time(until=0)
        self._wait_for_stops(SERVERS)

    def _wait_for_stops(self, names: Sequence[str]) -> None:
        while any(name in self._faults[index].targets for index in self._overdue for name in names):
            self._pass_time(until=math.inf)

    def _pass_time(self, until: float) -> None:
        self._cluster.sleep_until(min(until, time.monotonic() + 0.1))
        for index, deadline in list(self._overdue.items()):
            if self._cluster.heal(self._faults[index], f"cut{index}"):
                log.debug("healed: %s", self._faults[index])
                del self._overdue[index]
            elif time.monotonic() > deadline:
                raise AnomalyError([Anomaly("no-progress", f"waited {PATIENCE} s to end {self._faults[index]}")])


class Round:
    def __init__(self, cluster: Cluster, folder: Path, seed: int, number: int) -> None:
        self.cluster, self.seed, self.number = cluster, seed, number
        self.folder = folder / f"round-{number}"
        self.history = History()
        self.replicas: list[Replica] = []
        self._door = cluster.doors[1]

    def begin(self) -> None:
        self.folder.mkdir()
        self.cluster.attempt(lambda: self._door.create_topics(self.number), "the topics to be made")
        self.cluster.attempt(self._topics_are_served, "the topics to be served")
        self.cluster.attempt(self._place_groups, "the groups' first offsets")
        self.cluster.start_clients([*WRITERS, *PROCESSORS, *READERS, "mover"], self.folder, self.seed, self.number)
        self.cluster.attempt(lambda: self._progress_since(0), "the clients to begin")

    def _topics_are_served(self) -> None:
        _require_none({topic_of(kind, self.number) for kind in KINDS} - whole_view(self.cluster).topics.keys())

    def _place_groups(self) -> None:
        for group in GROUPS:
            for partition in partitions_of(self.number, "input"):
                self.cluster.doors[self._door.coordinator(group)].rewind(group, *partition)

    def _progress_since(self, moment: float) -> None:
        self.history.catch_up(self.folder)
        sends = [send for send in self.history.sends.values() if send.time > moment and self.history.promised(send)]
        due = {
            (name, label(*partition))
            for name in WRITERS
            for partition in partitions_of(self.number, *WRITTEN[name.split("-")[0]])
        }
        _require_none(f"{name} in {partition}" for name, partition in due - {(s.client, s.partition) for s in sends})
        _require_none([] if any(move.time > moment for move in self.history.moves) else ["a reassignment"])

    def _read(self, view: View, topics: Iterable[str]) -> list[Replica]:
        doors = self.cluster.doors
        return [
            doors[broker].read_replica(topic, index, doors[partition.leader])
            for topic in topics
            for index, partition in enumerate(view.topics[topic])
            for broker in partition.replicas
        ]

    def _upkeep_has_run(self) -> None:
        self.history.catch_up(self.folder)
        view, acks = whole_view(self.cluster), self.history.acks
        recent, table = (self._read(view, [topic_of(kind, self.number)]) for kind in ("recent", "table"))
        _require_none(f"retention in {replica.partition}" for replica in recent if replica.start == 0)
        for replica in table:
            written = {acks.get(s.write) for s in self.history.sends.values() if s.partition == replica.partition}
            if not written & ({*range(replica.stable)} - {record.offset for record in replica.records}):
                raise NotYetError(f"compaction of {replica.partition} on broker {replica.broker}")

    def _groups_are_done(self) -> dict[tuple[str, str], int]:
        view, positions = whole_view(self.cluster), {}
        for group in GROUPS:
            coordinator = self.cluster.doors[self._door.coordinator(group)]
            for topic, index in partitions_of(self.number, "input"):
                end = self.cluster.doors[view.topics[topic][index].leader].end_offset(topic, index)
                positions[group, label(topic, index)] = position = coordinator.committed(group, topic, index)
                if position != end or end <= 0:
                    raise NotYetError(f"the group {group} is at {position} of {end} in {label(topic, index)}")
        return positions

    def _await_readers(self) -> None:
        restart_at = time.monotonic() + RACK_READER_SECONDS

        def done() -> None:
            nonlocal restart_at
            self.history.catch_up(self.folder)
            # librdkafka can stick for good when it reads from followers that keep changing.
            if time.monotonic() > restart_at and any(unseen(self.history, [RACK_READER])):
                log.warning("restarting %s, which is still behind", RACK_READER)
                self.cluster.clients[RACK_READER].kill()
                self.cluster.start(RACK_READER)
                restart_at = math.inf
            _require_none(unseen(self.history, READERS))

        self.cluster.attempt(done, "the readers to catch up")

    def _replicas_are_at_rest(self) -> None:
        view = whole_view(self.cluster)
        self.replicas = self._read(view, view.topics)
        ends: dict[str, set[int]] = defaultdict(set)
        for replica in self.replicas:
            ends[replica.partition] |= {replica.stable, replica.end}
        _require_none(f"{partition} ends at {offsets}" for partition, offsets in ends.items() if len(offsets) > 1)

    def settle(self) -> None:
        """Requires progress of every kind, stops the clients, reads every replica and checks it all.

        A stall or a failed client does not end the checks: what they find is often its cause.
        """
        healed, cluster = time.monotonic(), self.cluster
        stalls: list[Anomaly] = []
        positions: dict[tuple[str, str], int] = {}
        try:
            cluster.attempt(lambda: self._progress_since(healed), "progress after healing")
            log.info("every writer made progress within %.1f s of healing", time.monotonic() - healed)
            cluster.stop_clients(["mover"])
            cluster.attempt(self._upkeep_has_run, "retention and compaction on a whole cluster")
            cluster.stop_clients(WRITERS)
            positions = cluster.attempt(self._groups_are_done, "the groups to process all input")
            cluster.stop_clients(PROCESSORS)
            self._await_readers()
        except AnomalyError as failure:
            stalls += failure.anomalies
        cluster.kill_clients()
        try:
            cluster.attempt(self._replicas_are_at_rest, "the replicas to come to rest")
        except AnomalyError as failure:
            stalls += failure.anomalies
        self.history.catch_up(self.folder)
        (self.folder / "replicas.json").write_text("".join(f"{json.dumps(replica)}\n" for replica in self.replicas))
        found = check(self.history, self.replicas, READERS, positions) if self.replicas else []
        if anomalies := list(dict.fromkeys(stalls + found)):
            raise AnomalyError(anomalies)

    def clear(self) -> None:
        def gone() -> None:
            _require_none(topic for topic in whole_view(self.cluster).topics if not is_internal(topic))
            for broker in self.cluster.brokers.values():
                _require_none(broker.data_dir.glob("*.removed"))

        self.cluster.attempt(lambda: self._door.delete_topics(self.number), "the topics to be deleted")
        self.cluster.attempt(gone, "the topics to go")
        for broker in self.cluster.brokers.values():
            for stray in broker.data_dir.glob("*.stray"):  # Left for the operator by a move that the broker missed.
                shutil.rmtree(stray)


class Campaign:
    def __init__(self, cluster: Cluster, folder: Path, seed: int) -> None:
        self.cluster, self.folder, self.seed = cluster, folder, seed
        self.faults: Counter[str] = Counter()
        self.totals: Counter[str] = Counter()
        self._sanitized = is_sanitized(millrace_binary())
        self._fresh = Usage(0, 0)
        self._samples: dict[str, tuple[int, list[Usage]]] = {}

    def begin(self) -> None:
        if self._sanitized:
            log.warning("Skipping the check of memory: this broker's sanitizer holds freed memory back.")
        for name in SERVERS:
            self.cluster.start(name)
        self.cluster.attempt(lambda: whole_view(self.cluster), "the cluster to start")
        self._fresh = max(map(self._usage, BROKERS))
        log.info("a fresh broker has %s", self._fresh)

    def play(self, number: int, faults: Sequence[Fault]) -> None:
        log.info("round %d: %d faults", number, len(faults))
        current = Round(self.cluster, self.folder, self.seed, number)
        current.begin()
        Timeline(self.cluster, faults).play()
        current.settle()
        current.clear()
        if anomalies := self.cluster.turn_logs() + self._growth():
            raise AnomalyError(anomalies)
        history = current.history
        transactions = {send.transaction for send in history.sends.values() if send.transaction}
        counts = {
            "acknowledged writes": len(history.acks),
            "refused writes": sum(failure.definite for failure in history.failures.values()),
            "committed transactions": len(history.committed),
            "aborted transactions": len(transactions - history.committing.keys()),
            "polled records": len(history.polls),
            "reassignments": len(history.moves),
            "replicas read": len(current.replicas),
        }
        log.info("round %d is clean: %s", number, ", ".join(f"{count:,} {what}" for what, count in counts.items()))
        self.faults.update(fault.kind for fault in faults)
        self.totals.update(counts)
        if number > 1:
            shutil.rmtree(self.folder / f"round-{number - 1}")

    def _usage(self, name: str) -> Usage:
        usage = usage_of(self.cluster.brokers[name].pid)
        return usage._replace(memory=0) if self._sanitized else usage

    def _growth(self) -> list[Anomaly]:
        """A connection whose other end vanished during a cut stays until it is idle, so an excess gets time to go."""
        for name, broker in self.cluster.brokers.items():
            pid, samples = self._samples.get(name, (0, []))
            self._samples[name] = broker.pid, [*(samples if pid == broker.pid else []), self._fresh]
        found: list[Anomaly] = []

        def measure() -> None:
            found.clear()
            for name, (_, samples) in self._samples.items():
                samples[-1] = self._usage(name)
                found.extend(growth(name, self._fresh, samples))
            _require_none(found)

        with suppress(AnomalyError):
            self.cluster.attempt(measure, "the brokers to shrink")
        self.cluster.watch()
        for name, (_, samples) in self._samples.items():
            log.info("%s has %s, at the end of its round %d", name, samples[-1], len(samples))
        return found
