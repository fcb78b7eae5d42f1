"""Writes what tests need to walk any message by the names of its fields."""

from model import Schema, Struct
from source import block, in_namespace


def field_visitor(struct: Struct) -> list[str]:
    parameters = f"[[maybe_unused]] {struct.qualified_name}& m, [[maybe_unused]] auto&& visit"
    calls = [f'visit("{member.name}", m.{member.name});' for member in struct.fields]
    return [*block(f"void for_each_field({parameters})", calls), ""]


def emit_visitors(schemas: list[Schema]) -> str:
    body = []
    for schema in schemas:
        structs = schema.structs + [struct for message in schema.messages for struct in [*message.nested, message.body]]
        body += [line for struct in structs for line in field_visitor(struct)]
    calls = [f'visit("{schema.name}", {message.name}{{}});' for schema in schemas for message in schema.messages]
    body += ["// Passes the name of each message's schema file, and the message with its defaults."]
    body += [*block("void for_each_message(auto&& visit)", calls), ""]
    includes = [f"protocol/{header}" for schema in schemas for header in schema.headers()]
    return in_namespace(includes, body, is_header=True)
