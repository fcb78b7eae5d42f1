"""Runs every linter on the given paths, or on the whole project. With --fix, formats instead."""

import argparse
import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from check_layers import layering_problems

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build" / "lint"
PASSED = BUILD / "passed"


def project_files(paths: list[str]) -> list[Path]:
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--"]
    names = subprocess.check_output(listing + [os.path.abspath(path) for path in paths], cwd=ROOT, text=True)
    return [ROOT / name for name in sorted(set(names.split("\0"))) if (ROOT / name).is_file()]


def run(command: list[str], files: list[Path]) -> bool:
    return not files or subprocess.call([*command, *map(str, files)], cwd=ROOT) == 0


def python_tool(name: str, *arguments: str) -> list[str]:
    return [sys.executable, "-m", name, *arguments]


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


def tidy_one(source: Path, stamp: Path) -> bool:
    if stamp.exists():
        return True
    command = ["clang-tidy-19", "--quiet", "-p", str(BUILD), str(source)]
    outcome = subprocess.run(command, capture_output=True, text=True, check=False)
    if outcome.returncode != 0:
        print(outcome.stdout or outcome.stderr, end="", flush=True)
        return False
    stamp.touch()
    return True


def tidy(sources: list[Path]) -> bool:
    if not sources:
        return True
    PASSED.mkdir(exist_ok=True)
    stamps = tidy_stamps(sources)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return all(list(pool.map(lambda source: tidy_one(source, stamps[source]), sources)))


def is_test(path: Path) -> bool:
    return path.name.startswith("test_") or path.is_relative_to(ROOT / "tests" / "interop")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fix", action="store_true")
    parser.add_argument("paths", nargs="*")
    options = parser.parse_args()
    files = project_files(options.paths)
    cxx = [path for path in files if path.suffix in (".h", ".cpp")]
    python = [path for path in files if path.suffix == ".py"]

    if options.fix:
        run(python_tool("ruff", "check", "--quiet", "--fix-only"), python)
        formatted = run(python_tool("ruff", "format", "--quiet"), python)
        return 0 if run(["clang-format-19", "-i"], cxx) and formatted else 1

    problems = layering_problems(ROOT / "src")
    print(*problems, sep="\n", end="\n" if problems else "")
    verdicts = {
        "layering": not problems,
        "clang-format": run(["clang-format-19", "--dry-run", "--Werror"], cxx),
        "ruff": run(python_tool("ruff", "check", "--quiet"), python),
        "ruff format": run(python_tool("ruff", "format", "--quiet", "--check"), python),
        "mypy": run(python_tool("mypy", "--strict"), [path for path in python if not is_test(path)]),
        "clang-tidy": tidy([path for path in cxx if path.suffix == ".cpp"]),
    }
    failed = [name for name, passed in verdicts.items() if not passed]
    print(f"lint failed: {', '.join(failed)}" if failed else f"lint: {len(cxx) + len(python)} files clean")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
