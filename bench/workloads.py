"""What is measured, and what Millrace must reach. A workload of an existing kind is one more entry in WORKLOADS."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

MIB = 1 << 20
GIB = 1 << 30


@dataclass(frozen=True)
class Ratio:
    """The rival's figure must be this many times Millrace's."""

    figure: str
    times: float
    floor_rule: bool = False


@dataclass(frozen=True)
class Limit:
    """Millrace's figure must be no more than this."""

    figure: str
    at_most: float


@dataclass(frozen=True)
class Minimum:
    """Millrace's figure must be no less than this."""

    figure: str
    at_least: float


Target = Ratio | Limit | Minimum


@dataclass(frozen=True)
class Load:
    """Traffic from the generator.

    `produce` times a batch to its acknowledgement, `follow` times a record to a consumer that tails the log, and
    `consume` reads a backlog. `adopt` only reads what another generator wrote. `commit` and `transact` commit offsets
    and transactions, always at the peak. The windows are the batches that one connection may have in flight.
    `records` are random bytes, the same with keys and scattered over the partitions, or log lines.
    """

    name: str
    kind: Literal["produce", "follow", "consume", "adopt", "commit", "transact"]
    unit: Literal["record", "request", "commit", "transaction", "GiB"]
    targets: tuple[Target, ...]
    record_bytes: int
    batch_records: int
    partitions: int = 6
    brokers: Literal[1, 3] = 1
    tls: bool = False
    records: Literal["noise", "keyed", "lines"] = "noise"
    connections: int = 1
    window: int = 32
    peak_window: int = 32
    producer_settings: Mapping[str, str | int] = field(default_factory=dict)
    topic_settings: Mapping[str, int] = field(default_factory=dict)

    @property
    def has_floor(self) -> bool:
        """The floor is one plaintext process that does not decompress."""
        return self.brokers == 1 and not self.tls and "compression.type" not in self.producer_settings

    def units(self, records: float) -> float:
        return records * self.record_bytes / GIB if self.unit == "GiB" else records


@dataclass(frozen=True)
class Footprint:
    """Launch to the first acknowledged record, and resident memory when idle and under `load`."""

    name: str
    targets: tuple[Target, ...]
    load: Load


@dataclass(frozen=True)
class PerfTool:
    """Kafka's own producer tool at its top speed, once, with the record size and partitions of `load`."""

    name: str
    load: Load
    records: int
    targets: tuple[Target, ...] = ()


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
    def target(self) -> Target:
        if self.kafka:
            return Ratio(self.label, 8 if self.kafka == "defaults" else 1)
        return Limit(self.label, 4 if self.silent else 1)


@dataclass(frozen=True)
class Failover:
    """The gap in acks=-1 writes after each of FAULTS."""

    name: str
    targets: tuple[Target, ...]


@dataclass(frozen=True)
class Scenario:
    """A workload with a procedure of its own, in scenarios.py. There is no floor for one.

    `shown` has each figure's label, and the factor that brings it to the label's unit.
    Kafka is warmed with `load`, and tuned on the first target. With no `load`, each run launches its own broker.
    `once` means one round. Without `pins` it is pinned only on request.
    `rival` is what Millrace's figures are compared with.
    """

    name: str
    targets: tuple[Target, ...]
    shown: Mapping[str, tuple[str, float]]
    load: Load | None = None
    contenders: tuple[str, ...] = ("millrace", "kafka")
    broker_settings: Mapping[str, int] = field(default_factory=dict)
    once: bool = False
    pins: bool = True
    rival: str = "kafka"
    disk_bytes: int = 2 * GIB

    @property
    def needs_rate(self) -> bool:
        return self.load is not None and self.load.kind == "follow"


Workload = Load | Footprint | PerfTool | Failover | Scenario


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
TLS = replace(LARGE, name="tls", targets=(Ratio("cpu", 1.5),), tls=True)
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
COMPRESSED = tuple(
    Load(
        f"compressed-{codec}",
        "produce",
        "record",
        (Ratio("cpu", 2),),
        record_bytes=200,
        batch_records=300,
        records="lines",
        producer_settings={**full_batches(300), "compression.type": codec},
    )
    for codec in ("lz4", "zstd")
)
# As in `latency`, a wide window at the peak would make larger batches than the fixed rate does.
KEYED = Load(
    "keyed",
    "produce",
    "record",
    cpu(3),
    record_bytes=100,
    batch_records=1,
    partitions=200,
    records="keyed",
    connections=100,
    window=10_000,
    producer_settings={"linger.ms": 5},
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


def flat_out(load: Load) -> Scenario:
    shown = {
        "peak": (f"1000 {load.unit}s/s", 1e-3),
        "cpu": (f"CPU, µs/{load.unit}", 1e6),
        "generator_cores": ("generator's cores", 1.0),
    }
    return Scenario(load.name, (Ratio("peak", 2),), shown, load)


def durable(partitions: int) -> Scenario:
    load = replace(SINGLE, name=f"durable-{partitions}", targets=(), partitions=partitions)
    return flat_out(replace(load, topic_settings={"flush.messages": 1}))


COMMITS = flat_out(Load("commits", "commit", "commit", (), record_bytes=0, batch_records=1, connections=50))
TRANSACTIONS = flat_out(
    Load("transactions", "transact", "transaction", (), record_bytes=100, batch_records=1, connections=50)
)
DURABLE = (durable(1), durable(50))

CATCH_UP_BYTES = 2 * GIB
CATCH_UP = Scenario(
    "catch-up",
    (Ratio("p99", 2),),
    {"p50": ("live p50, ms", 1e3), "p99": ("live p99, ms", 1e3), "peak": ("drain, MiB/s", 1024)},
    replace(LATENCY, name="catch-up", targets=()),
    disk_bytes=2 * CATCH_UP_BYTES,
)

RETAINED_BYTES, RETENTION_DISK_BYTES = 6 * GIB, 10 * GIB
RETENTION = Scenario(
    "retention",
    (Ratio("p99", 2), Limit("memory_growth", 1.1), Limit("largest_size", RETENTION_DISK_BYTES)),
    {
        "p50": ("p50, ms", 1e3),
        "p99": ("p99, ms", 1e3),
        **{f"memory {fifth}": (f"memory in fifth {fifth}, MiB", 1 / MIB) for fifth in range(1, 6)},
        "memory_growth": ("memory, last fifth over second", 1.0),
        "largest_size": ("largest size on disk, GiB", 1 / GIB),
        "written": ("written, GiB", 1 / GIB),
        "segments_deleted": ("segments deleted", 1.0),
    },
    Load(
        "retention",
        "follow",
        "GiB",
        (),
        record_bytes=1024,
        batch_records=15,
        window=20_000,
        producer_settings=full_batches(15),
    ),
    broker_settings={"log.retention.check.interval.ms": 1000},
    once=True,
    pins=False,
    disk_bytes=2 * RETENTION_DISK_BYTES,
)

# Ten times the size may cost ten times as much, and a fifth more for noise.
LINEAR = 12


def at_two_sizes(name: str, unit: str, factor: float, sizes: Sequence[str]) -> dict[str, tuple[str, float]]:
    """The lines for the figures of Sizes.compared."""
    return {
        f"{name} small": (f"{name}, {sizes[0]}, {unit}", factor),
        f"{name} large": (f"{name}, {sizes[1]}, {unit}", factor),
        f"{name} growth": (f"{name}, growth", 1.0),
    }


PARTITION_COUNTS = (1000, 10_000)
_PARTITION_SIZES = [f"{count:,}" for count in PARTITION_COUNTS]
PARTITIONS = Scenario(
    "partitions",
    (
        *(Ratio(f"{name} {size}", 10) for name in ("memory", "restart") for size in ("small", "large")),
        *(Limit(f"{name} growth", LINEAR) for name in ("create", "memory", "idle CPU", "restart")),
    ),
    at_two_sizes("create", "s", 1.0, _PARTITION_SIZES)
    | at_two_sizes("memory", "MiB", 1 / MIB, _PARTITION_SIZES)
    | at_two_sizes("idle CPU", "% of a core", 100, _PARTITION_SIZES)
    | at_two_sizes("restart", "s", 1.0, _PARTITION_SIZES),
)

RECOVERY_BYTES = (GIB, 10 * GIB)
_RECOVERY_SIZES = [f"{size // GIB} GiB" for size in RECOVERY_BYTES]
RECOVERY = Scenario(
    "recovery",
    (Limit("restart growth", 1.5),),
    at_two_sizes("restart", "s", 1.0, _RECOVERY_SIZES)
    | at_two_sizes("read from disk", "MiB", 1 / MIB, _RECOVERY_SIZES),
    contenders=("millrace",),
    disk_bytes=max(RECOVERY_BYTES) + 2 * GIB,
)

MEMBER_COUNTS, PARTITIONS_PER_MEMBER = (100, 1000), 5
IDLE_GROUP_COUNTS = (1000, 10_000)


def growing_linearly(name: str, figures: Sequence[tuple[str, str, float]], sizes: Sequence[str]) -> Scenario:
    shown = {key: line for figure in figures for key, line in at_two_sizes(*figure, sizes).items()}
    targets = tuple(Limit(f"{figure} growth", LINEAR) for figure, _, _ in figures)
    return Scenario(name, targets, shown, contenders=("millrace",))


_ADDED_MEMORY = ("added memory", "MiB", 1 / MIB)
_IDLE_CPU = ("idle CPU", "% of a core", 100)
CLASSIC_GROUP, CONSUMER_GROUP = (
    growing_linearly(
        f"groups-{protocol}",
        [("settle", "s", 1.0), ("CPU", "ms", 1e3), _ADDED_MEMORY],
        [f"{count:,} members" for count in MEMBER_COUNTS],
    )
    for protocol in ("classic", "consumer")
)
IDLE_GROUPS = growing_linearly(
    "groups-idle",
    [_ADDED_MEMORY, _IDLE_CPU],
    [f"{count:,} groups" for count in IDLE_GROUP_COUNTS],
)
GROUPS = (CLASSIC_GROUP, CONSUMER_GROUP, IDLE_GROUPS)

CONNECTION_COUNTS, REQUESTS_PER_CONNECTION = (1000, 10_000), 3
CONNECTIONS = growing_linearly(
    "connections",
    [("CPU", "ms", 1e3), _ADDED_MEMORY, _IDLE_CPU],
    [f"{count:,} connections" for count in CONNECTION_COUNTS],
)

CLIENT_RECORDS = 1_500_000
CLIENTS = Scenario(
    "clients",
    (Ratio("produce", 2), Ratio("consume", 2)),
    {
        "produce": ("producer's CPU, µs/record", 1e6),
        "consume": ("consumer's CPU, µs/record", 1e6),
    },
    contenders=("millrace",),
    rival="librdkafka",
)

# Low enough that on two cores the generator can saturate three brokers.
CORES_A_BROKER = 0.05
SCALE_OUT = Scenario(
    "scale-out",
    (Minimum("peak growth", 2.5),),
    {
        "peak 1": ("1 broker, MiB/s", 1024),
        "peak 2": ("2 brokers, MiB/s", 1024),
        "peak": ("3 brokers, MiB/s", 1024),
        "peak growth": ("3 brokers over 1", 1.0),
    },
    pins=False,
    disk_bytes=8 * GIB,
)

_ALL: tuple[Workload, ...] = (
    *(SMALL, LARGE, SINGLE, KEYED, CONSUME, LATENCY),
    *COMPRESSED,
    *(FOOTPRINT, PERF_TOOL, TLS, REPLICATED, FAILOVER),
    *(COMMITS, TRANSACTIONS, *DURABLE, CATCH_UP, *GROUPS),
    *(CONNECTIONS, RECOVERY, PARTITIONS, CLIENTS, SCALE_OUT, RETENTION),
)
WORKLOADS = {workload.name: workload for workload in _ALL}
FAMILIES = {
    family: [name for name in WORKLOADS if name.startswith(f"{family}-")]
    for family in ("compressed", "durable", "groups")
}
DEFAULT_WORKLOADS = [workload.name for workload in _ALL if workload not in (PERF_TOOL, SCALE_OUT, RETENTION)]


def rival_in(name: str) -> str:
    return workload.rival if isinstance(workload := WORKLOADS[name], Scenario) else "kafka"
