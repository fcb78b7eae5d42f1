"""Short campaigns on a real cluster, run as `./dev faults` runs them."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from faults.plan import KINDS
from faults.sandbox import DIES_WITH_PARENT, PATH, NoNamespacesError, Sandbox, entrance, namespaces
from harness import ROOT

# A campaign bounds each of its waits, and says more about a stall than pytest could.
pytestmark = pytest.mark.timeout(1800)

SKIPPING = "Skipping link faults and full disks: namespaces cannot be made here"


def python(*words, prefix=(), **environment):
    environment = os.environ | {"PYTHONPATH": str(ROOT / "tests"), "PATH": PATH} | environment
    command = [*DIES_WITH_PARENT, *prefix, sys.executable, *map(str, words)]
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    return done.returncode, done.stdout


def campaign(folder, *words, **environment):
    return python("-m", "faults", "--folder", folder / "runs", *words, **environment)


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def processes_in(folder):
    """Servers run in their own folders."""
    return [link for link in Path("/proc").glob("[0-9]*/cwd") if os.path.realpath(link).startswith(str(folder))]


def test_one_fault_of_every_kind(tmp_path):
    status, output = campaign(tmp_path, "--seed", 27, "--faults", len(KINDS))
    assert status == 0, output
    assert f"Passed: {len(KINDS)} faults" in output
    assert list((tmp_path / "runs").iterdir()) == processes_in(tmp_path) == []
    if SKIPPING in output:
        pytest.skip(f"the other faults passed. {output.splitlines()[0]}")
    assert all(f"1 {kind}" in output for kind in KINDS)
    assert re.search(r" [1-9][\d,]* dropped packets", output)


def test_without_namespaces_the_other_faults_still_run(tmp_path):
    script(tmp_path / "unshare", "echo 'unshare: Operation not permitted' >&2; exit 1")
    status, output = campaign(tmp_path, "--seed", 1, "--faults", 3, PATH=f"{tmp_path}:{PATH}")
    assert status == 0, output
    assert f"{SKIPPING} (unshare: Operation not permitted)." in output
    assert "Passed: 3 faults" in output
    assert processes_in(tmp_path) == []


def test_a_crash_fails_the_run_and_keeps_its_logs(tmp_path):
    broker = script(tmp_path / "broker", "echo 'last words'; exit 134")
    status, output = campaign(tmp_path, "--seed", 5, MILLRACE_BINARY=str(broker))
    assert status == 1
    assert re.search(r"crash: broker-\d exited with 134:\nlast words", output), output
    [kept] = (tmp_path / "runs").iterdir()
    assert f"Failed with seed 5. See {kept}." in output
    assert "last words" in (kept / "anomalies.txt").read_text()
    assert processes_in(tmp_path) == []


def test_no_sandbox_is_made_outside_new_namespaces(tmp_path):
    with pytest.raises(RuntimeError, match="refusing"):
        Sandbox(tmp_path / "absent", [], namespaces())


# Sends datagrams to an echo, and prints those that it heard, those that came back and how many were dropped.
CUTS = """
import socket, subprocess, sys
from pathlib import Path
from faults.sandbox import Sandbox

ECHO = '''
import socket
s = socket.socket(type=socket.SOCK_DGRAM); s.bind(("", 7)); print(flush=True)
while True: data, peer = s.recvfrom(99); s.sendto(data, peer); print(data.decode(), flush=True)
'''
box = Sandbox(Path(sys.argv[1]), ["echo"], sys.argv[2])
echo = subprocess.Popen([*box.prefix("echo"), sys.executable, "-c", ECHO], stdout=subprocess.PIPE, text=True)
echo.stdout.readline()
mine = socket.socket(type=socket.SOCK_DGRAM)
mine.connect((box.host("echo"), 7))
mine.send(b"first")
print(echo.stdout.readline().strip(), mine.recv(99).decode())
box.cut("back", ["echo"], ["clients"])
mine.send(b"unanswered")
print(echo.stdout.readline().strip(), box.mend("back", ["clients"]))
box.cut("forth", ["clients"], ["echo"])
mine.send(b"unheard")
print(box.mend("forth", ["echo"]))
mine.send(b"last")
print(echo.stdout.readline().strip(), mine.recv(99).decode())
"""


def test_a_cut_drops_one_direction_until_it_is_mended(tmp_path):
    try:
        prefix = entrance()
    except NoNamespacesError as refusal:
        pytest.skip(f"namespaces cannot be made here ({refusal})")
    assert python("-c", CUTS, tmp_path, namespaces(), prefix=prefix) == (0, "first first\nunanswered 1\n1\nlast last\n")
