"""Measures Millrace beside Apache Kafka and the floor, and prints the ratios."""

import argparse
import logging
import math
import shutil
import signal
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

from bench import machine, report, results
from bench.contenders import CONTENDERS
from bench.rounds import Run, measure_session, sessions, with_prerequisites
from bench.scenarios import by_mode, measure_scenarios
from bench.sizes import FULL_RETENTION_SECONDS, Sizes
from bench.workloads import DEFAULT_WORKLOADS, FAMILIES, GIB, WORKLOADS, Scenario
from harness import ROOT

log = logging.getLogger("bench")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    add = parser.add_argument
    names = [*WORKLOADS, *FAMILIES]
    add(
        "workloads",
        nargs="*",
        metavar="WORKLOAD",
        help=f"{', '.join(names)} (default: all but perf-tool, scale-out and retention)",
    )
    add("--mode", choices=machine.MODES, help="default: both; unpinned for clusters and for retention")
    add("--rounds", type=int, default=3, help="default: 3")
    add("--seconds", type=float, default=2.5, help="length of a run at the fixed rate (default: 2.5)")
    add("--warm-up", type=float, default=30, metavar="SECONDS", help="Kafka's limit a workload and node (default: 30)")
    add("--retention-seconds", type=float, default=FULL_RETENTION_SECONDS, metavar="SECONDS", help="default: 600")
    add("--scale", type=float, default=1, help="for a trial, this share of the backlogs, partitions and groups")
    add("--only", default=",".join(CONTENDERS), metavar="NAME,...", help="without kafka, reuses saved figures")
    add("--output", type=Path, default=ROOT / "build" / "bench", help="folder for results and the brokers' data")
    add("--verbose", action="store_true", help="show Kafka's warm-up and tuning")
    options = parser.parse_args()
    options.only = list(dict.fromkeys(options.only.split(",")))

    def require_known(kind: str, names: list[str], known: Iterable[str]) -> None:
        if unknown := [name for name in names if name not in known]:
            parser.error(f"no {kind} is called {unknown[0]!r}; there are {', '.join(known)}")

    require_known("workload", options.workloads, names)
    require_known("contender", options.only, CONTENDERS)
    if not all(0 < value < math.inf for value in (options.rounds, options.seconds, options.warm_up)):
        parser.error("--rounds, --seconds and --warm-up must be above zero")
    if not (0.01 <= options.scale <= 1 and 5 <= options.retention_seconds < math.inf):
        parser.error("--scale must be from 0.01 to 1, and --retention-seconds at least 5")
    return options


def require_space(folder: Path, scenarios: Iterable[Scenario], scale: float) -> None:
    free = shutil.disk_usage(folder).free
    for scenario in scenarios:
        if free < (needed := scenario.disk_bytes * (1 if scenario.once else scale)):
            sys.exit(f"{scenario.name} needs {needed / GIB:.1f} GiB in {folder}, and {free / GIB:.1f} GiB are free")


def main() -> None:
    options = parse_options()
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%T", level="INFO")
    log.setLevel("DEBUG" if options.verbose else "INFO")
    # Unwinding ends the brokers; a frozen Kafka would otherwise stay for ever.
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))

    name = time.strftime("%Y-%m-%dT%H%M%S")
    workloads = with_prerequisites(options.workloads or DEFAULT_WORKLOADS)
    run = Run(name, workloads, options.only, options.rounds, options.seconds, options.warm_up)
    parts = list(sessions(run, options.mode))
    plan = by_mode(run, options.mode)
    scenarios = [(mode, scenario) for mode, due in plan.items() for scenario in due]
    if not parts and not scenarios:
        sys.exit(f"{workloads[0].name} is not measured on {' or '.join(run.contenders)}")
    output = options.output.resolve()
    saved = results.load(output / "latest.json")
    rated = [(mode, load.name) for mode, part in parts for load in part.loads]
    rated += [(mode, scenario.name) for mode, scenario in scenarios if scenario.needs_rate]
    unrated = [f"{workload} --mode {mode}" for mode, workload in rated if (mode, workload) not in saved]
    if unrated and "kafka" not in run.contenders:
        sys.exit(f"The offered rate comes from Kafka, and none is saved: first run ./dev bench {unrated[0]}")

    output.mkdir(parents=True, exist_ok=True)
    require_space(output, (scenario for _, scenario in scenarios), options.scale)
    measured: results.Rows = {}

    def keep(rows: list[results.Row]) -> None:
        measured.update({(row.mode, row.workload): row for row in rows})
        (output / f"{name}.md").write_text(report.render(list(measured.values()), name))
        results.save(measured, output / f"{name}.json")
        results.save(saved | {key: row for key, row in measured.items() if not row.trial}, output / "latest.json")
        print(report.render(rows, name), flush=True)

    for mode, part in parts:
        try:
            with TemporaryDirectory(prefix="data-", dir=output) as scratch:
                keep(measure_session(part, mode, saved, Path(scratch)))
        except Exception:
            log.exception("%s: %s failed", mode, ", ".join(workload.name for workload in part.workloads))
    sizes = Sizes(options.seconds, options.retention_seconds, options.scale)
    for mode, due in plan.items():
        with TemporaryDirectory(prefix="data-", dir=output) as scratch:
            measure_scenarios(due, run, sizes, mode, saved, Path(scratch), keep)
    if measured:
        print(f"Saved as {output / name}.md and .json")
    asked = [*((mode, workload) for mode, part in parts for workload in part.workloads), *scenarios]
    if failed := [f"{mode} {workload.name}" for mode, workload in asked if (mode, workload.name) not in measured]:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
