"""Takes each scenario through all its rounds before the next begins. One that fails does not stop the others."""

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from copy import deepcopy
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path

from bench import clients, connections, groups, machine, restarts, scale_out, traffic, workloads
from bench.calibration import THREADS_TRIED, warm_up
from bench.contenders import CONTENDERS, Contender, KafkaContender, Threads
from bench.report import number
from bench.results import Figures, Plan, Row, Rows, Series
from bench.rounds import Run
from bench.sizes import FULL_RETENTION_SECONDS, Sizes
from bench.workloads import CLIENTS, RETENTION, Load, Scenario

# Kafka's threads block on a sync or a cold read, so here more of them may serve it better.
MANY_THREADS = Threads(network=6, io=32)
TUNING_RETENTION_SECONDS = 5

WITH_LOAD = {workloads.CATCH_UP.name: traffic.catch_up, RETENTION.name: traffic.retention}
WITH_OWN_BROKERS: dict[str, Callable[[Contender, Sizes], Figures]] = {
    workloads.PARTITIONS.name: restarts.partitions,
    workloads.RECOVERY.name: restarts.recovery,
    workloads.CLASSIC_GROUP.name: partial(groups.large_group, "classic"),
    workloads.CONSUMER_GROUP.name: partial(groups.large_group, "consumer"),
    workloads.IDLE_GROUPS.name: groups.idle_groups,
    workloads.CONNECTIONS.name: connections.measure,
    workloads.SCALE_OUT.name: scale_out.measure,
}

log = logging.getLogger(__name__)


def _run_once(scenario: Scenario, contender: Contender, sizes: Sizes) -> Figures:
    if scenario.load is None:
        return {"busy_cores_before": machine.settle()} | WITH_OWN_BROKERS[scenario.name](contender, sizes)
    return WITH_LOAD.get(scenario.name, traffic.flat_out)(contender, scenario.load, sizes)


def _calibrate(scenario: Scenario, load: Load, kafka: KafkaContender, sizes: Sizes, warm_up_seconds: float) -> Plan:
    """Tunes with short runs of the scenario itself, which also warm the code that `load` alone does not reach."""
    peak, settled = warm_up(kafka, load, warm_up_seconds)
    log.info("%s: kafka %s at %.0f a second", scenario.name, "settled" if settled else "has not settled", peak)
    rate = peak / 2 if scenario.needs_rate else 0
    short = Sizes(sizes.seconds / 3, TUNING_RETENTION_SECONDS, sizes.scale / 4, rate)
    figure, scores = scenario.targets[0].figure, {}
    for threads in (MANY_THREADS, *THREADS_TRIED):
        kafka.threads[load.name] = threads
        scores[threads] = _run_once(scenario, kafka, short)[figure]
        log.debug("%s: %s %.3g", threads, figure, scores[threads])
    kafka.threads[load.name] = best = (max if figure == "peak" else min)(scores, key=scores.__getitem__)
    log.info("%s: kafka keeps %d network and %d I/O threads", scenario.name, *best)
    return Plan(rate, best.network, best.io, settled)


def _turns(scenario: Scenario, contenders: list[Contender], sizes: Sizes) -> list[tuple[str, Callable[[], Figures]]]:
    """Brokers take turns, or else client libraries on one broker."""
    if scenario is CLIENTS:
        return [(library, partial(clients.cheapest, library, contenders[0], sizes)) for library in clients.LIBRARIES]
    return [(contender.name, partial(_run_once, scenario, contender, sizes)) for contender in contenders]


def _measure(scenario: Scenario, contenders: list[Contender], run: Run, sizes: Sizes, row: Row) -> Row:
    contenders = [contender for contender in contenders if contender.name in scenario.contenders]
    for contender in contenders:
        if scenario.load and isinstance(contender, KafkaContender):
            row.plan = _calibrate(scenario, scenario.load, contender, sizes, run.warm_up_seconds)
    sizes = replace(sizes, rate=row.plan.rate if row.plan else 0)
    row.trial = sizes.retention_seconds < FULL_RETENTION_SECONDS if scenario is RETENTION else sizes.scale < 1
    turns = _turns(scenario, contenders, sizes)
    row.series |= {name: Series(run.name) for name, _ in turns}
    for round_index in range(1 if scenario.once else run.rounds):
        first = round_index % len(turns)
        for name, take_turn in turns[first:] + turns[:first]:
            log.info("%s, round %d: %s on %s", row.mode, round_index + 1, scenario.name, name)
            figures = take_turn()
            row.series[name].rounds.append(figures)
            shown = (f"{label}: {number(figures[f] * by)}" for f, (label, by) in scenario.shown.items() if f in figures)
            log.info("  %s", "; ".join(shown))
    return row


def by_mode(run: Run, asked_mode: str | None) -> dict[str, list[Scenario]]:
    """The scenarios that some contender of the run takes part in."""
    scenarios = [scenario for scenario in run.scenarios if set(scenario.contenders) & set(run.contenders)]
    if asked_mode:
        return {asked_mode: scenarios}
    return {"pinned": [scenario for scenario in scenarios if scenario.pins], "unpinned": scenarios}


def measure_scenarios(
    scenarios: Sequence[Scenario],
    run: Run,
    sizes: Sizes,
    mode: str,
    saved: Rows,
    scratch: Path,
    keep: Callable[[list[Row]], None],
) -> None:
    """Neighbours that need the same settings share one warm Kafka. After a failure, the rest get a new one."""
    for (warm, settings), neighbours in groupby(scenarios, lambda s: (s.load is not None, s.broker_settings)):
        due = list(neighbours)
        while due:
            try:
                with ExitStack() as stack:
                    prefix = stack.enter_context(machine.cores_shared(mode))
                    contenders = [CONTENDERS[name](scratch, prefix, settings) for name in run.contenders]
                    for contender in contenders:
                        if warm and isinstance(contender, KafkaContender):
                            log.info("%s: starting kafka", mode)
                            stack.enter_context(contender.running())
                    while due:
                        row = Row(mode, due[0].name)
                        if "kafka" not in run.contenders:
                            row = deepcopy(saved.get((mode, row.workload), row))
                        keep([_measure(due[0], contenders, run, sizes, row)])
                        due.pop(0)
            except Exception:
                if not due:
                    raise
                log.exception("%s: %s failed", mode, due.pop(0).name)
