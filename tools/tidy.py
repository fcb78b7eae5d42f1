"""Runs clang-tidy on the sources that have changed since they last passed.

Most of a run goes on the standard headers, so neighbouring sources are read together as one translation unit.
"""

import hashlib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build" / "lint"
PASSED = BUILD / "passed"
GROUP_SIZE = 12

UNNAMED_NAMESPACE = re.compile(r"^namespace \{$(.*?)^\}  // namespace$", re.MULTILINE | re.DOTALL)
DECLARED_NAME = re.compile(
    r"^(?:struct|class|enum class) (\w+)|^(?!TEST|template)\w[^(={\n]*?(\w+) ?[(={]", re.MULTILINE
)


@cache
def digest_of(path: str) -> bytes:
    return hashlib.sha256(Path(path).read_bytes()).digest()


def tidy_stamps(sources: list[Path]) -> dict[Path, Path]:
    """For each source, a name that changes with anything that clang-tidy would read for it."""
    database = json.loads((BUILD / "compile_commands.json").read_text())
    entries = {Path(entry["file"]): entry for entry in database if Path(entry["file"]) in sources}
    if unbuilt := set(sources) - set(entries):
        sys.exit(f"not part of any CMake target: {', '.join(map(str, sorted(unbuilt)))}")
    chosen = BUILD / "chosen_commands.json"
    chosen.write_text(json.dumps(list(entries.values())))
    scan = ["clang-scan-deps-19", "-format=experimental-full", f"-compilation-database={chosen}"]
    scanned = subprocess.run(scan, stdout=subprocess.PIPE, check=False)
    if scanned.returncode != 0:
        sys.exit("some includes could not be found")
    settings = [str(ROOT / ".clang-tidy"), str(ROOT / "tests" / ".clang-tidy")]
    stamps = {}
    for unit in json.loads(scanned.stdout)["translation-units"]:
        command = unit["commands"][0]
        source = Path(command["input-file"])
        digest = hashlib.sha256(entries[source]["command"].encode())
        for path in settings + command["file-deps"]:
            digest.update(digest_of(path))
        stamps[source] = PASSED / digest.hexdigest()
    return stamps


@cache
def private_names(source: Path) -> set[str]:
    text = source.read_text()
    names = {kind or other for body in UNNAMED_NAMESPACE.findall(text) for kind, other in DECLARED_NAME.findall(body)}
    return names | ({"main"} if "int main(" in text else set())


def grouped(sources: list[Path]) -> list[list[Path]]:
    """Sources of one folder share their flags. Those whose private names seem to clash are kept apart."""
    groups: list[list[Path]] = []
    for source in sources:
        for group in groups:
            clashes = any(private_names(source) & private_names(other) for other in group)
            if group[0].parent == source.parent and len(group) < GROUP_SIZE and not clashes:
                group.append(source)
                break
        else:
            groups.append([source])
    return sorted(groups, key=len, reverse=True)


def tidy_group(group: list[Path], stamps: dict[Path, Path]) -> bool:
    others = [f"--extra-arg=-include{source}" for source in group[1:]]
    command = [
        "clang-tidy-19",
        "--quiet",
        "-p",
        str(BUILD),
        "--checks=-bugprone-suspicious-include",
        *others,
        str(group[0]),
    ]
    outcome = subprocess.run(command, capture_output=True, text=True, check=False)
    if len(group) > 1 and "[clang-diagnostic-" in outcome.stdout:
        # They do not compile together after all.
        middle = len(group) // 2
        return all([tidy_group(group[:middle], stamps), tidy_group(group[middle:], stamps)])
    if outcome.returncode != 0:
        print(outcome.stdout or outcome.stderr, end="", flush=True)
        return False
    for source in group:
        stamps[source].touch()
    return True


def tidy(sources: list[Path]) -> bool:
    if not sources:
        return True
    PASSED.mkdir(exist_ok=True)
    stamps = tidy_stamps(sources)
    groups = grouped([source for source in sources if not stamps[source].exists()])
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return all(list(pool.map(lambda group: tidy_group(group, stamps), groups)))
