"""Narrates, runs the commands that it shows, and checks claims."""

import json
import os
import shlex
import subprocess
import sys
import textwrap
import time
from pathlib import Path
from typing import Any

from harness import ROOT, millrace_binary, run
from harness.cluster import Cluster
from harness.programs import Program

WIDTH = 100
WORDS_A_SECOND = 3.5
BOLD, GREEN, CYAN = 1, 32, 36


class Stage:
    """Commands find `millrace` and the examples on their PATH, and the cluster in MILLRACE_BROKERS."""

    def __init__(self, cluster: Cluster, links: Path, pauses: bool) -> None:
        self.cluster = cluster
        self.checks = 0
        self._pauses = pauses
        self._colours = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
        links.mkdir()
        (links / "millrace").symlink_to(millrace_binary())
        folders = [links, ROOT / "build" / "release" / "examples", os.environ["PATH"]]
        os.environ.update(PATH=os.pathsep.join(map(str, folders)), MILLRACE_BROKERS=cluster.bootstrap)

    def _print(self, text: str, colour: int | None = None) -> None:
        print(f"\x1b[{colour}m{text}\x1b[0m" if colour and self._colours else text, flush=True)

    def _pause(self, seconds: float) -> None:
        if self._pauses:
            time.sleep(seconds)

    def _narrate(self, text: str, colour: int | None = None) -> None:
        self._print(textwrap.fill(text, WIDTH), colour)
        self._pause(len(text.split()) / WORDS_A_SECOND)

    def title(self, text: str) -> None:
        self._print(f"\n{text}\n{'=' * len(text)}", BOLD)

    def say(self, text: str) -> None:
        self._print("")
        self._narrate(text)

    def check(self, claim: str, seen: object, expected: object) -> None:
        """Makes the claim only if it is true."""
        if seen != expected:
            raise RuntimeError(f'"{claim}" is not so: saw {seen!s:.500}, expected {expected!s:.500}')
        self.checks += 1
        self._narrate(f"checked: {claim}", GREEN)

    def show_command(self, command: str) -> None:
        self._print(f"$ {command}", CYAN)

    def show_output(self, lines: list[str]) -> list[str]:
        for line in lines:
            self._print(f"  {line}")
        self._pause(min(1 + 0.25 * len(lines), 4))
        return lines

    def run(self, command: str, exit_codes: tuple[int, ...] = (0,)) -> list[str]:
        """Shows a shell command and all that it prints. Returns the lines of its standard output."""
        self.show_command(command)
        shell = ["bash", "-o", "pipefail", "-c", command]
        done = subprocess.run(shell, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60, check=False)
        self.show_output((done.stdout + done.stderr).splitlines())
        if done.returncode not in exit_codes:
            raise RuntimeError(f"{command} exited with {done.returncode}")
        return done.stdout.splitlines()

    def start(self, command: str) -> Program:
        self.show_command(f"{command} &")
        return Program(words_of(command))

    def kill_broker(self, node: int) -> None:
        self.show_command(f"kill -9 {self.cluster.brokers[node].pid}  # broker {node}")
        self.cluster.kill(node)


def words_of(command: str) -> list[str]:
    return shlex.split(os.path.expandvars(command))


def ask(command: str) -> list[Any]:
    """Runs a `millrace` command off stage, for its JSON."""
    return [json.loads(line) for line in run([*words_of(command), "--json"]).splitlines()]
