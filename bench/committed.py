"""Reads back what bench_requests committed, with clients that share none of its code."""

import time
from collections.abc import Mapping

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, TopicPartition
from kafka.protocol.consumer import OffsetFetchRequest, OffsetFetchResponse
from kafka.protocol.metadata import FindCoordinatorRequest, FindCoordinatorResponse

from bench.contenders import Stage
from bench.workloads import Load
from harness import wait_until
from harness.cluster_view import call

PATIENCE_SECONDS = 60
GROUPS_PER_REQUEST = 500


def await_coordinator(port: int, *, transactions: bool = False) -> None:
    """The first question makes the broker create the coordinator's topic."""

    def found() -> bool:
        request = FindCoordinatorRequest(key="bench", key_type=int(transactions))
        return bool(call(port, request, FindCoordinatorResponse, 2).error_code == 0)

    wait_until(found, f"a coordinator of {'transactions' if transactions else 'groups'}", interval=0.05)


def require_offsets(port: int, expected: Mapping[str, tuple[str, int, int]]) -> None:
    """Raises unless each group has just this topic, partition and offset."""
    names = list(expected)
    stored = {}
    for first in range(0, len(names), GROUPS_PER_REQUEST):
        asked = [
            OffsetFetchRequest.OffsetFetchRequestGroup(group_id=name, topics=None)
            for name in names[first : first + GROUPS_PER_REQUEST]
        ]
        for group in call(port, OffsetFetchRequest(groups=asked), OffsetFetchResponse, 8).groups:
            stored[group.group_id] = [
                (topic.name, p.partition_index, p.committed_offset) for topic in group.topics for p in topic.partitions
            ]
    for name, offset in expected.items():
        if stored.get(name) != [offset]:
            raise RuntimeError(f"group {name} committed {offset}, but has {stored.get(name)}")


def check_offsets(stage: Stage, load: Load, counts: Mapping[str, int]) -> None:
    expected = {name: (stage.topic, index % load.partitions, n) for index, (name, n) in enumerate(counts.items())}
    require_offsets(stage.broker.port, expected)


def check_transactions(stage: Stage, load: Load, counts: Mapping[str, int]) -> None:
    """Raises unless `read_committed` gives each producer's committed records, in order, and none that it aborted."""
    consumer = Consumer(
        {
            "bootstrap.servers": stage.broker.bootstrap,
            "group.id": "read-back",
            "isolation.level": "read_committed",
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "check.crcs": True,
            "queued.min.messages": 10_000_000,
            "fetch.wait.max.ms": 10,
            "log_level": 2,
        }
    )
    seen = dict.fromkeys(counts, 0)
    # The last markers may follow their acknowledgements, so the end of a partition can move once more.
    at_end: set[int | None] = set()
    deadline = time.monotonic() + PATIENCE_SECONDS
    try:
        consumer.assign([TopicPartition(stage.topic, index, OFFSET_BEGINNING) for index in range(load.partitions)])
        while seen != counts or len(at_end) < load.partitions:
            if time.monotonic() > deadline:
                raise RuntimeError(f"read {sum(seen.values())} records of {sum(counts.values())} transactions")
            for message in consumer.consume(10_000, 0.1):
                if error := message.error():
                    if error.code() != KafkaError._PARTITION_EOF:
                        raise KafkaException(error)
                    at_end.add(message.partition())
                    continue
                value = (message.value() or b"").decode()
                name = value.partition(" ")[0]
                if value != f"{name} {seen.get(name)}".ljust(load.record_bytes, "."):
                    raise RuntimeError(f"read {value!r} in place of record {seen.get(name)}")
                seen[name] += 1
    finally:
        consumer.close()
