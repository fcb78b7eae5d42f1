"""Runs each C++ test in tests/interop/library, and does to the brokers what it asks."""

import itertools
import re
import subprocess

import pytest

from harness.paths import ROOT

TESTS = [
    pytest.param(source.stem, f"{suite}.{test}", id=f"{suite}.{test}")
    for source in sorted((ROOT / "tests" / "interop" / "library").glob("*_test.cpp"))
    for suite, test in re.findall(r"^TEST(?:_F)?\((\w+),\s+(\w+)\)", source.read_text(), re.MULTILINE)
]

_numbers = itertools.count()


def answer(cluster, clients, request):
    match request:
        case ["bootstrap"]:
            return cluster.bootstrap
        case ["name"]:
            return f"library-{next(_numbers)}"
        case ["topic", partitions]:
            layout = [[1 + (index + step) % 3 for step in range(3)] for index in range(int(partitions))]
            # Some records are dated 1970, and retention would take them from under their readers.
            return clients.create_topic(f"library-{next(_numbers)}", *layout, configs={"retention.ms": -1}).name
        case ["leader", topic, index]:
            return cluster.leader(topic, int(index))
        case ["kill" | "start" | "pause" | "resume" as action, node]:
            getattr(cluster, action)(int(node))
            return "done"
    raise ValueError(f"unknown request: {request}")


@pytest.mark.parametrize(("program", "test"), TESTS)
def test_library(cluster, clients, program, test):
    command = [ROOT / "build" / "asan" / f"library_{program}", f"--gtest_filter={test}"]
    output = []
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, errors="replace") as run:
        try:
            for line in run.stdout:
                output.append(line)
                if line.startswith("@rig "):
                    print(answer(cluster, clients, line.split()[1:]), file=run.stdin, flush=True)
            run.wait()
        finally:
            run.kill()
            print(*(line for line in output if line.strip()), sep="")
    assert run.returncode == 0
    assert "[  PASSED  ] 1 test.\n" in output
