"""Apache ZooKeeper as child processes on loopback: one server, or an ensemble."""

import shutil
import socket
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from harness.java import QUICK_START
from harness.paths import DEPS
from harness.process import free_port, wait_until

SETTINGS = {
    "tickTime": 200,
    "syncLimit": 10,
    "initLimit": 100,
    "maxSessionTimeout": 60_000,
    "maxClientCnxns": 0,
    "admin.enableServer": "false",
    "4lw.commands.whitelist": "srvr,mntr",
}
JVM_FLAGS = (*QUICK_START, "-Xmx256m", "-Dzookeeper.preAllocSize=1024")


class ZooKeeperServer:
    """`folder` holds its settings, its log and, in `data_dir`, its data. `prefix` is as for a Broker."""

    def __init__(
        self, folder: Path, number: int, peers: Sequence[str], *, host: str = "127.0.0.1", prefix: Sequence[str] = ()
    ) -> None:
        self.folder = folder
        self.data_dir = folder / "data"
        self.log_path = folder / "zookeeper.log"
        self.number = number
        self.host = host
        self.port = free_port()
        self.address = f"{host}:{self.port}"
        self.settings = dict(SETTINGS)
        self._prefix = prefix
        self._peers = peers
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        """Does not wait, since a member of an ensemble serves only once most are up."""
        if self.running:
            return
        self.data_dir.mkdir(parents=True, exist_ok=True)
        (self.data_dir / "myid").write_text(f"{self.number}\n")
        own = {"clientPortAddress": self.host, "clientPort": self.port, "dataDir": self.data_dir.resolve()}
        settings = {**self.settings, **own}
        lines = [*(f"{name}={value}" for name, value in settings.items()), *self._peers]
        (self.folder / "zoo.cfg").write_text("".join(f"{line}\n" for line in lines))
        main = "quorum.QuorumPeerMain" if self._peers else "ZooKeeperServerMain"
        command = [*self._prefix, "java", *JVM_FLAGS, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
        command += ["-cp", f"{DEPS / 'zookeeper' / 'libs'}/*", f"org.apache.zookeeper.server.{main}", "./zoo.cfg"]
        with self.log_path.open("ab") as log:
            self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=self.folder)

    def stop(self) -> None:
        if self._process is not None:
            self._process.terminate()
            try:
                self._process.wait(30)
            finally:
                self.kill()

    def kill(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.wait()
            self._process = None

    def wipe(self) -> None:
        """Kills it and removes its data."""
        self.kill()
        shutil.rmtree(self.data_dir)

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    @property
    def exit_code(self) -> int | None:
        """Set if the process has ended and neither `stop` nor `kill` has been called since."""
        return None if self._process is None else self._process.poll()

    @property
    def pid(self) -> int:
        if self._process is None:
            raise RuntimeError(f"ZooKeeper {self.number} is not running")
        return self._process.pid

    def mode(self) -> str | None:
        """`standalone`, `leader` or `follower`; None while it does not serve."""
        if self._process is None:
            return None
        if not self.running:
            raise RuntimeError(f"ZooKeeper {self.number} exited:\n{self.log_path.read_text()[-4000:]}")
        return self._ask("srvr", "Mode: ")

    def ephemeral_count(self) -> int | None:
        count = self._ask("mntr", "zk_ephemerals_count\t")
        return None if count is None else int(count)

    def _ask(self, command: str, label: str) -> str | None:
        try:
            with socket.create_connection((self.host, self.port), timeout=2) as connection:
                connection.sendall(command.encode())
                with connection.makefile() as reply:
                    lines = reply.read().splitlines()
        except OSError:
            return None
        return next((line.removeprefix(label) for line in lines if line.startswith(label)), None)


class ZooKeeper:
    """`connect` is the value for zookeeper.connect; add a chroot to share one ZooKeeper among clusters."""

    def __init__(self, folder: Path, size: int = 1) -> None:
        numbers = range(1, size + 1)
        peers = [f"server.{n}=127.0.0.1:{free_port()}:{free_port()}" for n in numbers] if size > 1 else []
        self.servers = [ZooKeeperServer(folder / f"zookeeper-{n}", n, peers) for n in numbers]
        self.connect = ",".join(server.address for server in self.servers)

    def start(self) -> Self:
        """Starts the servers that are not running, and waits until all serve."""
        try:
            for server in self.servers:
                server.start()
            wait_until(lambda: all(server.mode() for server in self.servers), "ZooKeeper to start", 120, 0.1)
        except BaseException:
            self.kill()
            raise
        return self

    def leader(self) -> ZooKeeperServer:
        """Waits until there is one."""

        def find() -> ZooKeeperServer | None:
            return next((server for server in self.servers if server.mode() in ("leader", "standalone")), None)

        return wait_until(find, "ZooKeeper to elect a leader", 120, 0.1)

    def stop(self) -> None:
        for server in self.servers:
            server.stop()

    def kill(self) -> None:
        for server in self.servers:
            server.kill()

    def wipe(self) -> None:
        """Kills every server and removes its data. `start` brings them back empty, on the same ports."""
        for server in self.servers:
            server.wipe()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.kill()
