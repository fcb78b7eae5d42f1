"""What every broker process has in common."""

import os
import signal
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar, Self

from harness.process import free_port, wait_until
from harness.security import ADMIN, ADMIN_LISTENER, Login, Security

Settings = Mapping[str, str | int | bool]


class BrokerError(RuntimeError):
    """A broker did not start, or did not stop, as it should."""


class Broker(ABC):
    """One node, on loopback by default. `folder` holds its log and, in `data_dir`, its data; both outlive a restart.

    `prefix` goes before the command, and must exec it as taskset does, so that `pid` is the broker's own.
    """

    name: ClassVar[str]
    ready_text: ClassVar[str]
    clean_exit_codes: ClassVar[tuple[int, ...]]

    def __init__(
        self,
        folder: Path,
        settings: Settings | None = None,
        *,
        host: str = "127.0.0.1",
        port: int | None = None,
        prefix: Sequence[str] = (),
        security: Security | None = None,
    ) -> None:
        self.folder = folder
        self.data_dir = folder / "data"
        self.log_path = folder / f"{self.name}.log"
        self.host = host
        self.port = port or free_port()
        self.bootstrap = f"{host}:{self.port}"
        self.prefix = list(prefix)
        self.security = security
        self.ports = {name: free_port() for name in security.listeners_added} if security else {}
        self.ports["PLAINTEXT"] = self.port
        self.settings = {**self._base_settings(), **(settings or {})}
        if security:
            added = [f"{name}://{self.address(name)}" for name in security.listeners_added]
            listeners = ",".join([str(self.settings["listeners"]), *added])
            self.settings = {**self._security_settings(security), **self.settings, "listeners": listeners}
        self._process: subprocess.Popen[bytes] | None = None
        self._log_start = 0

    @abstractmethod
    def _base_settings(self) -> Settings: ...

    def _security_settings(self, security: Security) -> Settings:
        return security.settings()

    @abstractmethod
    def _command(self) -> list[str]: ...

    def address(self, listener: str) -> str:
        return f"{self.host}:{self.ports[listener]}"

    @property
    def admin_door(self) -> tuple[int, Login | None]:
        """A port on which everything is allowed, and the login that it takes."""
        return (self.ports[ADMIN_LISTENER], ADMIN) if self.security and self.security.authorizer else (self.port, None)

    def _setting_lines(self) -> list[str]:
        return [f"{k}={str(v).lower() if isinstance(v, bool) else v}" for k, v in self.settings.items()]

    def prepare(self) -> None:
        """Does what must come before a start. `start` calls it; call it first to keep it out of a measurement."""
        self.folder.mkdir(parents=True, exist_ok=True)

    def start(self, *, wait: bool = True) -> Self:
        if self.running:
            raise BrokerError(f"{self.name} is already running")
        self.prepare()
        environment = {k: v for k, v in os.environ.items() if not k.startswith("KAFKA_")}
        with self.log_path.open("ab") as log:
            self._log_start = log.tell()
            self._process = subprocess.Popen(
                [*self.prefix, *self._command()],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.folder,
                env=environment,
            )
        if wait:
            self.wait_until_ready()
        return self

    def wait_until_ready(self, timeout: float = 120) -> None:
        def ready() -> bool:
            if not self.running:
                raise BrokerError(f"{self.name} exited while starting:\n{self.log_text()[-4000:]}")
            return self.ready_text in self.log_text()

        try:
            wait_until(ready, f"{self.name} to start", timeout)
        except BaseException:
            self.kill()
            raise

    def stop(self, timeout: float = 60) -> None:
        """Sends SIGTERM. Raises unless the broker was still alive and then exits cleanly."""
        if self._process is None:
            return
        process = self._process
        try:
            process.send_signal(signal.SIGTERM)
            code = process.wait(timeout)
        finally:
            self.kill()
        if code not in self.clean_exit_codes:
            raise BrokerError(f"{self.name} exited with {code}:\n{self.log_text()[-4000:]}")

    def kill(self) -> None:
        """Sends SIGKILL and waits for the end."""
        if self._process is not None:
            self._process.kill()
            self._process.wait()
            self._process = None

    def restart(self, *, kill: bool = False) -> None:
        if kill:
            self.kill()
        self.stop()
        self.start()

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
            raise BrokerError(f"{self.name} is not running")
        return self._process.pid

    def log_text(self) -> str:
        """What the broker has printed since its latest start."""
        with self.log_path.open("rb") as log:
            log.seek(self._log_start)
            return log.read().decode(errors="replace")

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()
