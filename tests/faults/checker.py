"""Finds anomalies in a history and the replicas that it left. The names are Jepsen's, where Jepsen has one."""

import graphlib
import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from faults.history import History, Poll, Replica, Seek, Send, Stored
from faults.topics import GROUPS, RETENTION_SECONDS, expires, is_compacted, is_internal, kind_of

# Brokers judge a record's age by the wall clock, in milliseconds.
CLOCK_SLACK = 0.1


class Anomaly(NamedTuple):
    kind: str
    detail: str

    def __str__(self) -> str:
        return f"{self.kind}: {self.detail}"


class Sighting(NamedTuple):
    """A write at an offset. It is `visible` if the witness offers it to a committed reader."""

    write: str
    partition: str
    offset: int
    witness: str
    visible: bool


def _name(replica: Replica) -> str:
    return f"{replica.partition} on broker {replica.broker}"


def _expired(send: Send, now: float) -> bool:
    return expires(send.partition) and now - send.time > RETENTION_SECONDS - CLOCK_SLACK


def _sightings(history: History, replicas: Sequence[Replica]) -> Iterator[Sighting]:
    for write, offset in history.acks.items():
        if offset is not None:
            yield Sighting(write, history.sends[write].partition, offset, "its acknowledgement", False)
    for poll in history.polls:
        yield Sighting(poll.write, poll.partition, poll.offset, poll.client, poll.read_committed)
    for replica in replicas:
        witness = f"broker {replica.broker}"
        for record in replica.records:
            yield Sighting(record.write, replica.partition, record.offset, witness, not record.aborted)


def _latest(replica: Replica) -> dict[str | None, Stored]:
    return {record.key: record for record in replica.records if not record.aborted}


def unseen(history: History, readers: Sequence[str]) -> Iterator[Anomaly]:
    """Each of `readers` must have polled every promised write that neither retention nor compaction may take."""
    polled = {(poll.client, poll.write) for poll in history.polls}
    for send in history.sends.values():
        if history.promised(send) and not expires(send.partition) and not is_compacted(send.partition):
            for reader in readers:
                if (reader, send.write) not in polled:
                    yield Anomaly("unseen", f"{reader} never got {send.write} from {send.partition}")


class Checker:
    def __init__(self, history: History, replicas: Sequence[Replica]) -> None:
        self.history = history
        self.sends = history.sends
        self.all_replicas = replicas
        self.replicas = [replica for replica in replicas if not is_internal(replica.partition)]
        self.sightings = list(_sightings(history, self.replicas))
        self.offsets = {seen.write: seen.offset for seen in self.sightings}
        self.by_partition: dict[str, list[Send]] = defaultdict(list)
        for send in self.sends.values():
            self.by_partition[send.partition].append(send)
        # A commit without an answer may go either way, but one write that shows decides for all.
        shown = (self.sends[s.write].transaction for s in self.sightings if s.visible and s.write in self.sends)
        self.committed = history.committed | {name for name in shown if name in history.committing}

    def took_effect(self, send: Send) -> bool:
        if send.transaction:
            return send.transaction in self.committed
        return send.write in self.history.acks or send.write in self.offsets

    def may_have_effect(self, send: Send) -> bool:
        return send.transaction is None or send.transaction in self.history.committing

    def offsets_agree(self) -> Iterator[Anomaly]:
        by_write: dict[str, Sighting] = {}
        by_place: dict[tuple[str, int], Sighting] = {}
        for seen in self.sightings:
            place = f"{seen.partition}@{seen.offset}"
            if seen.write not in self.sends or self.sends[seen.write].partition != seen.partition:
                yield Anomaly("foreign-write", f"{seen.witness} has {seen.write} at {place}, where nobody sent it")
            if (first := by_write.setdefault(seen.write, seen)).offset != seen.offset:
                where = f"{place} for {seen.witness} and at {first.offset} for {first.witness}"
                yield Anomaly("duplicate", f"{seen.write} is at {where}")
            if (first := by_place.setdefault((seen.partition, seen.offset), seen)).write != seen.write:
                which = f"{seen.write} for {seen.witness} and {first.write} for {first.witness}"
                yield Anomaly("inconsistent-offsets", f"{place} is {which}")
        for failure in self.history.failures.values():
            if failure.offset != -1:
                yield Anomaly("inconsistent-offsets", f"{failure.write} got {failure.error} at offset {failure.offset}")

    def sends_keep_order(self) -> Iterator[Anomaly]:
        last: dict[tuple[str, str], str] = {}
        for send in self.sends.values():
            if send.session and send.write in self.offsets:
                before = last.get((send.session, send.partition))
                if before and self.offsets[before] > self.offsets[send.write]:
                    yield Anomaly("nonmonotonic-send", f"{send.write} overtook {before} in {send.partition}")
                last[send.session, send.partition] = send.write

    def failed_writes_stay_hidden(self) -> Iterator[Anomaly]:
        for seen in self.sightings:
            if (failure := self.history.failures.get(seen.write)) and failure.definite:
                yield Anomaly("G1a", f"{seen.witness} has {seen.write}, which was refused with {failure.error}")
            elif seen.visible and (send := self.sends.get(seen.write)) and not self.may_have_effect(send):
                where = f"{seen.partition}@{seen.offset}"
                yield Anomaly("G1a", f"{seen.witness} shows {seen.write} at {where}, of the aborted {send.transaction}")
        for poll in self.history.polls:
            transaction = self._writer_of(poll)
            if poll.read_committed and transaction and poll.time < self.history.committing.get(transaction, 0):
                yield Anomaly("dirty-read", f"{poll.client} got {poll.write} before {transaction} asked to commit")

    def _writer_of(self, poll: Poll) -> str | None:
        return self.sends[poll.write].transaction if poll.write in self.sends else None

    def no_circular_flow(self) -> Iterator[Anomaly]:
        """Only reads order transactions: their writes may interleave (G0)."""
        read_from: graphlib.TopologicalSorter[str] = graphlib.TopologicalSorter()
        for poll in self.history.polls:
            writer = self._writer_of(poll)
            if writer and poll.transaction and writer != poll.transaction:
                read_from.add(poll.transaction, writer)
        try:
            read_from.prepare()
        except graphlib.CycleError as cycle:
            yield Anomaly("G1c", f"each was read by the next: {', '.join(cycle.args[1])}")

    def nothing_is_lost(self) -> Iterator[Anomaly]:
        for replica in self.replicas:
            held = {record.write for record in replica.records if not record.aborted}
            latest = _latest(replica)
            for send in self.by_partition[replica.partition]:
                if send.write in held or not self.took_effect(send):
                    continue
                offset = self.offsets.get(send.write)
                if _expired(send, replica.time) and (offset is None or offset < replica.start):
                    continue
                missing = f"{_name(replica)} lacks {send.write} at offset {offset}"
                if not is_compacted(send.partition):
                    torn = send.transaction and not self.history.promised(send)
                    yield Anomaly("torn-transaction" if torn else "lost-write", missing)
                elif (kept := latest.get(send.key)) is None:
                    if not self._may_be_deleted(send):
                        yield Anomaly("lost-write", f"{missing}, and its key")
                elif offset is not None and kept.offset < offset:
                    yield Anomaly("resurrected" if send.tombstone else "lost-write", f"{missing}, but has {kept.write}")

    def _may_be_deleted(self, send: Send) -> bool:
        """A tombstone can come and go unseen, if its writer died."""
        offset = self.offsets.get(send.write, 0)
        return any(
            other.key == send.key and self.may_have_effect(other) and self.offsets.get(other.write, offset) >= offset
            for other in self.by_partition[send.partition]
            if other.tombstone
        )

    def replicas_agree(self) -> Iterator[Anomaly]:
        first_of: dict[str, Replica] = {}
        for replica in self.all_replicas:
            if replica.stable != replica.end:
                yield Anomaly("stuck-stable-offset", f"{_name(replica)} is stable to {replica.stable} of {replica.end}")
            first = first_of.setdefault(replica.partition, replica)
            start = max(first.start, replica.start) if expires(replica.partition) else 0
            if first.end != replica.end:
                yield Anomaly("replicas-differ", f"{_name(first)} ends at {first.end}, {_name(replica)} {replica.end}")
            elif odd := self._contents(first, start) ^ self._contents(replica, start):
                yield Anomaly("replicas-differ", f"of {_name(first)} and {_name(replica)}, one has {min(odd)}")
        for partition in self.by_partition.keys() - first_of.keys():
            yield Anomaly("lost-write", f"no replica of {partition} was read")

    @staticmethod
    def _contents(replica: Replica, start: int) -> set[Stored]:
        """Replicas compact each at their own pace, so only the tables that they add up to are alike."""
        if is_compacted(replica.partition):
            return {record for record in _latest(replica).values() if not record.tombstone}
        return {record for record in replica.records if record.offset >= start}

    def polls_are_contiguous(self) -> Iterator[Anomaly]:
        """A record that is still there at the end was there to be polled."""
        stored = {(replica.partition, r.offset): r for replica in self.replicas for r in replica.records}
        ends = {replica.partition: replica.end for replica in self.replicas}
        previous: dict[tuple[str, str], Seek | Poll] = {}
        for read in self.history.reads:
            before = previous.get((read.client, read.partition))
            previous[read.client, read.partition] = read
            if isinstance(read, Seek) or before is None or before.offset is None:
                continue
            due = before.offset + isinstance(before, Poll)
            within = isinstance(before, Poll) and read.transaction and read.transaction == before.transaction
            prefix = "int-" if within else ""
            step = f"{read.client} got {read.partition}@{read.offset} when {due} was due"
            # A position that retention has passed is reset, perhaps by a leader that has kept more.
            if read.offset < due and not (isinstance(before, Poll) and self._expired_by(before.write, read)):
                yield Anomaly(f"{prefix}nonmonotonic-poll", step)
            for offset in range(due, min(read.offset, ends.get(read.partition, 0))):
                record = stored.get((read.partition, offset))
                if record and not (record.aborted and read.read_committed) and not self._expired_by(record.write, read):
                    yield Anomaly(f"{prefix}poll-skip", f"{step}, and so missed {record.write}")
                    break

    def _expired_by(self, write: str, poll: Poll) -> bool:
        return write in self.sends and _expired(self.sends[write], poll.time)

    def processed_once(self, positions: Mapping[tuple[str, str], int]) -> Iterator[Anomaly]:
        """Every input below its group's committed offset has one committed copy, and no input has two."""
        copies: dict[tuple[str, str], list[str]] = defaultdict(list)
        for send in self.sends.values():
            if send.source and self.took_effect(send):
                copies[kind_of(send.partition), send.source].append(send.write)
        for (group, source), writes in copies.items():
            if len(writes) > 1:
                yield Anomaly("duplicate", f"the group {group} processed {source} into {' and '.join(writes)}")
        for group, send in itertools.product(GROUPS, self.sends.values()):
            position = positions.get((group, send.partition), 0)
            if self.offsets.get(send.write, position) < position and (group, send.write) not in copies:
                yield Anomaly("lost-write", f"the group {group} passed {send.write} without a committed copy")


def check(
    history: History, replicas: Sequence[Replica], readers: Sequence[str], positions: Mapping[tuple[str, str], int]
) -> list[Anomaly]:
    """`positions` has the committed offset for each group and input partition."""
    checker = Checker(history, replicas)
    found = itertools.chain(
        checker.offsets_agree(),
        checker.sends_keep_order(),
        checker.failed_writes_stay_hidden(),
        checker.no_circular_flow(),
        checker.nothing_is_lost(),
        checker.replicas_agree(),
        checker.polls_are_contiguous(),
        checker.processed_once(positions),
        unseen(history, readers),
    )
    return list(dict.fromkeys(found))
