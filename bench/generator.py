"""Drives the load generator, bench/programs/load_main.cpp."""

import json
import math
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

from bench.contenders import PROGRAMS, Stage
from bench.results import Figures
from bench.workloads import GIB, MIB, Load

PEAK = 0.0
# Larger than what the floor keeps of its own writes, so that a broker that will not cache for readers is seen.
BACKLOG_BYTES = 512 * MIB
# Bounds on what one command writes, and so on the disk that a run takes.
PEAK_BYTES = GIB
FIXED_RATE_BYTES = 4 * GIB


class Generator:
    def __init__(self, process: "subprocess.Popen[str]", load: Load) -> None:
        self.pid = process.pid
        self._process = process
        self._load = load
        self._backlog_records = 0.0
        self._answer()
        if load.kind == "consume":
            self._backlog_records = self._produce(PEAK, math.inf, BACKLOG_BYTES)["records"]
            self.read_back()

    def work(self, rate: float, seconds: float) -> Figures:
        """Does the load's work at so many records a second, or at PEAK. A backlog is read in whole passes."""
        if self._load.kind == "consume":
            return self._ask("read", rate, max(1, round(rate * seconds / self._backlog_records)))
        return self._produce(rate, seconds, PEAK_BYTES if rate == PEAK else FIXED_RATE_BYTES)

    def read_back(self) -> Figures:
        """Raises unless the broker holds exactly what was written."""
        return self._ask("read", PEAK, 1)

    def _produce(self, rate: float, seconds: float, limit_bytes: int) -> Figures:
        window = self._load.peak_window if rate == PEAK else self._load.window
        return self._ask("produce", rate, seconds, limit_bytes // self._load.record_bytes, window)

    def _ask(self, *words: object) -> Figures:
        print(*words, file=self._process.stdin, flush=True)
        return self._answer()

    def _answer(self) -> Figures:
        assert self._process.stdout is not None
        if not (line := self._process.stdout.readline()):
            raise RuntimeError(f"the generator exited with {self._process.wait()} during {self._load.name}")
        figures: Figures = json.loads(line)
        return figures


@contextmanager
def generating(stage: Stage, load: Load) -> Iterator[Generator]:
    """Yields a generator that is connected and, for `consume`, has written its backlog and read it once."""
    shape = (load.record_bytes, load.batch_records, load.partitions, load.connections, int(load.kind == "follow"))
    settings = (f"{name}={value}" for name, value in {"acks": 1, **load.producer_settings}.items())
    command = (PROGRAMS / "bench_load", stage.protocol, stage.broker.port, stage.topic, *shape, *settings)
    with subprocess.Popen(list(map(str, command)), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Generator(process, load)
        finally:
            process.kill()
