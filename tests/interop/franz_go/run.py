"""Runs the tests of franz-go's pkg/kgo, as they are, against three brokers."""

import argparse
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

from harness import DEPS, ROOT, Login, Security
from harness.cluster import Cluster
from harness.cluster_kinds import CLUSTERS

FOLDER = ROOT / "build" / "franz-go"
RECORDS = 50_000

SCRAM_USER = Login("kgo", "kgo-secret", "SCRAM-SHA-256")
SECURITY = Security({"SCRAM": "SASL_PLAINTEXT"}, scram_users=[SCRAM_USER])

SHARE_GROUPS = "share groups are not advertised"
# The suite skips these by itself. Any other skip is a failure.
LEFT_OUT = {
    "TestOAuthAuth": "OAUTHBEARER is not offered",
    "TestShareGroup": SHARE_GROUPS,
    "TestShareGroupETL": SHARE_GROUPS,
    "TestShareGroupAckOnClose": SHARE_GROUPS,
    "TestShareGroupOffsetsAdmin": SHARE_GROUPS,
    "TestConsumeRegexShareSkipsInternal": SHARE_GROUPS,
    "TestIssueProduceBrokerTooOldFailsRecords": "it needs Produce v2 unlisted, and Kafka lists that too",
}
BALANCERS = ("range", "range/848", "sticky/848", "sticky/848/static", "cooperative-sticky", "cooperative-sticky/static")
REQUIRED = [f"{test}/{balancer}" for test in ("TestGroupETL", "TestTxnEtl") for balancer in BALANCERS]
# After a commit is refused as stale, a subtest prints this and passes without counting its records.
UNCHECKED = "skipping validation"


def run_suite(cluster: Cluster, pattern: str, minutes: int) -> tuple[int, str]:
    """Returns the suite's exit code and its report."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("KGO_TEST_")}
    environment |= {"KGO_SEEDS": cluster.bootstrap, "KGO_TEST_RECORDS": str(RECORDS)}
    environment["KGO_TEST_SCRAM_SEEDS"] = cluster.address("SCRAM")
    environment["KGO_TEST_SCRAM"] = f"{SCRAM_USER.user}:{SCRAM_USER.password}"
    command: list[str | Path] = [DEPS / "bin" / "kgo.test", "-test.v", f"-test.run={pattern}"]
    command.append(f"-test.timeout={minutes}m")
    with (FOLDER / "tests.log").open("wb") as report, (FOLDER / "clients.log").open("wb") as log:
        code = subprocess.call(command, stdout=report, stderr=log, cwd=DEPS / "kgo", env=environment)
    return code, (FOLDER / "tests.log").read_text(errors="replace")


def verdicts_in(report: str) -> dict[str, str]:
    """A test that began and never ended, as after a panic or a timeout, has failed."""
    begun = dict.fromkeys(re.findall(r"^=== RUN +(\S+)", report, re.MULTILINE), "FAIL")
    return begun | {test: verdict for verdict, test in re.findall(r"--- (PASS|FAIL|SKIP): (\S+) \(", report)}


def problems_in(report: str, required: list[str]) -> list[str]:
    verdicts = verdicts_in(report)
    problems = [f"{test} failed" for test, verdict in verdicts.items() if verdict == "FAIL"]
    problems += [f"{test} was skipped" for test, got in verdicts.items() if got == "SKIP" and test not in LEFT_OUT]
    problems += [f"{test} did not run" for test in required if test not in verdicts]
    if UNCHECKED in report:
        problems.append("a commit was refused as stale, so a subtest did not check its records")
    return problems if verdicts else ["no test ran"]


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev franz-go", description=__doc__)
    parser.add_argument("--broker", choices=sorted(CLUSTERS), default="millrace", help="the broker to test")
    parser.add_argument("--run", default="", metavar="PATTERN", help="only the tests whose names match")
    parser.add_argument("--minutes", type=int, default=15, help="give up after so long (default: %(default)s)")
    options = parser.parse_args()
    if "/" in options.run:
        parser.error("--run takes whole tests: the suite waits for ever on a subtest that is filtered out")
    if options.minutes < 1:
        parser.error("--minutes must be at least 1")
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        parser.error("the suite needs a network of its own: start it with ./dev franz-go")

    shutil.rmtree(FOLDER, ignore_errors=True)
    print(f"Logs, until the next run: {FOLDER}", flush=True)
    with CLUSTERS[options.broker](FOLDER / "cluster", security=SECURITY) as cluster:
        began = time.monotonic()
        code, report = run_suite(cluster, options.run, options.minutes)
        seconds = time.monotonic() - began
        problems = [f"broker {node} exited" for node, broker in cluster.brokers.items() if not broker.running]
    problems += problems_in(report, [] if options.run else REQUIRED)
    if code != 0:
        problems.append(f"the suite exited with {code}")

    verdicts = verdicts_in(report)
    for test, reason in LEFT_OUT.items():
        if verdicts.get(test) == "SKIP":
            print(f"Left out: {test}: {reason}")
    for problem in problems:
        print(f"PROBLEM: {problem}")
    counts = Counter(verdicts.values())
    print(f"{counts['PASS']} passed, {counts['FAIL']} failed, {counts['SKIP']} skipped in {seconds:.0f} s")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
