"""One run of one load against one contender."""

import os

from bench import machine
from bench.batches import mean_batch
from bench.contenders import Contender, Stage
from bench.generator import PEAK, Generator, generating
from bench.results import Figures
from bench.workloads import Load

LEAD_IN_SECONDS = 0.2


def lead_in(generator: Generator, load: Load, rate: float) -> None:
    """Lets connections, buffers and files come into being. A backlog's first pass has already done so."""
    if load.kind != "consume":
        generator.work(rate, LEAD_IN_SECONDS)


def metered(stage: Stage, generator: Generator, load: Load, rate: float, seconds: float) -> Figures:
    """Works at a fixed rate, or at PEAK. The meter runs until all that was written is on the disk."""
    pids = stage.pids
    machine.reset_peak_memory(*pids)
    compiling = machine.compiler_cpu(*pids)

    def clocks() -> tuple[float, float, float]:
        return machine.machine_cpu(), machine.process_cpu(generator.pid), machine.process_cpu(*pids)

    before = clocks()
    done = generator.work(rate, seconds)
    os.sync()
    whole, generating_load, broker = (end - start for start, end in zip(before, clocks(), strict=True))
    units = load.units(done["records"])
    if rate != PEAK:
        done["rate_held"] = done["records"] / done["seconds"] / rate
    return done | {
        "cpu": (whole - generating_load) / units,
        "process_cpu": broker / units,
        "generator_cpu": generating_load / units,
        "compiling_share": (machine.compiler_cpu(*pids) - compiling) / broker,
        "memory": machine.peak_memory(*pids),
    }


def peak(generator: Generator, load: Load, seconds: float) -> Figures:
    before = machine.process_cpu(generator.pid)
    done = generator.work(PEAK, seconds)
    return {
        "peak": load.units(done["records"]) / done["seconds"],
        "peak_generator_cores": (machine.process_cpu(generator.pid) - before) / done["seconds"],
    }


def run_trial(contender: Contender, load: Load, rate: float, seconds: float) -> Figures:
    with contender.stage(load) as stage, generating(stage, load) as generator:
        lead_in(generator, load, rate)
        figures = {"busy_cores_before": machine.settle(*stage.pids, generator.pid)}
        figures |= metered(stage, generator, load, rate, seconds)
        # The floor has its own client and files, so neither of these would compare.
        if stage.protocol == "kafka":
            figures |= mean_batch(stage.broker.data_dir, stage.topic)
            figures |= peak(generator, load, seconds / 3)
        if load.kind != "consume":
            figures["records_read_back"] = generator.read_back()["records"]
        return figures
