"""Holds the includes under src/ to the order of layers in src/CMakeLists.txt."""

import re
from pathlib import Path

INCLUDE = re.compile(r'^\s*#\s*include\s*([<"])([^>"]+)[>"]', re.MULTILINE)
# What a simulator could not stand in for.
OUTSIDE_WORLD = re.compile(r"(sys|netinet|arpa)/.*|(unistd|fcntl|netdb|pthread)\.h|thread|random|filesystem|fstream")


def include_problem(layers: list[str], layer: str, bracket: str, header: str) -> str | None:
    used = header.split("/")[0]
    if bracket == '"' and (used not in layers or ".." in header):
        return "is not of the form layer/file.h"
    if used in layers and layers.index(used) > layers.index(layer):
        return f"reaches up from {layer} to {used}"
    if layer != "io" and OUTSIDE_WORLD.fullmatch(header):
        return "belongs in io"
    return None


def layering_problems(source: Path) -> list[str]:
    layers = re.findall(r"^millrace_layer\((\w+)", (source / "CMakeLists.txt").read_text(), re.MULTILINE)
    problems = []
    for path in sorted([*source.rglob("*.h"), *source.rglob("*.cpp")]):
        name = path.relative_to(source)
        if name.parts[0] not in layers:
            problems.append(f"{name}: not in any layer")
            continue
        for bracket, header in INCLUDE.findall(path.read_text()):
            if problem := include_problem(layers, name.parts[0], bracket, header):
                problems.append(f"{name}: including {header} {problem}")
    return problems
