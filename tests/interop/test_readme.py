"""Runs the README's first steps as they are written, on their default ports in a network of the test's own."""

import re
import subprocess

import pytest

from harness import ROOT

pytestmark = pytest.mark.millrace_only

ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--kill-child"]


def test_dev_run_serves_the_commands_that_follow_it(tmp_path):
    if subprocess.run([*ISOLATED, "true"], check=False).returncode != 0:
        pytest.skip("namespaces cannot be made")
    readme = (ROOT / "README.md").read_text()
    [commands] = re.findall(r"With `./dev run` going.*?```sh\n(.*?)```", readme, re.DOTALL)
    script = f"""
        ip link set lo up
        "$0/dev" run &
        until (: <>/dev/tcp/127.0.0.1/9092) 2>/dev/null; do kill -0 $!; sleep 0.1; done
        cd "$0"
        {commands}
    """
    done = subprocess.run(
        [*ISOLATED, "bash", "-e", "-c", script, ROOT], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "hello" in done.stdout.splitlines()
    assert (tmp_path / "millrace-data" / "greetings-0").is_dir()
