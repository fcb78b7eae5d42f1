"""The topics of a round. Each round has its own, named `<kind>.<round>`."""

from typing import NamedTuple

from harness.broker import Settings

RETENTION_SECONDS = 10
TOMBSTONE_SECONDS = 5
KEYS = 24
# One group for each protocol. Each copies `input` to the topic of its own name.
GROUPS = ("classic", "consumer")


class Kind(NamedTuple):
    partitions: int
    settings: Settings


KINDS = {
    "input": Kind(3, {}),
    "classic": Kind(2, {}),
    "consumer": Kind(2, {}),
    "ledger": Kind(2, {"flush.messages": 1}),
    "recent": Kind(2, {"retention.ms": RETENTION_SECONDS * 1000, "segment.ms": 2000}),
    "table": Kind(
        2, {"cleanup.policy": "compact", "max.compaction.lag.ms": 2000, "delete.retention.ms": TOMBSTONE_SECONDS * 1000}
    ),
}


def topic_of(kind: str, round_number: int) -> str:
    return f"{kind}.{round_number}"


def partitions_of(round_number: int, *kinds: str) -> list[tuple[str, int]]:
    return [(topic_of(kind, round_number), index) for kind in kinds for index in range(KINDS[kind].partitions)]


def label(topic: str | None, index: int | None) -> str:
    """How the history names a partition."""
    return f"{topic}-{index}"


def kind_of(partition: str) -> str:
    return partition.split(".")[0]


def is_internal(partition: str) -> bool:
    return partition.startswith("__")


def is_compacted(partition: str) -> bool:
    return kind_of(partition) == "table" or is_internal(partition)


def expires(partition: str) -> bool:
    return kind_of(partition) == "recent"
