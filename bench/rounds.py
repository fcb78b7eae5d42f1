"""The order of a run: calibrate Kafka, then take the contenders in turn, round after round."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

from bench import machine, secured
from bench.calibration import calibrate
from bench.cluster_contenders import CLUSTER_CONTENDERS
from bench.contenders import CONTENDERS, Contender, KafkaContender
from bench.failover import FAILOVER_CONTENDERS
from bench.footprint import run_launch
from bench.perf_tool import run_perf_tool
from bench.results import Figures, Row, Rows, Series
from bench.trial import run_trial
from bench.workloads import FAMILIES, WORKLOADS, Failover, Footprint, Load, PerfTool, Scenario, Workload

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Run:
    name: str
    workloads: list[Workload]
    contenders: list[str]
    rounds: int
    seconds: float
    warm_up_seconds: float

    @property
    def loads(self) -> list[Load]:
        return [workload for workload in self.workloads if isinstance(workload, Load)]

    @property
    def scenarios(self) -> list[Scenario]:
        return [workload for workload in self.workloads if isinstance(workload, Scenario)]


def with_prerequisites(names: list[str]) -> list[Workload]:
    """In the order of WORKLOADS. A footprint takes its memory from a load, and the tool a Kafka warmed by one."""
    names = [member for name in names for member in FAMILIES.get(name, [name])]
    needed = {*names, *(w.load.name for name in names if isinstance(w := WORKLOADS[name], Footprint | PerfTool))}
    return [workload for workload in WORKLOADS.values() if workload.name in needed]


def _on_cluster(workload: Workload) -> bool:
    return isinstance(workload, Load) and workload.brokers > 1


def _over_tls(workload: Workload) -> bool:
    return isinstance(workload, Load) and workload.tls


def sessions(run: Run, asked_mode: str | None) -> Iterator[tuple[str, Run]]:
    """Splits a run by mode and by the brokers that it needs. Clusters are pinned only on request, failovers never."""
    failovers = [workload for workload in run.workloads if isinstance(workload, Failover)]
    on_cluster = [workload for workload in run.workloads if _on_cluster(workload)]
    over_tls = [workload for workload in run.workloads if _over_tls(workload)]
    apart = (*failovers, *on_cluster, *over_tls, *run.scenarios)
    on_one = [workload for workload in run.workloads if workload not in apart]
    parts: list[tuple[str, Sequence[Workload]]] = [
        *product([asked_mode] if asked_mode else machine.MODES, (on_one, over_tls)),
        (asked_mode or "unpinned", on_cluster),
        ("unpinned", failovers),
    ]
    for mode, workloads in parts:
        # The floor is one plaintext process.
        names = [name for name in run.contenders if workloads is on_one or name != "floor"]
        if workloads and names:
            yield mode, replace(run, workloads=list(workloads), contenders=names)


def _measure(run: Run, contender: Contender, workload: Workload, rows: dict[str, Row]) -> Figures:
    if isinstance(workload, Footprint):
        loaded = rows[workload.load.name].values(contender.name, "memory")[-1]
        return run_launch(contender) | {"loaded_memory": loaded}
    if isinstance(workload, PerfTool):
        return run_perf_tool(contender, workload)
    plan = rows[workload.name].plan
    assert isinstance(workload, Load)
    assert plan is not None
    return run_trial(contender, workload, plan.rate, run.seconds)


def _take_turns(run: Run, mode: str, contenders: list[Contender], rows: dict[str, Row]) -> None:
    for round_index in range(run.rounds):
        # Each takes its turn at going first.
        first = round_index % len(contenders)
        for workload, contender in product(run.workloads, contenders[first:] + contenders[:first]):
            if isinstance(workload, PerfTool) and (round_index > 0 or contender.protocol != "kafka"):
                continue
            if isinstance(workload, Load) and contender.name == "floor" and not workload.has_floor:
                continue
            log.info("%s, round %d: %s on %s", mode, round_index + 1, workload.name, contender.name)
            rows[workload.name].series[contender.name].rounds.append(_measure(run, contender, workload, rows))


def measure_session(run: Run, mode: str, saved: Rows, scratch: Path) -> list[Row]:
    """Without Kafka among the contenders, the rates and the absent contenders' figures come from `saved`."""
    rows = {workload.name: Row(mode, workload.name) for workload in run.workloads}
    if "kafka" not in run.contenders:
        rows |= {name: saved[mode, name] for name in rows if (mode, name) in saved}
    for row in rows.values():
        row.series |= {name: Series(run.name) for name in run.contenders}

    if isinstance(first := run.workloads[0], Failover):
        for name in run.contenders:
            rows[first.name].series[name].rounds = FAILOVER_CONTENDERS[name](scratch, run.rounds)
        return list(rows.values())

    with ExitStack() as stack:
        prefix = stack.enter_context(machine.cores_shared(mode))
        kinds = CLUSTER_CONTENDERS if _on_cluster(first) else CONTENDERS
        tls = (secured.broker_settings(scratch), secured.SECURITY) if _over_tls(first) else (None, None)
        contenders = [kinds[name](scratch, prefix, *tls) for name in run.contenders]
        if kafka := next((c for c in contenders if isinstance(c, KafkaContender)), None):
            log.info("%s: starting and warming up kafka", mode)
            stack.enter_context(kafka.running())
            for name, plan in calibrate(kafka, run.loads, run.warm_up_seconds, run.seconds).items():
                rows[name].plan = plan
        _take_turns(run, mode, contenders, rows)
    return list(rows.values())
