"""What is measured, and what Millrace must reach. A workload of an existing kind is one more entry in WORKLOADS."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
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
    brokers: Literal[1, 3] = 1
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


@dataclass(frozen=True)
class PerfTool:
    """Kafka's own producer tool at its top speed, once, with the record size and partitions of `load`."""

    name: str
    load: Load
    records: int
    targets: tuple[Ratio | Limit, ...] = ()


@dataclass(frozen=True)
class Fault:
    """What is done to one broker of three. `kafka` says how Kafka is set up for it, if it takes part."""

    victim: Literal["leader", "controller"]
    partitions: int
    silent: bool = False
    kafka: Literal["defaults", "short session"] | None = None

    @property
    def label(self) -> str:
        text = f"{'silent' if self.silent else 'killed'} {self.victim}, {self.partitions:,} partitions"
        return f"{text}, Kafka's session at 3 s" if self.kafka == "short session" else text

    @property
    def at_defaults(self) -> "Fault":
        return replace(self, kafka="defaults")

    @property
    def target(self) -> Ratio | Limit:
        if self.kafka:
            return Ratio(self.label, 8 if self.kafka == "defaults" else 1)
        return Limit(self.label, 4 if self.silent else 1)


@dataclass(frozen=True)
class Failover:
    """The gap in acks=-1 writes after each of FAULTS."""

    name: str
    targets: tuple[Ratio | Limit, ...]


Workload = Load | Footprint | PerfTool | Failover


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

PERF_TOOL = PerfTool("perf-tool", SMALL, records=5_000_000)
REPLICATED = Load(
    "replicated",
    "produce",
    "GiB",
    (Ratio("cpu", 2), Ratio("p99", 2)),
    record_bytes=1024,
    batch_records=15,
    partitions=100,
    brokers=3,
    window=2000,
    peak_window=400,
    producer_settings={**full_batches(15), "acks": -1},
)

FEW_PARTITIONS, MANY_PARTITIONS = 10, 3000
_VICTIMS: tuple[Literal["leader", "controller"], ...] = ("leader", "controller")
FAULTS = (
    *(Fault(victim, FEW_PARTITIONS, kafka="defaults") for victim in _VICTIMS),
    *(Fault(victim, FEW_PARTITIONS, kafka="short session") for victim in _VICTIMS),
    *(Fault(victim, MANY_PARTITIONS) for victim in _VICTIMS),
    *(Fault(victim, count, silent=True) for count in (FEW_PARTITIONS, MANY_PARTITIONS) for victim in _VICTIMS),
)
FAILOVER = Failover("failover", tuple(fault.target for fault in FAULTS))

_ALL: tuple[Workload, ...] = (SMALL, LARGE, SINGLE, CONSUME, LATENCY, FOOTPRINT, PERF_TOOL, REPLICATED, FAILOVER)
WORKLOADS = {workload.name: workload for workload in _ALL}
DEFAULT_WORKLOADS = [workload.name for workload in _ALL if workload is not PERF_TOOL]
