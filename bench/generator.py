"""Drives the load generators, bench/programs/load_main.cpp and requests_main.cpp."""

import json
import math
import select
import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from bench import committed, secured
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
    def __init__(self, process: "subprocess.Popen[str]", load: Load, stage: Stage) -> None:
        assert process.stdout is not None
        self._answers = process.stdout
        self._stage = stage
        self.pid = process.pid
        self._process = process
        self._load = load
        self._backlog_records = 0.0
        self._answer()
        if load.kind == "consume":
            self._backlog_records = self.fill(BACKLOG_BYTES)["records"]
            self.read_back()

    def work(self, rate: float, seconds: float) -> Figures:
        """Does the load's work at so many records a second, or at PEAK. A backlog is read in whole passes."""
        if self._load.kind == "consume":
            return self._ask("read", rate, max(1, round(rate * seconds / self._backlog_records)))
        return self._produce(rate, seconds, PEAK_BYTES if rate == PEAK else FIXED_RATE_BYTES)

    def read_back(self) -> Figures:
        """Raises unless the broker holds exactly what was written."""
        return self._ask("read", PEAK, 1)

    def fill(self, size: int) -> Figures:
        return self._produce(PEAK, math.inf, size)

    def begin(self, rate: float, seconds: float) -> None:
        """Produces with no limit on the bytes, while the caller does something else. `finish` has the figures."""
        self._tell("produce", rate, seconds, math.ceil(rate * seconds), self._load.window)

    def ends_within(self, seconds: float) -> bool:
        return bool(select.select([self._answers], [], [], seconds)[0])

    def finish(self, *, early: bool = False) -> Figures:
        if early:
            self._process.send_signal(signal.SIGUSR1)
        return self._answer()

    def flood_and_die(self, size: int) -> list[int]:
        """Leaves writes in flight. Returns how many records each connection had acknowledged."""
        acknowledged = self._ask("flood", size // self._load.record_bytes, self._load.peak_window)
        self._process.kill()
        return [int(count) for count in acknowledged.values()]

    def adopt(self, counts: Sequence[int]) -> None:
        """Makes `read_back` expect so many records at the start of each partition."""
        self._ask("adopt", *counts)

    def _produce(self, rate: float, seconds: float, limit_bytes: int) -> Figures:
        window = self._load.peak_window if rate == PEAK else self._load.window
        return self._ask("produce", rate, seconds, limit_bytes // self._load.record_bytes, window)

    def _tell(self, *words: object) -> None:
        print(*words, file=self._process.stdin, flush=True)

    def _ask(self, *words: object) -> Figures:
        self._tell(*words)
        return self._answer()

    def _answer(self) -> Figures:
        if not (line := self._answers.readline()):
            raise RuntimeError(f"the generator exited with {self._process.wait()} during {self._load.name}")
        figures: Figures = json.loads(line)
        return figures


class Committer(Generator):
    """Its records are commits, of offsets or of transactions."""

    def work(self, rate: float, seconds: float) -> Figures:
        assert rate == PEAK
        done = self._ask(seconds)
        names = [f"{self._stage.topic}-{index}" for index in range(self._load.connections)]
        self._committed = {name: int(done.pop(name)) for name in names}
        return done

    def read_back(self) -> Figures:
        check = committed.check_offsets if self._load.kind == "commit" else committed.check_transactions
        check(self._stage, self._load, self._committed)
        return {"records": sum(self._committed.values())}


@contextmanager
def generating(stage: Stage, load: Load, prefix: Sequence[str] = ()) -> Iterator[Generator]:
    """Yields a generator that is connected and, for `consume`, has written its backlog and read it once."""
    port = stage.broker.ports[secured.LISTENER] if load.tls else stage.broker.port
    target = (port, stage.topic, load.record_bytes)
    command: tuple[object, ...]
    if commits := load.kind in ("commit", "transact"):
        committed.await_coordinator(stage.broker.port, transactions=load.kind == "transact")
        command = (PROGRAMS / "bench_requests", load.kind, *target, load.partitions, load.connections)
    else:
        shape = (load.batch_records, load.partitions, load.connections, load.kind, load.records)
        chosen = {"acks": 1, **load.producer_settings, **(secured.client_settings(stage.broker) if load.tls else {})}
        settings = (f"{name}={value}" for name, value in chosen.items())
        command = (PROGRAMS / "bench_load", stage.protocol, *target, *shape, *settings)
    words = [*prefix, *map(str, command)]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield (Committer if commits else Generator)(process, load, stage)
        finally:
            process.kill()
