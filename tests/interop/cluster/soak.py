"""Campaigns on a real three-broker cluster that are too long for CI."""

import argparse
import logging
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from harness import ROOT, tool_command, wait_until
from harness.cluster_kinds import MillraceCluster
from support.campaigns import applications_running, checked, kill_in_rounds
from support.client import MIB
from support.cluster_client import ClusterClient

FULL_LOAD = 0.95
FLOOD_PARTITIONS = 12
# With a check each second, these keep the flood to a few GiB of disk.
FLOOD_SETTINGS = {"min.insync.replicas": 2, "segment.bytes": 16 * MIB, "retention.bytes": 32 * MIB}

log = logging.getLogger(__name__)


def kills(cluster, options):
    with applications_running(cluster, "kills") as applications:
        kill_in_rounds(cluster, applications, options.rounds, options.seed)
    return f"{options.rounds} rounds lost, duplicated and reordered nothing, and the replicas are identical"


@contextmanager
def in_background(command, seconds):
    """The command ends by itself soon after `seconds`, should this process die."""
    with subprocess.Popen(["timeout", str(seconds + 120), *command], stdout=subprocess.DEVNULL) as process:
        try:
            yield
            assert process.poll() is None, f"{command[0]} ended early"
        finally:
            process.terminate()


def records_in(clients, topic):
    def count(partition):
        with clients.at_leader(topic, partition) as leader:
            return leader.end_offset(topic, partition)

    return sum(map(count, range(FLOOD_PARTITIONS)))


@contextmanager
def machine_loaded(clients, seconds):
    """Runs a producer at its top speed and two busy loops for each core. Yields a count of the KiB written."""
    topic = clients.create_topic("flood", partitions=FLOOD_PARTITIONS, configs=FLOOD_SETTINGS)
    flood = tool_command(
        "kafka-producer-perf-test",
        *("--bootstrap-server", clients.cluster.bootstrap, "--topic", topic.name, "--record-size", "1024"),
        *("--num-records", str(10**12), "--throughput", "-1"),
    )
    with ExitStack() as stack:
        stack.enter_context(in_background(flood, seconds))
        start = wait_until(lambda: records_in(clients, topic), "the flood to begin", interval=0.5)
        for _ in range(2 * len(os.sched_getaffinity(0))):
            stack.enter_context(in_background(["sha256sum", "/dev/zero"], seconds))
        yield lambda: records_in(clients, topic) - start


def idle_seconds():
    idle, iowait = Path("/proc/stat").read_text().split()[4:6]
    return (int(idle) + int(iowait)) / os.sysconf("SC_CLK_TCK") / os.cpu_count()


def leadership(cluster):
    """Epochs only rise, so a failover that came and went between two looks still shows."""
    leaders = {
        f"{name}-{index}": (partition.leader, partition.leader_epoch)
        for name, partitions in cluster.view().topics.items()
        for index, partition in enumerate(partitions)
    }
    return leaders | {"the controller": cluster.claim()}


def load(cluster, options):
    seconds = options.minutes * 60
    clients = ClusterClient(cluster)
    with applications_running(cluster, "load") as applications, machine_loaded(clients, seconds) as written:
        before, started, idle = leadership(cluster), time.monotonic(), idle_seconds()
        while (elapsed := time.monotonic() - started) < seconds:
            time.sleep(min(10, seconds - elapsed))
            changed = {
                what: (before.get(what), now) for what, now in leadership(cluster).items() if now != before.get(what)
            }
            assert not changed, f"a false failover; broker and epoch, before and after: {changed}"
            for application in applications:
                checked(application.report())
            log.info("%.0f of %.0f s: no failover", time.monotonic() - started, seconds)
        busy, flooded = 1 - (idle_seconds() - idle) / elapsed, written()
    assert busy >= FULL_LOAD, f"the cores were only {busy:.0%} busy"
    assert flooded > 0, "the flood wrote nothing"
    return f"no leader or controller changed in {elapsed:.0f} s at {busy:.0%} CPU load, with {flooded:,} KiB written"


def positive(kind):
    def number(text):
        if not 0 < (value := kind(text)) < 1e6:
            raise argparse.ArgumentTypeError("must be above zero and below a million")
        return value

    return number


def parse_options():
    parser = argparse.ArgumentParser(prog="./dev soak", description=__doc__)
    campaigns = parser.add_subparsers(required=True, metavar="CAMPAIGN")
    killing = campaigns.add_parser("kills", help="kill leaders and the controller under Java and librdkafka producers")
    killing.add_argument("--rounds", type=positive(int), default=50, help="default: 50")
    killing.add_argument("--seed", type=int, default=1, help="chooses the leaders (default: 1)")
    killing.set_defaults(campaign=kills, settings={})
    loading = campaigns.add_parser("load", help="keep every core busy, and fail if a leader or the controller changes")
    loading.add_argument("--minutes", type=positive(float), default=10, help="default: 10")
    loading.set_defaults(campaign=load, settings={"log.retention.check.interval.ms": 1000})
    return parser.parse_args()


def main():
    options = parse_options()
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%T", level="INFO")
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    folder = Path(tempfile.mkdtemp(prefix="soak-", dir=ROOT / "build"))
    log.info("logs and data are in %s, and stay there unless the campaign passes", folder)
    with MillraceCluster(folder, options.settings) as cluster:
        outcome = options.campaign(cluster, options)
    shutil.rmtree(folder)
    print(f"Passed: {outcome}.")


if __name__ == "__main__":
    main()
