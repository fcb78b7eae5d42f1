"""Checks on the brokers as processes: what they log, and what they hold on to."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

from faults.checker import Anomaly

MIB = 1 << 20
CRASH = re.compile(r"^.*(broken invariant|Sanitizer|runtime error:|terminate called|libc\+\+abi).*$", re.MULTILINE)
TREND_SAMPLES = 6


class Usage(NamedTuple):
    memory: int
    descriptors: int

    def __str__(self) -> str:
        return f"{self.memory / MIB:.1f} MiB, {self.descriptors} descriptors"


# A broker opens connections and starts pool threads as it needs them, and the allocator keeps some of what was freed.
ABOVE_FRESH = Usage(memory=32 * MIB, descriptors=96)
STEP = Usage(memory=2 * MIB, descriptors=8)


def usage_of(pid: int) -> Usage:
    """Counts anonymous memory only: the page cache is the kernel's."""
    [kib] = re.findall(r"RssAnon:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return Usage(int(kib) * 1024, len(os.listdir(f"/proc/{pid}/fd")))


def is_sanitized(binary: Path) -> bool:
    """A sanitizer holds freed memory back, so its memory says nothing."""
    with binary.open("rb") as file:
        return any(b"__asan_init" in line or b"__tsan_init" in line for line in file)


def crashes_in(name: str, log: str) -> list[Anomaly]:
    return [Anomaly("crash", f"{name} logged: {match[0]}") for match in CRASH.finditer(log)]


def _keeps_rising(values: Sequence[int], step: int) -> bool:
    """Pools and caches fill up and level off. A leak goes on through each third of the time."""
    third = len(values) // 3
    early, middle, late = (median(part) for part in (values[:third], values[third:-third], values[-third:]))
    return middle > early + step and late > middle + step


def growth(name: str, fresh: Usage, samples: Sequence[Usage]) -> Iterator[Anomaly]:
    """`samples` are of one process, each taken when a round's topics had gone, so they should all be alike."""
    for index, what in enumerate(Usage._fields):
        values = [sample[index] for sample in samples]
        if values[-1] > fresh[index] + ABOVE_FRESH[index]:
            yield Anomaly("growth", f"{what} of {name}: {values[-1]}, and {fresh[index]} before the first round")
        elif len(values) >= TREND_SAMPLES and _keeps_rising(values, STEP[index]):
            yield Anomaly("growth", f"{what} of {name}, round by round: {values}")
