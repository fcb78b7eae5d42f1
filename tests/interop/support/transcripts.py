"""Runs the commands in a page's console blocks, and holds them to the output that it shows."""

import os
import re
import subprocess

from harness import ROOT, millrace_binary

FOUND_A_PROBLEM = 3


def transcript(page):
    """Each command with its output."""
    blocks = re.findall(r"```console\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    steps = [step.partition("\n")[::2] for block in blocks for step in re.split(r"(?m)^\$ ", block)[1:]]
    assert steps
    return steps


def check(command, shown, bootstrap):
    """Spacing is ignored, and `...` stands for anything."""
    variables = {"PATH": f"{millrace_binary().parent}:{os.environ['PATH']}", "MILLRACE_BROKERS": bootstrap}
    done = subprocess.run(
        ["bash", "-o", "pipefail", "-c", command.replace("127.0.0.1:9092", bootstrap)],
        env=os.environ | variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=120,
    )
    report = f"$ {command}\n{done.stdout}{done.stderr}"
    assert done.returncode in (0, FOUND_A_PROBLEM), report
    # A client may warn of a dead broker before it says what it did.
    printed = done.stdout or "".join(done.stderr.splitlines()[-1:])
    pattern = ".*".join(re.escape(" ".join(part.split())) for part in shown.split("..."))
    assert re.fullmatch(pattern, " ".join(printed.split())), report
