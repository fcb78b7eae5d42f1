"""Writes the structs."""

from model import NEWEST, PRIMITIVES, Field, Message, Schema, Struct, snake_case
from source import block, in_namespace


def value_type(member: Field) -> str:
    element = member.struct.name if member.struct else PRIMITIVES[member.type_name].cxx
    return f"std::vector<{element}>" if member.is_array else element


def default_value(member: Field) -> str | None:
    """None where the C++ type's own default is the right one."""
    if member.default in ("min", "max"):
        return f"std::numeric_limits<{value_type(member)}>::{member.default}()"
    if member.default == "empty":
        return f"{value_type(member)}()"
    if member.default or member.is_array or member.struct:
        return member.default
    if member.type_name in ("uuid", "string", "bytes", "records"):
        return None
    return {"bool": "false", "error": "ErrorCode::none"}.get(member.type_name, "0")


def declaration(member: Field) -> str:
    cxx = f"std::optional<{value_type(member)}>" if member.nullable else value_type(member)
    default = default_value(member)
    line = f"{cxx} {member.name} = {default};" if default else f"{cxx} {member.name};"
    first, last = member.versions.first, member.versions.last
    if last != NEWEST:
        return f"{line}  // Versions {first} to {last}."
    return f"{line}  // From version {first}." if first else line


def definition(struct: Struct, preamble: list[str]) -> list[str]:
    body = preamble + [declaration(member) for member in struct.fields]
    if not struct.holds_records():
        body += ["", f"bool operator==(const {struct.name}&) const = default;"]
    return [*block(f"struct {struct.name}", body, "};"), ""]


def message_definition(message: Message) -> list[str]:
    preamble = []
    if message.api:
        if message.name.endswith("Request"):
            preamble.append(f"using Response = {message.api}Response;")
        preamble.append(f"static constexpr ApiKey kApiKey = ApiKey::{snake_case(message.api)};")
    preamble += [
        f'static constexpr std::string_view kName = "{message.name}";',
        f"static constexpr int16_t kMinVersion = {message.versions.first};",
        f"static constexpr int16_t kMaxVersion = {message.versions.last};",
        f"static constexpr int16_t kFirstFlexibleVersion = {message.first_flexible};",
        "",
    ]
    for struct in message.nested:
        preamble += definition(struct, [])
    return [
        *definition(message.body, preamble),
        f"void encode(Writer& writer, const {message.name}& message, int16_t version);",
        f"void decode(Reader& reader, {message.name}& message, int16_t version);",
        "",
    ]


def emit_header(schema: Schema, header: str) -> str:
    messages = [message for message in schema.messages if schema.header_of(message) == header]
    includes = ["protocol/message"]
    body = []
    if header == schema.name:
        body += [line for struct in schema.structs for line in definition(struct, [])]
    elif schema.structs:
        includes.append(f"protocol/{schema.name}")
    for api in dict.fromkeys(message.api for message in messages if message.api):
        body += [f"struct {api}Response;", ""]
    body += [line for message in messages for line in message_definition(message)]
    return in_namespace(includes, body, is_header=True)
