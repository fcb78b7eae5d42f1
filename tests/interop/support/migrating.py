"""Runs `millrace migrate`, and reads both of its clusters with a client that is not Millrace's."""

import json
import shlex
import subprocess

from harness import millrace_binary, run
from harness.programs import Program

FAILURE, USAGE, DIFFERS = 1, 2, 3
CUT_OVER = "--cut-over --yes --quiet-for 200ms"


class Follower(Program):
    def events(self, kind):
        return [event for event in map(json.loads, self.lines()) if event["event"] == kind]

    def wait_for_text(self, kind, part):
        self.wait_until(lambda: any(part in event["text"] for event in self.events(kind)), f"a {kind} with {part!r}")

    def wait_for_obstacle(self, part):
        self.wait_until(lambda: any(part in (event["obstacle"] or "") for event in self.events("progress")), part)


class Migration:
    """`source` and `target` are addresses. `flags` go with every command."""

    def __init__(self, source, target, flags=""):
        self.sides = ["--from", source, "--to", target]
        # A busy machine may take longer to answer than a person would wait.
        self.flags = f"--refresh 100ms --to-setting default.api.timeout.ms=90s {flags}"

    def command(self, flags):
        sides = self.sides[2:] if "--source-lost" in flags else self.sides
        return [millrace_binary(), "migrate", *sides, *shlex.split(f"{self.flags} {flags}")]

    def follow(self, flags=""):
        return Follower(self.command(f"--json {flags}"))

    def __call__(self, flags, status=0):
        """Returns all that it printed."""
        done = subprocess.run(self.command(flags), input="", capture_output=True, text=True, timeout=170, check=False)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stderr + done.stdout

    def events(self, flags, kind, status=0):
        lines = self(f"--json {flags}", status).splitlines()
        return [event for line in lines if line.startswith("{") and (event := json.loads(line))["event"] == kind]


def dump(bootstrap, topic, isolation="read_committed"):
    """Each record as `partition offset timestamp key value headers`, in order of partition and offset."""
    settings = ["-X", f"isolation.level={isolation}", "-X", "fetch.wait.max.ms=10"]
    text = run(["kcat", "-q", "-b", bootstrap, "-C", "-t", topic, "-e", "-Z", "-f", "%p %o %T %k %s %h\n", *settings])
    return sorted(text.decode().splitlines(), key=lambda line: [int(word) for word in line.split()[:2]])
