"""Runs the fuzz targets: briefly and from a fixed seed, or with --minutes for so long each, from a fresh one."""

import argparse
import base64
import json
import os
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = Path(os.environ.get("MILLRACE_FUZZ", ROOT / "build" / "asan" / "millrace_fuzz"))
FOLDER = ROOT / "build" / "fuzz"
BRIEF_RUNS = {"broker": 400, "stored": 2000, "settings": 1000}
DEFAULT_BRIEF_RUNS = 10_000

# As in targets.h and stored.cpp.
SEPARATOR = b"\xfe\xed\xfa\xce"
PARTITION, METADATA_LOG, SEALED_FILE, ZNODE, INTERNAL_TOPIC = (bytes([kind]) for kind in range(5))
SEGMENT_FILE = re.compile(r"\d{20}\.\w+")
CACHE_HEADER_SIZE, CHECKSUM_SIZE = 30, 4


def folder_seeds(files: dict[str, bytes]) -> Iterator[bytes]:
    partitions: dict[str, list[bytes]] = defaultdict(list)
    for path, contents in files.items():
        folder, _, name = path.rpartition("/")
        if SEGMENT_FILE.fullmatch(name):
            partitions[folder] += [name.encode(), contents]
            if folder.startswith("__") and name.endswith(".log"):
                yield INTERNAL_TOPIC + contents
        elif folder == "metadata":
            yield (METADATA_LOG if name == "log" else SEALED_FILE) + contents
            if name == "cache":
                yield METADATA_LOG + contents[CACHE_HEADER_SIZE:-CHECKSUM_SIZE]
    for folder, parts in partitions.items():
        for checkpoint in (files.get(f"{folder}/checkpoint", b""), b""):
            yield PARTITION + SEPARATOR.join([checkpoint, *parts])


def stored_seeds() -> Iterator[bytes]:
    for path in sorted((ROOT / "tests" / "fixtures").glob("*/*.json")):
        stored = json.loads(path.read_text())
        yield from folder_seeds({name: base64.b64decode(text) for name, text in stored["files"].items()})
        yield from (ZNODE + base64.b64decode(text) for text in stored.get("znodes", {}).values())


def fuzz(target: str, minutes: float | None) -> bool:
    """A long run keeps its corpus for the next. A brief one starts from the seeds alone, so it repeats."""
    home = FOLDER / target
    seeds, corpus = home / "seeds", home / ("corpus" if minutes else "brief")
    for fresh in (seeds, home / "brief"):
        shutil.rmtree(fresh, ignore_errors=True)
    for folder in (seeds, corpus):
        folder.mkdir(parents=True, exist_ok=True)
    subprocess.run([PROGRAM, target, "--seeds", seeds], check=True)
    for number, seed in enumerate(stored_seeds() if target == "stored" else ()):
        (seeds / f"fixture-{number}").write_bytes(seed)
    brief = ["-seed=1", f"-runs={BRIEF_RUNS.get(target, DEFAULT_BRIEF_RUNS)}", "-reload=0"]
    length = [f"-max_total_time={round(minutes * 60)}"] if minutes else brief
    limits = ["-max_len=8192", "-timeout=60", "-malloc_limit_mb=512", f"-artifact_prefix={home}/"]
    findings = sorted((Path(__file__).parent / "findings").glob(f"{target}-*"))
    for finding in findings:
        shutil.copy(finding, seeds)
    with (home / "log").open("w") as log:
        code = subprocess.call([PROGRAM, target, *length, *limits, corpus, seeds], stdout=log, stderr=log)
    lines = (home / "log").read_text(errors="replace").splitlines()
    report = [line for line in lines if not re.match(r"#\d+\t", line)][-80:]
    print(f"{target}: {lines[-1]}" if code == 0 else "\n".join([f"{target} failed:", *report]), flush=True)
    return code == 0


def main() -> int:
    known = subprocess.check_output([PROGRAM], text=True).split()
    parser = argparse.ArgumentParser(prog="./dev fuzz", description=__doc__)
    parser.add_argument("--minutes", type=float)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"of {', '.join(known)}; default all")
    options = parser.parse_args()
    if unknown := set(options.targets) - set(known):
        parser.error(f"there is no target named {', '.join(sorted(unknown))}")
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        clean = list(pool.map(lambda target: fuzz(target, options.minutes), options.targets or known))
    return 0 if all(clean) else 1


if __name__ == "__main__":
    sys.exit(main())
