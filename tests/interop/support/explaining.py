"""Runs `millrace explain`, always against brokers that the test names."""

import json
import re
import shlex
import subprocess

from harness import millrace_binary, wait_until

FAILURE, USAGE, PROBLEMS = 1, 2, 3


def millrace(brokers, *words):
    command = [millrace_binary(), *map(str, words), "-b", brokers]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60, check=False)


class Explanation:
    def __init__(self, brokers, *words):
        done = millrace(brokers, "explain", *words, "--json")
        assert done.stderr == ""
        self.report = json.loads(done.stdout)
        self.summary, self.unseen = self.report["summary"], self.report["unseen"]
        self.problems, self.notes = (
            [each["code"] for each in self.report["findings"] if each["severity"] == severity]
            for severity in ("problem", "note")
        )
        assert self.report["healthy"] == (not self.problems)
        assert done.returncode == (PROBLEMS if self.problems else 0)

    def __repr__(self):
        return json.dumps(self.report)

    def __contains__(self, code):
        return code in self.problems + self.notes

    def __getitem__(self, code):
        """The text and the fix of the first finding with this code."""
        assert code in self, self
        finding = next(each for each in self.report["findings"] if each["code"] == code)
        return f"{finding['text']} {finding['fix'] or ''}"

    def command(self, code):
        """The words of the first command that a finding offers."""
        return shlex.split(re.search("`((?:millrace |kafka-).*?)`", self[code])[1])


def wait_for_finding(code, brokers, *words):
    def found():
        explanation = Explanation(brokers, *words)
        return explanation if code in explanation else None

    return wait_until(found, f"explain to find {code}", interval=0.1)
