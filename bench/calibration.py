"""Brings Kafka to its best, and takes from it the rate that every contender is offered."""

import logging
import os
import time
from statistics import median

from bench import machine
from bench.contenders import DEFAULT_THREADS, KafkaContender, Threads
from bench.generator import PEAK, generating
from bench.results import Plan
from bench.trial import lead_in, metered
from bench.workloads import Load, Ratio

THREADS_TRIED = (DEFAULT_THREADS, Threads(network=2, io=2), Threads(network=1, io=1))
BURST_SECONDS = 1.0
# Keeps a topic under 6 GiB.
BURSTS_PER_TOPIC = 6
SETTLED_WITHIN = 0.05

log = logging.getLogger(__name__)


def warm_up(kafka: KafkaContender, load: Load, limit_seconds: float) -> tuple[float, bool]:
    """Runs bursts until one is no cheaper than those before it and the compilers are at rest.

    Returns Kafka's peak in records a second, and whether it settled within the limit.
    """
    deadline = time.monotonic() + limit_seconds
    costs: list[float] = []
    rates: list[float] = []
    while True:
        with (
            kafka.stage(load) as stage,
            machine.compilers_unpinned(*stage.pids),
            generating(stage, load) as generator,
        ):
            pids = stage.pids
            for _ in range(BURSTS_PER_TOPIC):
                used, compiling = machine.process_cpu(*pids), machine.compiler_cpu(*pids)
                done = generator.work(PEAK, BURST_SECONDS)
                used, compiling = machine.process_cpu(*pids) - used, machine.compiler_cpu(*pids) - compiling
                costs.append(used / done["records"])
                rates.append(done["records"] / done["seconds"])
                log.debug("burst: %.0f records/s, %.2f s of CPU, %.2f s compiling", rates[-1], used, compiling)
                settled = (
                    len(costs) >= 3
                    and costs[-1] >= min(costs[:-1]) * (1 - SETTLED_WITHIN)
                    and compiling <= max(used * SETTLED_WITHIN, machine.TICK)
                )
                if settled or time.monotonic() > deadline:
                    return median(rates[-3:]), settled


def best_threads(kafka: KafkaContender, load: Load, rate: float, seconds: float) -> Threads:
    """The counts that give Kafka its lowest figure where Millrace's target is set."""
    figure = next(target.figure for target in load.targets if isinstance(target, Ratio))
    scores = {}
    for threads in THREADS_TRIED:
        kafka.threads[load.name] = threads
        with kafka.stage(load) as stage, generating(stage, load) as generator:
            lead_in(generator, load, rate)
            os.sync()
            scores[threads] = metered(stage, generator, load, rate, seconds)[figure]
        log.debug("%s: %s %.3g", threads, figure, scores[threads])
    return min(scores, key=scores.__getitem__)


def calibrate(kafka: KafkaContender, loads: list[Load], warm_up_seconds: float, seconds: float) -> dict[str, Plan]:
    warmed = {}
    # The smallest requests warm the shared code soonest.
    for load in sorted(loads, key=lambda load: load.batch_records * load.record_bytes):
        warmed[load.name] = peak, settled = warm_up(kafka, load, warm_up_seconds * load.brokers)
        log.info("%s: kafka %s at %.0f records/s", load.name, "settled" if settled else "has not settled", peak)
    plans = {}
    for load in loads:
        peak, settled = warmed[load.name]
        kafka.threads[load.name] = threads = best_threads(kafka, load, peak / 2, seconds / 3)
        log.info("%s: kafka keeps %d network and %d I/O threads", load.name, *threads)
        plans[load.name] = Plan(rate=peak / 2, network_threads=threads.network, io_threads=threads.io, settled=settled)
    return plans
