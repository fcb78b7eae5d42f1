"""The order of a run: calibrate Kafka, then take the contenders in turn, round after round."""

import logging
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from bench import machine
from bench.calibration import calibrate
from bench.contenders import CONTENDERS, Contender, KafkaContender
from bench.footprint import run_launch
from bench.results import Figures, Row, Rows, Series
from bench.trial import run_trial
from bench.workloads import WORKLOADS, Footprint, Load, Workload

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


def with_prerequisites(names: list[str]) -> list[Workload]:
    """In the order of WORKLOADS, where a footprint follows the load that it takes its memory from."""
    needed = {*names, *(w.load.name for name in names if isinstance(w := WORKLOADS[name], Footprint))}
    return [workload for workload in WORKLOADS.values() if workload.name in needed]


def _measure(run: Run, contender: Contender, workload: Workload, rows: dict[str, Row]) -> Figures:
    if isinstance(workload, Footprint):
        loaded = rows[workload.load.name].values(contender.name, "memory")[-1]
        return run_launch(contender) | {"loaded_memory": loaded}
    plan = rows[workload.name].plan
    assert plan is not None
    return run_trial(contender, workload, plan.rate, run.seconds)


def measure_mode(run: Run, mode: str, saved: Rows, scratch: Path) -> list[Row]:
    """Without Kafka among the contenders, the rates and the absent contenders' figures come from `saved`."""
    rows = {workload.name: Row(mode, workload.name) for workload in run.workloads}
    with ExitStack() as stack:
        prefix = stack.enter_context(machine.cores_shared(mode))
        contenders = [CONTENDERS[name](scratch, prefix) for name in run.contenders]
        if kafka := next((c for c in contenders if isinstance(c, KafkaContender)), None):
            log.info("%s: starting and warming up kafka", mode)
            stack.enter_context(kafka.running())
            for name, plan in calibrate(kafka, run.loads, run.warm_up_seconds, run.seconds).items():
                rows[name].plan = plan
        else:
            rows |= {name: saved[mode, name] for name in rows if (mode, name) in saved}
        for row in rows.values():
            row.series |= {name: Series(run.name) for name in run.contenders}

        for round_index in range(run.rounds):
            # Each takes its turn at going first.
            first = round_index % len(contenders)
            for workload in run.workloads:
                for contender in contenders[first:] + contenders[:first]:
                    log.info("%s, round %d: %s on %s", mode, round_index + 1, workload.name, contender.name)
                    figures = _measure(run, contender, workload, rows)
                    rows[workload.name].series[contender.name].rounds.append(figures)
    return list(rows.values())
