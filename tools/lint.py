"""Runs every linter on the given paths, or on the whole project. With --fix, formats instead."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from check_layers import layering_problems
from tidy import tidy

ROOT = Path(__file__).resolve().parent.parent


def project_files(paths: list[str]) -> list[Path]:
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--"]
    names = subprocess.check_output(listing + [os.path.abspath(path) for path in paths], cwd=ROOT, text=True)
    return [ROOT / name for name in sorted(set(names.split("\0"))) if (ROOT / name).is_file()]


def run(command: list[str], files: list[Path]) -> bool:
    return not files or subprocess.call([*command, *map(str, files)], cwd=ROOT) == 0


def python_tool(name: str, *arguments: str) -> list[str]:
    return [sys.executable, "-m", name, *arguments]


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
