"""Millrace's producer and consumer beside librdkafka's: the CPU that each takes for the same work."""

import json
import logging
import math
import os
import subprocess
from collections.abc import Mapping
from importlib.metadata import files
from typing import NamedTuple

from bench import machine
from bench.batches import mean_batch
from bench.contenders import PROGRAMS, Contender, Stage
from bench.results import Figures
from bench.sizes import Sizes
from bench.workloads import CLIENT_RECORDS, SMALL

LONGEST_RUN_SECONDS = 120

log = logging.getLogger(__name__)


class Library(NamedTuple):
    """A program, and the variables that choose among the releases that it can load and its ways to read."""

    program: str
    releases: list[dict[str, str]]
    ways_to_read: list[dict[str, str]]


def _newer_librdkafka() -> list[dict[str, str]]:
    """The one that confluent-kafka's wheel carries."""
    paths = [file.locate() for file in files("confluent-kafka") or [] if file.match("librdkafka*.so*")]
    return [{"LD_PRELOAD": str(path)} for path in paths]


LIBRARIES = {
    "millrace": Library("bench_clients_millrace", [{}], [{}]),
    "librdkafka": Library(
        "bench_clients_rdkafka", [{}, *_newer_librdkafka()], [{}, {"BENCH_CONSUME_BY_CALLBACK": "1"}]
    ),
}


def _cpu_per_record(program: str, side: str, stage: Stage, turns: int, variables: Mapping[str, str]) -> float:
    job = (side, stage.broker.port, stage.topic, SMALL.record_bytes, SMALL.batch_records, SMALL.partitions, turns)
    command = [str(PROGRAMS / program), *map(str, job)]
    environment = {**os.environ, **variables}
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, timeout=LONGEST_RUN_SECONDS, check=True)
    answer = json.loads(done.stdout)
    cpu: float = answer["cpu"] / answer["records"]
    way = " by callback" if "BENCH_CONSUME_BY_CALLBACK" in variables else ""
    log.info("  %s, %s%s: %.3g µs/record", answer["library"], side, way, cpu * 1e6)
    return cpu


def cheapest(name: str, contender: Contender, sizes: Sizes) -> Figures:
    """Each release writes to a new broker and reads it all back in each way. The least CPU on each side counts."""
    program, releases, ways_to_read = LIBRARIES[name]
    turns = math.ceil(sizes.scaled(CLIENT_RECORDS) / (SMALL.batch_records * SMALL.partitions))
    runs = []
    for release in releases:
        with contender.stage(SMALL) as stage:
            figures = {"busy_cores_before": machine.settle(*stage.pids)}
            figures["produce"] = _cpu_per_record(program, "produce", stage, turns, release)
            machine.settle(*stage.pids)
            figures["consume"] = min(
                _cpu_per_record(program, "consume", stage, turns, release | way) for way in ways_to_read
            )
            runs.append(figures | mean_batch(stage.broker.data_dir, stage.topic))
    return min(runs, key=lambda run: run["produce"]) | {"consume": min(run["consume"] for run in runs)}
