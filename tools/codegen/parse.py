"""Reads a schema file. The language is described in docs/protocol-schema.md."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from pathlib import Path

from model import INTEGERS, NEWEST, PRIMITIVES, Field, Message, Schema, Struct, Versions

RANGE = r"\d+(?:\+|-\d+)?"
TYPE_NAME = r"[A-Z]\w*"
STRUCT = re.compile(rf"struct ({TYPE_NAME})")
MESSAGE = re.compile(rf"(api|message) ({TYPE_NAME}) versions (\d+(?:-\d+)?)(?: flexible (\d+)\+)?")
FIELD = re.compile(
    rf"(?P<name>[a-z][a-z0-9_]*) (?P<type>\w+)(?P<array>\[\])?(?P<nullable>\?(?:{RANGE})?)?"
    rf"(?: (?P<versions>{RANGE}))?(?: tag (?P<tag>\d+))?(?P<never_compact> never_compact)?(?: = (?P<default>\S+))?"
)


class SchemaError(Exception):
    pass


@dataclass
class Line:
    place: str
    text: str
    children: list[Line] = field(default_factory=list)

    def error(self, problem: str) -> SchemaError:
        return SchemaError(f"{self.place}: {problem}")


def outline(path: Path) -> list[Line]:
    """The lines of a file as a tree, by their indentation."""
    open_lines = [Line(str(path), "")]
    for number, raw in enumerate(path.read_text().splitlines(), 1):
        text = raw.partition("#")[0].rstrip()
        if not text:
            continue
        line = Line(f"{path}:{number}", " ".join(text.split()))
        depth, odd = divmod(len(text) - len(text.lstrip(" ")), 2)
        if odd or depth >= len(open_lines):
            raise line.error("indent by two spaces a level")
        open_lines[depth].children.append(line)
        open_lines[depth + 1 :] = [line]
    return open_lines[0].children


def parse_versions(line: Line, text: str | None) -> Versions:
    if not text:
        return Versions()
    first, _, last = text.rstrip("+").partition("-")
    versions = Versions(int(first), NEWEST if text.endswith("+") else int(last or first))
    if versions.first > versions.last:
        raise line.error(f"the range {text} is empty")
    return versions


def allowed_defaults(member: Field) -> str:
    if member.nullable:
        return "empty"
    if not member.is_array and member.type_name in INTEGERS:
        return r"-?\d+|min|max"
    return "true|false" if not member.is_array and member.type_name == "bool" else ""


def field_problem(member: Field, earlier: list[Field]) -> str | None:
    if any(other.name == member.name for other in earlier):
        return f"{member.name} is declared twice"
    if member.nullable and not (member.is_array or member.struct or member.type_name in ("string", "bytes")):
        return f"{member.type_name} cannot be null"
    if member.default and not re.fullmatch(allowed_defaults(member), member.default):
        return f"{member.default} is not a default for this type"
    if member.tag is None:
        return None
    if any(other.tag is not None and other.tag >= member.tag for other in earlier):
        return "tags must rise within a struct"
    if member.holds_records():
        return "records cannot be tagged"
    return None


class Scope:
    """The structs that the fields of one message, or of a file's shared structs, can name."""

    def __init__(self, prefix: str, shared: list[Struct], first_flexible: int = 0) -> None:
        self.prefix = prefix
        self.shared = shared
        self.first_flexible = first_flexible
        self.declared: list[Struct] = []

    def find(self, name: str) -> Struct | None:
        return next((struct for struct in self.declared + self.shared if struct.name == name), None)

    def declare(self, name: str, line: Line) -> None:
        struct = Struct(name, self.prefix + name, self.fields(line))
        if self.find(name) or not re.fullmatch(TYPE_NAME, name):
            raise line.error(f"{name} cannot name a new struct")
        self.declared.append(struct)

    def fields(self, parent: Line) -> list[Field]:
        members: list[Field] = []
        for line in parent.children:
            member = self.field(line)
            if problem := field_problem(member, members):
                raise line.error(problem)
            members.append(member)
        return members

    def field(self, line: Line) -> Field:
        found = FIELD.fullmatch(line.text)
        if not found:
            raise line.error("expected: name type [versions] [tag N] [= default]")
        if line.children:
            self.declare(found["type"], line)
        struct = self.find(found["type"])
        if not struct and found["type"] not in PRIMITIVES:
            raise line.error(f"unknown type {found['type']}")
        if found["tag"] and self.first_flexible == NEWEST:
            raise line.error("only a flexible message can have tagged fields")
        return Field(
            name=found["name"],
            type_name=found["type"],
            struct=struct,
            is_array=bool(found["array"]),
            versions=parse_versions(line, found["versions"]),
            nullable=parse_versions(line, found["nullable"][1:]) if found["nullable"] else None,
            tag=int(found["tag"]) if found["tag"] else None,
            default=found["default"],
            never_compact=bool(found["never_compact"]),
        )


def parse_messages(line: Line, shared: list[Struct]) -> list[Message]:
    found = MESSAGE.fullmatch(line.text)
    if not found:
        raise line.error("expected: struct Name, or api|message Name versions A-B [flexible N+]")
    kind, name, versions, flexible = found.groups()
    first_flexible = int(flexible) if flexible else NEWEST

    def message(full_name: str, body: Line, api: str | None) -> Message:
        scope = Scope(f"{full_name}::", shared, first_flexible)
        struct = Struct(full_name, full_name, scope.fields(body))
        return Message(struct, scope.declared, parse_versions(line, versions), first_flexible, api)

    if kind == "message":
        return [message(name, line, None)]
    if [child.text for child in line.children] != ["request", "response"]:
        raise line.error("an api holds a request and then a response")
    return [message(name + child.text.title(), child, name) for child in line.children]


def parse_schema(path: Path) -> Schema:
    shared = Scope("", [])
    schema = Schema(path.stem, shared.declared)
    for line in outline(path):
        if found := STRUCT.fullmatch(line.text):
            shared.declare(found[1], line)
        else:
            schema.messages += parse_messages(line, shared.declared)
    return schema
