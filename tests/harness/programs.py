"""Client programs that run in the background until they are stopped or killed."""

import fcntl
import os
import shlex
import subprocess
import sys
import tempfile
import termios
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, Self

from harness.process import wait_until

Command = Sequence[str | Path]


def _text_of(file: IO[bytes]) -> str:
    """Leaves alone the position, which the child shares."""
    return os.pread(file.fileno(), os.fstat(file.fileno()).st_size, 0).decode(errors="replace")


class Program:
    """Leaving a `with` block kills it."""

    def __init__(self, command: Command, stdout: int | None = None) -> None:
        self._command = shlex.join(map(str, command))
        self._output, self._errors = tempfile.TemporaryFile(), tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=self._output if stdout is None else stdout, stderr=self._errors
        )

    @property
    def pid(self) -> int:
        return self._process.pid

    def _ended(self) -> RuntimeError:
        return RuntimeError(f"{self._command} exited with {self._process.returncode}:\n{self.errors()}")

    def lines(self) -> list[str]:
        """The whole lines that it has printed so far."""
        return _text_of(self._output).split("\n")[:-1]

    def errors(self) -> str:
        return _text_of(self._errors)

    def feed(self, text: str) -> None:
        assert self._process.stdin
        self._process.stdin.write(text.encode())
        self._process.stdin.flush()

    def wait_until(self, condition: Callable[[], object], what: str) -> None:
        """Raises if the program ends first."""

        def holds() -> bool:
            if self._process.poll() is not None:
                raise self._ended()
            return bool(condition())

        wait_until(holds, what)

    def wait_for_line(self, line: str) -> None:
        self.wait_until(lambda: line in self.lines(), f"{self._command} to print {line}")

    def stop(self) -> list[str]:
        """Sends SIGTERM, and then does as `finish`."""
        self._process.terminate()
        return self.finish()

    def finish(self) -> list[str]:
        """Ends the input, and raises unless the program then exits with 0. Returns all its lines."""
        self._process.communicate(timeout=60)
        if self._process.returncode != 0:
            raise self._ended()
        return self.lines()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._output, self._errors, self._process:
            self._process.kill()


def kill_after(command: Command, length: int, also: Callable[[], object] = lambda: True) -> list[str]:
    """Sends SIGKILL once the program has printed `length` bytes and `also` holds. Returns the lines.

    The program cannot get past its next line, however long this takes: its output is a pipe with no more room.
    """
    reader, writer = os.pipe()
    try:
        capacity = fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 1)  # Rounded up to one page.
        filler = os.write(writer, bytes(capacity - length))

        def full() -> bool:
            return int.from_bytes(fcntl.ioctl(reader, termios.FIONREAD, bytes(4)), sys.byteorder) == capacity

        with Program(command, stdout=writer) as program:
            program.wait_until(lambda: full() and also(), "the moment to kill")
        return os.read(reader, capacity)[filler:].decode().splitlines()
    finally:
        os.close(reader)
        os.close(writer)
