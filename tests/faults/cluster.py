"""The processes of a campaign, and the faults that can be done to them."""

import contextlib
import logging
import os
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol, TypeVar

from faults.checker import Anomaly
from faults.health import MIB, crashes_in
from faults.plan import BROKERS, ON_DISKS, ON_LINKS, ZOOKEEPERS, Action, Fault
from faults.sandbox import DIES_WITH_PARENT, Loopback, Sandbox
from faults.wire import Door
from harness import Millrace, Settings, free_port
from harness.java import QUICK_START, java_command
from harness.zookeeper import ZooKeeperServer

T = TypeVar("T")

PATIENCE = 180
DISK_BYTES = 128 * MIB
RESERVE_BYTES = 8 * MIB
# Whatever takes minutes or days by default happens many times in a round.
SETTINGS: Settings = {
    "num.loops": 2,
    "auto.create.topics.enable": False,
    "min.insync.replicas": 2,
    "replica.lag.time.max.ms": 5000,
    "replica.selector.class": "org.apache.kafka.common.replica.RackAwareReplicaSelector",
    "leader.imbalance.check.interval.seconds": 10,
    "connections.max.idle.ms": 30_000,
    "log.dir.reserve.bytes": RESERVE_BYTES,
    "log.roll.ms": 15_000,
    "log.retention.check.interval.ms": 1000,
    "log.cleaner.backoff.ms": 1000,
    "log.cleaner.delete.retention.ms": 10_000,
    "log.cleaner.min.cleanable.ratio": "0.1",
    "offsets.topic.num.partitions": 3,
    "transaction.state.log.num.partitions": 3,
    "group.min.session.timeout.ms": 4000,
    "group.consumer.min.session.timeout.ms": 4000,
    "group.consumer.session.timeout.ms": 4000,
    "group.consumer.min.heartbeat.interval.ms": 500,
    "group.consumer.heartbeat.interval.ms": 500,
}

log = logging.getLogger(__name__)


class AnomalyError(Exception):
    def __init__(self, anomalies: Sequence[Anomaly]) -> None:
        self.anomalies = anomalies


class Process(Protocol):
    log_path: Path

    @property
    def pid(self) -> int: ...

    @property
    def exit_code(self) -> int | None: ...

    def kill(self) -> None: ...


class ClientProcess:
    def __init__(self, name: str, folder: Path, arguments: Sequence[str]) -> None:
        self.log_path = folder / f"{name}.log"
        self._name, self._arguments = name, arguments
        self._lives = 0
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        self._lives += 1
        java = java_command("FaultClient", (*QUICK_START, "-Xmx128m"))
        program = java if self._name.endswith("-java") else [sys.executable, "-m", "faults.clients"]
        command = [*program, self._name, str(self._lives), *self._arguments]
        with self.log_path.open("ab") as output:
            self._process = subprocess.Popen(
                [*DIES_WITH_PARENT, *command], stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )

    @property
    def pid(self) -> int:
        assert self._process
        return self._process.pid

    @property
    def exit_code(self) -> int | None:
        return None if self._process is None else self._process.poll()

    def kill(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.wait()
            self._process = None


class Cluster:
    """Everything is started from the main thread, whose end the children take for their parent's."""

    def __init__(self, folder: Path, network: Sandbox | Loopback) -> None:
        self.network = network
        self.dropped_packets = 0
        peers = [f"server.{n}={network.host(z)}:{free_port()}:{free_port()}" for n, z in enumerate(ZOOKEEPERS, start=1)]
        self.zookeepers = {
            name: ZooKeeperServer(folder / name, number, peers, host=network.host(name), prefix=network.prefix(name))
            for number, name in enumerate(ZOOKEEPERS, start=1)
        }
        for server in self.zookeepers.values():
            server.settings["autopurge.purgeInterval"] = 1
        connect = ",".join(server.address for server in self.zookeepers.values())
        self.brokers: dict[str, Millrace] = {}
        self.doors: dict[int, Door] = {}
        for number, name in enumerate(BROKERS, start=1):
            own: Settings = {
                **SETTINGS,
                "zookeeper.connect": connect,
                "node.id": number,
                "broker.rack": f"rack-{number}",
            }
            broker = Millrace(folder / name, own, host=network.host(name), prefix=network.prefix(name))
            self.brokers[name], self.doors[number] = broker, Door(number, broker.host, broker.port)
            if isinstance(network, Sandbox):
                network.mount_disk(broker.data_dir, DISK_BYTES)
        self.clients: dict[str, ClientProcess] = {}
        self._leaving: set[str] = set()
        self._exhaustions: Counter[str] = Counter()
        self._exhausted_at_start: dict[str, int] = {}

    @property
    def processes(self) -> dict[str, Process]:
        return {**self.zookeepers, **self.brokers, **self.clients}

    def start(self, name: str) -> None:
        if name in self.brokers:
            self.brokers[name].start(wait=False)
            self._exhausted_at_start[name] = self._exhaustions[name] - self._filler(name).exists()
        else:
            (self.zookeepers.get(name) or self.clients[name]).start()

    def start_clients(self, names: Sequence[str], folder: Path, seed: int, round_number: int) -> None:
        arguments = [str(seed), str(round_number), str(folder), *(broker.bootstrap for broker in self.brokers.values())]
        for name in names:
            self.clients[name] = ClientProcess(name, folder, arguments)
            self.start(name)

    def stop_clients(self, names: Sequence[str]) -> None:
        """One that takes long is killed, which the history allows for."""
        for name in names:
            self._ask_to_leave(name)
        deadline = time.monotonic() + 20
        while time.monotonic() < deadline and any(self.clients[name].exit_code is None for name in names):
            self.sleep_until(time.monotonic() + 0.05)
        for name in names:
            self.clients.pop(name).kill()
            self._leaving.remove(name)

    def kill_clients(self) -> None:
        self._leaving -= self.clients.keys()
        while self.clients:
            self.clients.popitem()[1].kill()

    def close(self) -> None:
        for process in self.processes.values():
            process.kill()

    def watch(self) -> None:
        """Raises if a process has ended unasked."""
        for name, process in self.processes.items():
            if process.exit_code is not None and name not in self._leaving:
                raise self._crash(name)

    def _crash(self, name: str) -> AnomalyError:
        process = self.processes[name]
        last_lines = "\n".join(process.log_path.read_text(errors="replace").splitlines()[-10:])
        return AnomalyError([Anomaly("crash", f"{name} exited with {process.exit_code}:\n{last_lines}")])

    def sleep_until(self, moment: float) -> None:
        self.watch()
        while (left := moment - time.monotonic()) > 0:
            time.sleep(min(left, 0.2))
            self.watch()

    def attempt(self, step: Callable[[], T], what: str) -> T:
        """Repeats `step` until it raises no OSError."""
        began = told = time.monotonic()
        while True:
            try:
                return step()
            except OSError as failure:
                if time.monotonic() > told + 10:
                    log.info("waiting for %s: %s", what, failure)
                    told = time.monotonic()
                if time.monotonic() > began + PATIENCE:
                    raise AnomalyError([Anomaly("no-progress", f"waited {PATIENCE} s for {what}: {failure}")]) from None
            self.sleep_until(time.monotonic() + 0.3)

    def turn_logs(self) -> list[Anomaly]:
        """Keeps one round's logs as `.previous` and starts new ones. Returns the crashes that the brokers logged."""
        crashes = []
        for name, process in self.processes.items():
            text = process.log_path.read_text(errors="replace")
            os.truncate(process.log_path, 0)
            process.log_path.with_suffix(".previous").write_text(text)
            crashes += crashes_in(name, text) if name in self.brokers else []
        return crashes

    def keep_disks(self) -> None:
        """Copies what would vanish with the mounts."""
        for name, broker in self.brokers.items():
            self._filler(name).unlink(missing_ok=True)
            if isinstance(self.network, Sandbox):
                shutil.copytree(broker.data_dir, broker.folder / "data-kept")

    def strike(self, fault: Fault, tag: str) -> None:
        self.watch()
        if fault.action in ON_LINKS:
            assert isinstance(self.network, Sandbox)
            self.network.cut(tag, fault.targets, fault.others)
            if fault.action == Action.CUT_BOTH_WAYS:
                self.network.cut(tag, fault.others, fault.targets)
            return
        for name in fault.targets:
            if fault.action in ON_DISKS:
                self._fill(name, leave=0 if fault.action == Action.EXHAUST else RESERVE_BYTES * 3 // 4)
            elif fault.action == Action.PAUSE:
                os.kill(self.processes[name].pid, signal.SIGSTOP)
            elif fault.action == Action.STOP:
                self._ask_to_leave(name)
            else:
                self.processes[name].kill()
            if fault.action == Action.WIPE:
                for entry in self.brokers[name].data_dir.glob("*"):
                    shutil.rmtree(entry) if entry.is_dir() else entry.unlink()

    def heal(self, fault: Fault, tag: str) -> bool:
        """Returns False, to be called again, while a server that was asked to stop is still at it."""
        if fault.action in ON_LINKS:
            assert isinstance(self.network, Sandbox)
            receivers = fault.others + (fault.targets if fault.action == Action.CUT_BOTH_WAYS else ())
            self.dropped_packets += self.network.mend(tag, receivers)
            return True
        for name in fault.targets:
            if fault.action in ON_DISKS:
                self._filler(name).unlink()
            elif fault.action == Action.PAUSE:
                os.kill(self.processes[name].pid, signal.SIGCONT)
            elif fault.action == Action.STOP and not self._has_left(name):
                return False
            else:
                self.start(name)
        return True

    def _ask_to_leave(self, name: str) -> None:
        self.watch()
        self._leaving.add(name)
        os.kill(self.processes[name].pid, signal.SIGTERM)

    def _has_left(self, name: str) -> bool:
        if (code := self.processes[name].exit_code) is None:
            return False
        if name in self.brokers:
            # The signal may come before its handler. With not a byte left, a stop is documented to fail.
            starved = self._exhaustions[name] > self._exhausted_at_start[name]
            if code not in (0, -signal.SIGTERM) and not (code == 1 and starved):
                raise self._crash(name)
        self._leaving.remove(name)
        return True

    def _filler(self, name: str) -> Path:
        return self.brokers[name].data_dir / "filler"

    def _fill(self, name: str, leave: int) -> None:
        """Takes the space as another program would."""
        assert isinstance(self.network, Sandbox), "only a disk of the campaign's own may be filled"
        self._exhaustions[name] += not leave
        with self._filler(name).open("ab", buffering=0) as file, contextlib.suppress(OSError):
            while (spare := shutil.disk_usage(file.name).free - leave) > 0:
                os.posix_fallocate(file.fileno(), os.fstat(file.fileno()).st_size, min(spare, MIB))
