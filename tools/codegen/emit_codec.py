"""Writes the encoders and decoders. In them `m` is the struct, `v` the version and `flex` whether it is flexible."""

from emit_header import default_value
from model import NEWEST, PRIMITIVES, Field, Message, Schema, Struct, Versions
from source import block, in_namespace

CONTEXT = "[[maybe_unused]] int16_t v, bool flex"
SIZED = ("string", "bytes", "records")


def condition(versions: Versions) -> str:
    bounds = [f"v >= {versions.first}"] if versions.first else []
    bounds += [f"v <= {versions.last}"] if versions.last != NEWEST else []
    return " && ".join(bounds) or "true"


def when(test: str, body: list[str]) -> list[str]:
    return body if test == "true" else block(f"if ({test})", body)


def compact(member: Field) -> str:
    return "false" if member.never_compact else "flex"


def least_element_size(member: Field) -> int:
    """A lower bound on the wire size of one value, in any version."""
    if not member.struct:
        return PRIMITIVES[member.type_name].least_size
    always = [inner for inner in member.struct.fields if inner.tag is None and inner.versions == Versions()]
    return sum(1 if inner.is_array or inner.nullable else least_element_size(inner) for inner in always)


def put_element(member: Field, value: str) -> str:
    if member.struct:
        return f"put(w, {value}, v, flex);"
    if member.type_name in SIZED:
        return f"w.write_{member.type_name}({value}, {compact(member)});"
    if member.type_name == "float64":
        return f"w.write(std::bit_cast<uint64_t>({value}));"
    return f"w.write({value});"


def put_value(member: Field, value: str) -> list[str]:
    if not member.is_array:
        return [put_element(member, value)]
    return [f"w.write_length(({value}).size(), flex);", f"for (const auto& e : {value}) {put_element(member, 'e')}"]


def put_field(member: Field) -> list[str]:
    value = f"m.{member.name}"
    if not member.nullable:
        return put_value(member, value)
    nullable = condition(member.nullable)
    present = put_value(member, f"*{value}")
    if member.struct and not member.is_array:
        present = [*when(nullable, ["w.write(int8_t{1});"]), *present]
        # In a tagged field the mark of a null is 0.
        null = "w.write(int8_t{-1});" if member.tag is None else "w.write(int8_t{0});"
        empty = put_element(member, f"{member.struct.qualified_name}{{}}")
    elif member.type_name == "string" and not member.is_array:
        null, empty = f"w.write_null_string({compact(member)});", put_element(member, "{}")
    else:
        null, empty = f"w.write_null_length({compact(member)});", f"w.write_length(0, {compact(member)});"
    absent = [null] if nullable == "true" else [f"if ({nullable}) {null}", f"else {empty}"]
    return block(f"if ({value})", present, "} else {") + block("", absent)[1:]


def differs_from_default(member: Field) -> str:
    value = f"m.{member.name}"
    if member.nullable and member.default and member.struct and not member.is_array:
        return f"{value} != {member.struct.qualified_name}{{}}"
    if member.nullable:
        return f"(!{value} || !{value}->empty())" if member.default else f"{value}.has_value()"
    if member.is_array or member.type_name in SIZED:
        return f"!{value}.empty()"
    return f"{value} != {default_value(member) or f'decltype({value}){{}}'}"


def put_tagged(tagged: list[Field]) -> list[str]:
    lines = [
        f"const bool has_{member.name} = {condition(member.versions)} && {differs_from_default(member)};"
        for member in tagged
    ]
    count = " + ".join(f"uint32_t{{has_{member.name}}}" for member in tagged)
    lines.append(f"w.write_varint({count or 0});")
    for member in tagged:
        body = [f"const size_t start = w.begin_tagged({member.tag});", *put_field(member), "w.end_tagged(start);"]
        lines += when(f"has_{member.name}", body)
    return lines


def get_element(member: Field, target: str) -> str:
    if member.struct:
        return f"get(r, {target}, v, flex);"
    if member.type_name in SIZED:
        return f"r.read_{member.type_name}({target}, {compact(member)});"
    if member.type_name == "float64":
        return f"{target} = std::bit_cast<double>(r.read<uint64_t>());"
    return f"r.read({target});"


def get_field(member: Field) -> list[str]:
    target = f"m.{member.name}"
    nullable = f", {condition(member.nullable)}" if member.nullable else ""
    if member.is_array:
        elements = f"r.read_array({target}, {max(1, least_element_size(member))}, flex{nullable})"
        return [f"for (auto& e : {elements}) {get_element(member, 'e')}"]
    if not member.nullable:
        return [get_element(member, target)]
    if not member.struct:
        return [f"r.read_{member.type_name}({target}, {compact(member)}{nullable});"]
    present = [f"{target} = {member.struct.qualified_name}{{}};", get_element(member, f"*{target}")]
    marked = "r.read<int8_t>() >= 0" if member.tag is None else "r.read_varint() > 0"
    return [f"{target}.reset();", *when(f"!({condition(member.nullable)}) || {marked}", present)]


def get_tagged(tagged: list[Field]) -> list[str]:
    known = []
    for member in tagged:
        known += when(f"tag == {member.tag} && {condition(member.versions)}", get_field(member))
    return block("r.read_tagged([&](uint32_t tag)", known, "});") if known else ["r.skip_tagged();"]


def struct_codec(struct: Struct) -> list[str]:
    tagged = [member for member in struct.fields if member.tag is not None]
    put, get = [], []
    for member in struct.fields:
        if member.tag is None:
            put += when(condition(member.versions), put_field(member))
            get += when(condition(member.versions), get_field(member))
    put += when("flex", put_tagged(tagged))
    get += when("flex", get_tagged(tagged))
    subject = f"{struct.qualified_name}& m, {CONTEXT}"
    return [
        *block(f"[[maybe_unused]] void put(Writer& w, [[maybe_unused]] const {subject})", put),
        "",
        *block(f"[[maybe_unused]] void get(Reader& r, [[maybe_unused]] {subject})", get),
        "",
    ]


def entry_points(message: Message) -> list[str]:
    name = message.name
    arguments = f"message, version, is_flexible<{name}>(version)"
    decode = [
        f"message = {name}{{}};",
        f"if (reader.expect_version(version, {name}::kMinVersion, {name}::kMaxVersion)) get(reader, {arguments});",
    ]
    return [
        *block(f"void encode(Writer& writer, const {name}& message, int16_t version)", [f"put(writer, {arguments});"]),
        "",
        *block(f"void decode(Reader& reader, {name}& message, int16_t version)", decode),
        "",
    ]


def emit_codec(schema: Schema) -> str:
    structs = schema.structs + [struct for message in schema.messages for struct in [*message.nested, message.body]]
    body = ["namespace {", "", *(line for struct in structs for line in struct_codec(struct)), "}  // namespace", ""]
    body += [line for message in schema.messages for line in entry_points(message)]
    return in_namespace([f"protocol/{header}" for header in schema.headers()], body, is_header=False)
