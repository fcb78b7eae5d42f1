"""The three things that are measured, behind one interface. Only one of them runs at a time."""

import itertools
import os
import shutil
import signal
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, NamedTuple

from bench import admin
from bench.workloads import Load
from harness import ROOT, Broker, Kafka, Millrace, Security, Settings

PROGRAMS = ROOT / "build" / "release"

# Those that Kafka's documentation gives for production, with the heap of its start script.
JVM_FLAGS = (
    "-server",
    "-Xms1g",
    "-Xmx1g",
    "-XX:MetaspaceSize=96m",
    "-XX:+UseG1GC",
    "-XX:MaxGCPauseMillis=20",
    "-XX:InitiatingHeapOccupancyPercent=35",
    "-XX:G1HeapRegionSize=16M",
    "-XX:MinMetaspaceFreeRatio=50",
    "-XX:MaxMetaspaceFreeRatio=80",
    "-XX:+ExplicitGCInvokesConcurrent",
)

# None touches the data path: they let Kafka be frozen for minutes, and free a deleted topic's space at once.
LONG_LIVED_KAFKA: Settings = {
    "broker.session.timeout.ms": 3_600_000,
    "log.initial.task.delay.ms": 0,
    "log.segment.delete.delay.ms": 100,
}


# Kafka holds up a transaction's first write until the one before has ended, and by default looks again after 20 ms.
PROMPT_TRANSACTIONS: Settings = {"add.partitions.to.txn.retry.backoff.ms": 2}


class Threads(NamedTuple):
    network: int
    io: int


DEFAULT_THREADS = Threads(network=3, io=8)


@dataclass(frozen=True)
class Stage:
    """Running brokers with an empty topic. `pids` are theirs and ZooKeeper's, if there is one."""

    brokers: Sequence[Broker]
    pids: Sequence[int]
    protocol: str
    topic: str

    @property
    def broker(self) -> Broker:
        """One that holds every partition."""
        return self.brokers[0]


class Floor(Broker):
    name = "floor"
    ready_text = "ready on "
    clean_exit_codes = (-signal.SIGTERM,)

    def _base_settings(self) -> Settings:
        return {"num.partitions": 1}

    def prepare(self) -> None:
        self.data_dir.mkdir(parents=True, exist_ok=True)

    def _command(self) -> list[str]:
        return [str(PROGRAMS / "bench_floor"), str(self.port), str(self.data_dir), str(self.settings["num.partitions"])]


@contextmanager
def discarded_afterwards(broker: Broker) -> Iterator[Broker]:
    """Kills the broker, since a clean stop would first write out data that nobody wants, and removes its folder."""
    try:
        yield broker
    except Exception as failure:
        if broker.log_path.exists():
            failure.add_note(f"The end of {broker.name}'s log:\n{broker.log_text()[-2000:]}")
        raise
    finally:
        broker.kill()
        # On a disk that discards freed blocks, each of thousands of partitions waits milliseconds for the device.
        with ThreadPoolExecutor(16) as pool:
            pool.map(shutil.rmtree, broker.data_dir.glob("*/"))
        if broker.folder.exists():
            shutil.rmtree(broker.folder)


class Contender(ABC):
    name: ClassVar[str]
    protocol: ClassVar[str] = "kafka"

    def __init__(
        self,
        scratch: Path,
        prefix: Sequence[str],
        stage_settings: Settings | None = None,
        security: Security | None = None,
    ) -> None:
        self._stage_settings = stage_settings or {}
        self._security = security
        self._scratch = scratch
        self._prefix = prefix
        self._serial = itertools.count()

    def new_folder(self) -> Path:
        return self._scratch / f"{self.name}{next(self._serial)}"

    @abstractmethod
    def new_broker(self) -> Broker:
        """One with default settings and no data, not yet started."""

    @abstractmethod
    def stage(self, load: Load) -> AbstractContextManager[Stage]:
        """Makes ready for one run, and afterwards leaves no data and nothing running."""


class MillraceContender(Contender):
    name = "millrace"

    def new_broker(self, settings: Settings | None = None) -> Broker:
        return Millrace(self.new_folder(), settings, prefix=self._prefix, security=self._security)

    @contextmanager
    def stage(self, load: Load) -> Iterator[Stage]:
        with discarded_afterwards(self.new_broker(self._stage_settings)) as broker:
            admin.create_topic([broker.start()], load.name, load.partitions, load.topic_settings)
            yield Stage([broker], [broker.pid], self.protocol, load.name)


class FloorContender(Contender):
    name = "floor"
    protocol = "floor"

    def new_broker(self, partitions: int = 1) -> Broker:
        return Floor(self.new_folder(), {"num.partitions": partitions}, prefix=self._prefix)

    @contextmanager
    def stage(self, load: Load) -> Iterator[Stage]:
        with discarded_afterwards(self.new_broker(load.partitions)) as broker:
            yield Stage([broker.start()], [broker.pid], self.protocol, load.name)


class KafkaContender(Contender):
    """The same JVMs serve every run, so that they stay warm. In between they are frozen, to cost the others nothing."""

    name = "kafka"

    def __init__(
        self,
        scratch: Path,
        prefix: Sequence[str],
        stage_settings: Settings | None = None,
        security: Security | None = None,
    ) -> None:
        super().__init__(scratch, prefix, stage_settings, security)
        self.threads: dict[str, Threads] = {}
        self._current_threads = DEFAULT_THREADS
        self._warm: list[Broker] = []

    def new_broker(self, settings: Settings | None = None) -> Broker:
        return Kafka(self.new_folder(), settings, prefix=self._prefix, jvm_flags=JVM_FLAGS, security=self._security)

    @contextmanager
    def _nodes_running(self) -> Iterator[list[Broker]]:
        with discarded_afterwards(
            self.new_broker({**LONG_LIVED_KAFKA, **PROMPT_TRANSACTIONS, **self._stage_settings})
        ) as broker:
            yield [broker.start()]

    def _signal(self, number: signal.Signals) -> None:
        for node in self._warm:
            os.kill(node.pid, number)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Stages exist only within this."""
        with self._nodes_running() as self._warm:
            self._signal(signal.SIGSTOP)
            yield

    @contextmanager
    def stage(self, load: Load) -> Iterator[Stage]:
        self._signal(signal.SIGCONT)
        self._resize(self.threads.get(load.name, DEFAULT_THREADS))
        topic = f"{load.name}{next(self._serial)}"
        admin.create_topic(self._warm, topic, load.partitions, load.topic_settings)
        yield Stage(self._warm, [node.pid for node in self._warm], self.protocol, topic)
        admin.delete_topic(self._warm, topic)
        self._signal(signal.SIGSTOP)

    def _resize(self, wanted: Threads) -> None:
        # One change may at most halve or double a pool.
        while (current := self._current_threads) != wanted:
            step = Threads(
                *(min(max(goal, (now + 1) // 2), now * 2) for goal, now in zip(wanted, current, strict=True))
            )
            for node in self._warm:
                admin.change_settings(node, {"num.network.threads": step.network, "num.io.threads": step.io})
            self._current_threads = step


CONTENDERS: dict[str, type[Contender]] = {
    "millrace": MillraceContender,
    "kafka": KafkaContender,
    "floor": FloorContender,
}
