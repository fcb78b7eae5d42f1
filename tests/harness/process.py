"""Ports, child processes and waiting."""

import secrets
import shlex
import socket
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

# Below those that the kernel gives to outgoing connections, one of which could take a port before its broker does.
_PORTS = range(12_000, 32_768)
_ports_given: set[int] = set()


def free_port() -> int:
    """Returns an unused loopback port, never the same one twice: a stopped broker may want its own back."""
    while True:
        port = secrets.choice(_PORTS)
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        if port not in _ports_given:
            _ports_given.add(port)
            return port


def wait_until(condition: Callable[[], T | None], what: str, timeout: float = 60, interval: float = 0.02) -> T:
    """Polls `condition` and returns its first true result."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what}")
        time.sleep(interval)
    return result


def run(command: Sequence[str | Path], stdin: bytes = b"", timeout: float = 120) -> bytes:
    """Runs a command to its end and returns its output. A failure raises, with what the command printed."""
    done = subprocess.run(command, input=stdin, capture_output=True, timeout=timeout, check=False)
    if done.returncode != 0:
        printed = (done.stdout[-2000:] + done.stderr[-6000:]).decode(errors="replace")
        raise RuntimeError(f"{shlex.join(map(str, command))} exited with {done.returncode}:\n{printed}")
    return done.stdout
