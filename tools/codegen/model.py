"""What a schema file declares."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

NEWEST = 0x7FFF


@dataclass(frozen=True)
class Versions:
    first: int = 0
    last: int = NEWEST

    def __contains__(self, version: int) -> bool:
        return self.first <= version <= self.last


@dataclass(frozen=True)
class Primitive:
    cxx: str
    least_size: int  # On the wire, in any version.


INTEGERS = ("int8", "int16", "int32", "int64", "uint16", "uint32")
PRIMITIVES = {
    **{name: Primitive(f"{name}_t", int(name.split("int")[1]) // 8) for name in INTEGERS},
    "float64": Primitive("double", 8),
    "bool": Primitive("bool", 1),
    "error": Primitive("ErrorCode", 2),
    "uuid": Primitive("Uuid", 16),
    "string": Primitive("std::string", 1),
    "bytes": Primitive("Bytes", 1),
    "records": Primitive("Records", 1),
}


@dataclass
class Field:
    name: str
    type_name: str  # Of one element, for an array.
    struct: Struct | None
    is_array: bool
    versions: Versions
    nullable: Versions | None
    tag: int | None
    default: str | None
    never_compact: bool

    def holds_records(self) -> bool:
        return self.struct.holds_records() if self.struct else self.type_name == "records"


@dataclass
class Struct:
    name: str
    qualified_name: str
    fields: list[Field] = field(default_factory=list)

    def holds_records(self) -> bool:
        return any(member.holds_records() for member in self.fields)


@dataclass
class Message:
    body: Struct
    nested: list[Struct]  # Each comes after those that it uses.
    versions: Versions
    first_flexible: int
    api: str | None = None

    @property
    def name(self) -> str:
        return self.body.name


@dataclass
class Schema:
    name: str
    structs: list[Struct] = field(default_factory=list)
    messages: list[Message] = field(default_factory=list)

    def header_of(self, message: Message) -> str:
        return snake_case(message.api) if message.api else self.name

    def headers(self) -> list[str]:
        shared = {self.name} if self.structs else set()
        return sorted(shared | {self.header_of(message) for message in self.messages})


def snake_case(name: str) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower()
