import argparse
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import demo
from demo.scenes import SCENES
from demo.stage import Stage
from harness.cluster_kinds import MillraceCluster

# Leaders stay where a failover puts them, so that a description is still true when it has been read.
SETTINGS = {"auto.leader.rebalance.enable": False, "offsets.topic.num.partitions": 3}


def tour(folder: Path, pauses: bool) -> None:
    print("Starting ZooKeeper and three brokers on loopback...", flush=True)
    with MillraceCluster(folder / "cluster", SETTINGS) as cluster:
        stage = Stage(cluster, folder / "bin", pauses)
        for number, (title, scene) in enumerate(SCENES.items(), start=1):
            stage.title(f"{number}. {title}")
            scene(stage)
    print(f"\nAll {stage.checks} checks held. The cluster is gone; ./dev cluster starts one to try things on.")


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev demo", description=demo.__doc__)
    parser.add_argument("--no-pauses", action="store_true", help="leave no time for reading")
    options = parser.parse_args()
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    try:
        with tempfile.TemporaryDirectory(prefix="millrace-demo-") as folder:
            tour(Path(folder), not options.no_pauses)
    except (RuntimeError, OSError, subprocess.TimeoutExpired) as failure:
        sys.exit(f"The demo failed: {failure}")


main()
