"""Runs ./dev demo's tour, which checks its own claims."""

import os
import re
import subprocess
import sys

import pytest

from harness import ROOT


@pytest.mark.millrace_only
def test_the_tour_runs_to_its_end_and_leaves_nothing(tmp_path):
    # The address is wrong on purpose: the tour must use its own cluster, whatever the user has set.
    own = {"PYTHONPATH": f"{ROOT / 'tests'}:{ROOT / 'tools'}", "TMPDIR": str(tmp_path), "MILLRACE_BROKERS": ":x"}
    command = [sys.executable, "-m", "demo", "--no-pauses"]
    with subprocess.Popen(command, env=os.environ | own, stdout=subprocess.PIPE, text=True) as tour:
        try:
            printed, _ = tour.communicate(timeout=150)
        finally:
            tour.terminate()  # Not a kill, so that it ends its brokers.
    print(printed)
    assert tour.returncode == 0
    _, *scenes = re.split(r"^=+$", printed, flags=re.MULTILINE)
    assert [len(re.findall("^checked: ", scene, re.MULTILINE)) for scene in scenes] == [2, 2, 2, 3, 2, 2]
    assert list(tmp_path.iterdir()) == []
