"""Single requests to a chosen broker, for what no real client shows: exact errors, and each replica by itself."""

import time
from hashlib import sha256
from typing import Any, NamedTuple

from kafka.protocol import admin, consumer, metadata, producer
from kafka.record import MemoryRecords, MemoryRecordsBuilder

from faults.history import Replica, Stored
from faults.topics import KINDS, TOMBSTONE_SECONDS, is_compacted, is_internal, label, topic_of
from harness.cluster_view import View, call, view_from

MIB = 1 << 20
TOPIC_ALREADY_EXISTS, UNKNOWN_TOPIC = 36, 3
READ_COMMITTED, LATEST = 1, -1


class RefusedError(OSError):
    """An error code where the caller can only ask again, as after any other OSError."""


def _accepted(answer: Any, *also: int) -> Any:
    if answer.error_code not in (0, *also):
        raise RefusedError(f"error {answer.error_code} in {str(answer)[:300]}")
    return answer


def _built(cls: Any, fields: dict[str, Any]) -> Any:
    """Makes a message out of nested dicts and lists."""
    nested = {
        name: [_built(cls.fields[name].data_class, item) for item in value]
        for name, value in fields.items()
        if cls.fields[name].is_struct_array()
    }
    return cls(**fields | nested)


def _stored(partition: str, record: Any, aborted: bool) -> Stored:
    if is_internal(partition):
        write, key = sha256(record.key + (record.value or b"")).hexdigest()[:16], record.key.hex()
    else:
        write, key = dict(record.headers).get("write", b"?").decode(), record.key and record.key.decode()
    return Stored(record.offset, write, key, record.value is None, aborted)


def decode_fetch(partition: str, data: bytes, aborts: list[tuple[int, int]]) -> tuple[list[Stored], int]:
    """Marks records as a committed reader would, from (first offset, producer id). Also returns the next offset."""
    records, position = [], -1
    pending, aborting = sorted(aborts, reverse=True), set()
    for batch in MemoryRecords(data):
        if not batch.validate_crc():
            raise ValueError(f"the batch at {partition}@{batch.base_offset} was served with a wrong checksum")
        while pending and pending[-1][0] <= batch.last_offset:
            aborting.add(pending.pop()[1])
        for record in batch:
            if not batch.is_control_batch:
                records.append(_stored(partition, record, batch.is_transactional and batch.producer_id in aborting))
            elif record.abort:
                aborting.discard(batch.producer_id)
        position = batch.next_offset
    return records, position


class Door(NamedTuple):
    """Every method raises OSError if the broker cannot do it now."""

    broker: int
    host: str
    port: int
    timeout: float = 10

    def _call(self, module: Any, api: str, version: int, **fields: Any) -> Any:
        request, response = _built(getattr(module, f"{api}Request"), fields), getattr(module, f"{api}Response")
        return call(self.port, request, response, version, host=self.host, timeout=self.timeout)

    def view(self) -> View:
        return view_from(self.port, host=self.host, timeout=self.timeout)

    def create_topics(self, round_number: int) -> None:
        topics = [
            {
                "name": topic_of(name, round_number),
                "num_partitions": kind.partitions,
                "replication_factor": 3,
                "assignments": [],
                "configs": [{"name": key, "value": str(value)} for key, value in kind.settings.items()],
            }
            for name, kind in KINDS.items()
        ]
        for topic in self._call(admin, "CreateTopics", 5, topics=topics, timeout_ms=5000).topics:
            _accepted(topic, TOPIC_ALREADY_EXISTS)

    def delete_topics(self, round_number: int) -> None:
        names = [topic_of(name, round_number) for name in KINDS]
        for topic in self._call(admin, "DeleteTopics", 5, topic_names=names, timeout_ms=5000).responses:
            _accepted(topic, UNKNOWN_TOPIC)

    def reassign(self, topic: str, index: int, replicas: list[int]) -> None:
        moves = [{"name": topic, "partitions": [{"partition_index": index, "replicas": replicas}]}]
        answer = _accepted(self._call(admin, "AlterPartitionReassignments", 0, topics=moves, timeout_ms=1000))
        _accepted(answer.responses[0].partitions[0])

    def produce(self, topic: str, index: int, write: str) -> tuple[int, int]:
        """Sends one record with acks=-1. Returns the error code and the offset."""
        batch = MemoryRecordsBuilder(magic=2, compression_type=0, batch_size=MIB)
        batch.append(time.time_ns() // 1_000_000, None, write.encode(), [("write", write.encode())])
        batch.close()
        data = [{"name": topic, "partition_data": [{"index": index, "records": bytes(batch.buffer())}]}]
        answer = self._call(producer, "Produce", 8, transactional_id=None, acks=-1, timeout_ms=1000, topic_data=data)
        result = answer.responses[0].partition_responses[0]
        return result.error_code, result.base_offset

    def coordinator(self, group: str) -> int:
        return int(_accepted(self._call(metadata, "FindCoordinator", 0, key=group)).node_id)

    def rewind(self, group: str, topic: str, index: int) -> None:
        """Commits offset 0 for a group that has no members."""
        topics = [{"name": topic, "partitions": [{"partition_index": index, "committed_offset": 0}]}]
        answer = self._call(
            consumer, "OffsetCommit", 7, group_id=group, generation_id_or_member_epoch=-1, topics=topics
        )
        _accepted(answer.topics[0].partitions[0])

    def committed(self, group: str, topic: str, index: int, stable: bool = True) -> int:
        topics = [{"name": topic, "partition_indexes": [index]}]
        answer = _accepted(self._call(consumer, "OffsetFetch", 7, group_id=group, topics=topics, require_stable=stable))
        return int(_accepted(answer.topics[0].partitions[0]).committed_offset)

    def end_offset(self, topic: str, index: int) -> int:
        asked = [{"name": topic, "partitions": [{"partition_index": index, "timestamp": LATEST}]}]
        answer = self._call(consumer, "ListOffsets", 1, replica_id=-1, topics=asked)
        return int(_accepted(answer.topics[0].partitions[0]).offset)

    def _fetch(self, topic: str, index: int, offset: int) -> Any:
        """From version 11 on, followers answer too. Without a rack, a leader never refers to one."""
        asked = {"partition": index, "fetch_offset": offset, "partition_max_bytes": 8 * MIB, "current_leader_epoch": -1}
        limits = {"max_wait_ms": 0, "min_bytes": 0, "max_bytes": 8 * MIB, "isolation_level": READ_COMMITTED}
        topics = [{"topic": topic, "partitions": [asked]}]
        answer = _accepted(self._call(consumer, "Fetch", 11, topics=topics, forgotten_topics_data=[], **limits))
        return _accepted(answer.responses[0].partitions[0])

    def read_replica(self, topic: str, index: int, leader: "Door") -> Replica:
        partition, began = label(topic, index), time.monotonic()
        # Only the leader lists offsets, but any fetch that succeeds tells the replica's own start.
        start = position = self._fetch(topic, index, leader.end_offset(topic, index)).log_start_offset
        records: list[Stored] = []
        while True:
            got = self._fetch(topic, index, position)
            aborts = [(abort.first_offset, abort.producer_id) for abort in got.aborted_transactions or ()]
            more, after = decode_fetch(partition, bytes(got.records), aborts)
            records += [record for record in more if record.offset >= position]
            if is_compacted(partition) and time.monotonic() - began > TOMBSTONE_SECONDS:
                raise RefusedError(f"reading {partition} took so long that a tombstone may have gone meanwhile")
            if max(position, after) >= got.last_stable_offset:
                ends = got.last_stable_offset, got.high_watermark
                return Replica(partition, self.broker, start, *ends, time.monotonic(), records)
            if after <= position:
                raise RefusedError(f"broker {self.broker} serves nothing of {partition} at {position}")
            position = after
