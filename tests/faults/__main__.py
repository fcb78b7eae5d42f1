"""Breaks a real cluster in ways that a seed chooses, and checks that it kept every promise."""

import argparse
import itertools
import logging
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from faults.campaign import Campaign
from faults.checker import Anomaly
from faults.cluster import AnomalyError, Cluster
from faults.plan import ON_DISKS, ON_LINKS, ROUND_FAULTS, SERVERS, plan_round
from faults.sandbox import DIES_WITH_PARENT, PATH, Loopback, NoNamespacesError, Sandbox, entrance, namespaces
from harness import ROOT, millrace_binary

SHOWN_OF_A_KIND = 5

log = logging.getLogger(__name__)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev faults", description=__doc__)
    parser.add_argument("--seed", type=int, default=random.randrange(1 << 31), metavar="N", help="default: random")
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--minutes", type=float, metavar="N", help="start no fault after so long")
    length.add_argument("--faults", type=int, metavar="N", help=f"stop after so many (default: {ROUND_FAULTS})")
    parser.add_argument("--folder", type=Path, default=ROOT / "build", help="where to put the run's own folder")
    parser.add_argument("--keep", action="store_true", help="keep that folder even if the run passes")
    # How this program calls itself inside the namespaces: the run's folder, and the namespaces that it left.
    parser.add_argument("--inside", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    for name in ("minutes", "faults"):
        if (value := getattr(options, name)) is not None and not 0 < value < 1e6:
            parser.error(f"--{name} must be above zero and below a million")
    if not os.access(millrace_binary(), os.X_OK):
        parser.error(f"there is no broker at {millrace_binary()}: run ./dev build, or correct MILLRACE_BINARY")
    return options


def play_rounds(campaign: Campaign, options: argparse.Namespace) -> None:
    without = () if isinstance(campaign.cluster.network, Sandbox) else ON_LINKS + ON_DISKS
    campaign.begin()
    began = time.monotonic()
    for number in itertools.count(1):
        faults = plan_round(options.seed, number, without)
        if options.minutes:
            faults = [fault for fault in faults if time.monotonic() - began + fault.start < options.minutes * 60]
        else:
            faults = faults[: (options.faults or ROUND_FAULTS) - campaign.faults.total()]
        if not faults and number > 1:
            return
        campaign.play(number, faults)


def report(anomalies: Sequence[Anomaly], folder: Path) -> None:
    (folder / "anomalies.txt").write_text("".join(f"{anomaly}\n" for anomaly in anomalies))
    counts: Counter[str] = Counter()
    for anomaly in anomalies:
        counts[anomaly.kind] += 1
        if counts[anomaly.kind] <= SHOWN_OF_A_KIND:
            print(anomaly)
    print(f"Anomalies: {', '.join(f'{count} {kind}' for kind, count in counts.items())}.")


def run_campaign(options: argparse.Namespace, folder: Path, network: Sandbox | Loopback) -> int:
    # The faults are in the brokers' time zone, to be read beside their logs.
    logging.Formatter.converter = time.gmtime
    console, file = logging.StreamHandler(sys.stdout), logging.FileHandler(folder / "campaign.log")
    console.setLevel("INFO")
    logging.basicConfig(format="%(asctime)s.%(msecs)03d %(message)s", datefmt="%T", handlers=[console, file])
    for name in ("faults", __name__):
        logging.getLogger(name).setLevel("DEBUG")
    log.info("seed %d; logs and histories are in %s", options.seed, folder)
    began, cluster = time.monotonic(), Cluster(folder, network)
    campaign = Campaign(cluster, folder, options.seed)
    try:
        play_rounds(campaign, options)
    except BaseException as failure:
        cluster.close()
        cluster.keep_disks()
        if not isinstance(failure, AnomalyError):
            raise
        report(failure.anomalies, folder)
        return 1
    cluster.close()
    print(f"Faults: {', '.join(f'{count} {kind}' for kind, count in sorted(campaign.faults.items()))}.")
    totals = {**campaign.totals, "dropped packets": cluster.dropped_packets}
    print(f"Work: {', '.join(f'{count:,} {what}' for what, count in totals.items())}.")
    print(f"Passed: {campaign.faults.total()} faults in {(time.monotonic() - began) / 60:.1f} minutes, and no anomaly.")
    return 0


def main() -> int:
    options = parse_options()
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    if options.inside:
        folder, outside = options.inside
        return run_campaign(options, Path(folder), Sandbox(Path(folder), SERVERS, outside))
    options.folder.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix=f"faults-{options.seed}-", dir=options.folder)).resolve()
    try:
        command = [*DIES_WITH_PARENT, *entrance(), sys.executable, "-m", "faults", *sys.argv[1:]]
    except NoNamespacesError as refusal:
        print(f"Skipping link faults and full disks: namespaces cannot be made here ({refusal}).", flush=True)
        status = run_campaign(options, folder, Loopback())
    else:
        inside = [f"--seed={options.seed}", "--inside", str(folder), namespaces()]
        status = subprocess.call([*command, *inside], env=os.environ | {"PATH": PATH})
    if status != 0:
        print(f"Failed with seed {options.seed}. See {folder}.")
        return 1
    if not options.keep:
        shutil.rmtree(folder)
    return 0


if __name__ == "__main__":
    sys.exit(main())
