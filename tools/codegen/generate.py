"""Turns schema files into C++ structs and codecs."""

import argparse
import sys
from pathlib import Path

from emit_codec import emit_codec
from emit_header import emit_header
from emit_visitors import emit_visitors
from model import Schema
from parse import SchemaError, parse_schema


def generate(schemas: list[Schema]) -> dict[str, str]:
    files = {"test_visitors.h": emit_visitors(schemas)}
    for schema in schemas:
        files[f"{schema.name}_codec.cpp"] = emit_codec(schema)
        for header in schema.headers():
            if f"{header}.h" in files:
                raise SchemaError(f"{schema.name}.schema: another schema also makes {header}.h")
            files[f"{header}.h"] = emit_header(schema, header)
    return files


def write_if_changed(path: Path, text: str) -> None:
    if not path.exists() or path.read_text() != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--list", action="store_true", help="print the files as a CMake list and write nothing")
    parser.add_argument("output", type=Path)
    parser.add_argument("schemas", type=Path, nargs="+")
    options = parser.parse_args()
    try:
        files = generate([parse_schema(path) for path in options.schemas])
    except SchemaError as error:
        sys.exit(str(error))
    if options.list:
        print(*(options.output / name for name in files), sep=";", end="")
        return
    for name, text in files.items():
        write_if_changed(options.output / name, text)


if __name__ == "__main__":
    main()
