"""Measures Millrace beside Apache Kafka and the floor, and prints the ratios."""

import argparse
import logging
import math
import signal
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

from bench import machine, report, results
from bench.contenders import CONTENDERS
from bench.rounds import Run, measure_session, sessions, with_prerequisites
from bench.workloads import DEFAULT_WORKLOADS, WORKLOADS
from harness import ROOT


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", metavar="WORKLOAD", help=f"any of {', '.join(WORKLOADS)} (default: all but perf-tool)")
    add("--mode", choices=machine.MODES, help="default: both for one broker, unpinned for a cluster")
    add("--rounds", type=int, default=3, help="default: 3")
    add("--seconds", type=float, default=2.5, help="length of a run at the fixed rate (default: 2.5)")
    add("--warm-up", type=float, default=30, metavar="SECONDS", help="Kafka's limit a workload and node (default: 30)")
    add("--only", default=",".join(CONTENDERS), metavar="NAME,...", help="without kafka, reuses saved figures")
    add("--output", type=Path, default=ROOT / "build" / "bench", help="folder for results and the brokers' data")
    add("--verbose", action="store_true", help="show Kafka's warm-up and tuning")
    options = parser.parse_args()
    options.only = list(dict.fromkeys(options.only.split(",")))

    def require_known(kind: str, names: list[str], known: Iterable[str]) -> None:
        if unknown := [name for name in names if name not in known]:
            parser.error(f"no {kind} is called {unknown[0]!r}; there are {', '.join(known)}")

    require_known("workload", options.workloads, WORKLOADS)
    require_known("contender", options.only, CONTENDERS)
    if not all(0 < value < math.inf for value in (options.rounds, options.seconds, options.warm_up)):
        parser.error("--rounds, --seconds and --warm-up must be above zero")
    return options


def main() -> None:
    options = parse_options()
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%T", level="INFO")
    logging.getLogger("bench").setLevel("DEBUG" if options.verbose else "INFO")
    # Unwinding ends the brokers; a frozen Kafka would otherwise stay for ever.
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))

    name = time.strftime("%Y-%m-%dT%H%M%S")
    workloads = with_prerequisites(options.workloads or DEFAULT_WORKLOADS)
    run = Run(name, workloads, options.only, options.rounds, options.seconds, options.warm_up)
    parts = list(sessions(run, options.mode))
    if not parts:
        sys.exit("There is no floor for a cluster")
    output = options.output.resolve()
    saved = results.load(output / "latest.json")
    unrated = [
        f"{load.name} --mode {mode}" for mode, part in parts for load in part.loads if (mode, load.name) not in saved
    ]
    if unrated and "kafka" not in run.contenders:
        sys.exit(f"The offered rate comes from Kafka, and none is saved: first run ./dev bench {unrated[0]}")

    output.mkdir(parents=True, exist_ok=True)
    measured: results.Rows = {}
    for mode, part in parts:
        with TemporaryDirectory(prefix="data-", dir=output) as scratch:
            measured |= {(mode, row.workload): row for row in measure_session(part, mode, saved, Path(scratch))}
        text = report.render(list(measured.values()), name)
        (output / f"{name}.md").write_text(text)
        results.save(measured, output / f"{name}.json")
        results.save(saved | measured, output / "latest.json")
    print(f"{text}\nSaved as {output / name}.md and .json")


if __name__ == "__main__":
    main()
