"""What is measured, and what Millrace must reach. A workload of an existing kind is one more entry in WORKLOADS."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

MIB = 1 << 20
GIB = 1 << 30


@dataclass(frozen=True)
class Ratio:
    """Kafka's figure must be this many times Millrace's."""

    figure: str
    times: float
    floor_rule: bool = False


@dataclass(frozen=True)
class Limit:
    """Millrace's figure must be no more than this."""

    figure: str
    at_most: float


@dataclass(frozen=True)
class Load:
    """Traffic from the generator.

    `produce` times a batch to its acknowledgement, `follow` times a record to a consumer that tails the log, and
    `consume` reads a backlog. The windows are the batches that one connection may have in flight.
    """

    name: str
    kind: Literal["produce", "follow", "consume"]
    unit: Literal["record", "request", "GiB"]
    targets: tuple[Ratio | Limit, ...]
    record_bytes: int
    batch_records: int
    partitions: int = 6
    connections: int = 1
    window: int = 32
    peak_window: int = 32
    producer_settings: Mapping[str, str | int] = field(default_factory=dict)

    def units(self, records: float) -> float:
        return records * self.record_bytes / GIB if self.unit == "GiB" else records


@dataclass(frozen=True)
class Footprint:
    """Launch to the first acknowledged record, and resident memory when idle and under `load`."""

    name: str
    targets: tuple[Ratio | Limit, ...]
    load: Load


Workload = Load | Footprint


def cpu(times: float) -> tuple[Ratio, ...]:
    return (Ratio("cpu", times, floor_rule=True),)


def full_batches(records: int) -> dict[str, str | int]:
    """The generator hands over a whole batch at a time, so the count sends it and the linger never runs out."""
    return {"batch.num.messages": records, "linger.ms": 1000, "batch.size": MIB, "message.max.bytes": MIB}


SMALL = Load(
    "small", "produce", "record", cpu(3), record_bytes=100, batch_records=148, producer_settings=full_batches(148)
)
LARGE = Load(
    "large", "produce", "GiB", cpu(2), record_bytes=1024, batch_records=966, producer_settings=full_batches(966)
)
SINGLE = Load(
    "single",
    "produce",
    "request",
    cpu(4),
    record_bytes=100,
    batch_records=1,
    connections=50,
    window=1,
    peak_window=1,
    producer_settings={"linger.ms": 0},
)
CONSUME = Load(
    "consume", "consume", "GiB", cpu(1.25), record_bytes=1024, batch_records=966, producer_settings=full_batches(966)
)
# With a backlog librdkafka batches even at linger.ms=0, and the peak would be that of another workload. So the
# peak is taken a record at a time; at the fixed rate nothing holds the producer back.
LATENCY = Load(
    "latency",
    "follow",
    "record",
    (Ratio("p99", 3),),
    record_bytes=1024,
    batch_records=1,
    partitions=1,
    window=1_000_000,
    peak_window=1,
    producer_settings={"linger.ms": 0},
)
FOOTPRINT = Footprint(
    "footprint", (Ratio("start", 50), Limit("idle_memory", 20 * MIB), Limit("loaded_memory", 128 * MIB)), SMALL
)

_ALL: tuple[Workload, ...] = (SMALL, LARGE, SINGLE, CONSUME, LATENCY, FOOTPRINT)
WORKLOADS = {workload.name: workload for workload in _ALL}
