#include "cli/pipes/record_json.h"

#include <algorithm>
#include <iterator>

#include <boost/json/parser.hpp>
#include <fmt/format.h>

#include "cli/kit/json.h"
#include "cli/pipes/spelling.h"
#include "config/text.h"
#include "config/value.h"

namespace millrace::cli {
namespace {

using NullableText = std::optional<std::string>;

constexpr std::string_view kHexSuffix = "_hex";

void append_field(std::string& out, std::string_view name, std::optional<std::string_view> bytes) {
  out.append("\"").append(name);
  if (!bytes) {
    out += "\":null";
  } else if (kit::is_utf8(*bytes)) {
    out += "\":";
    kit::append_json_string(out, *bytes);
  } else {
    out.append(kHexSuffix).append("\":\"");
    append_hex(out, *bytes);
    out += '"';
  }
}

// Walks the outer objects and arrays itself and has Boost parse each value in them, so that a value's own
// text is known. Parsing a number and writing it again would change it.
class Cursor {
 public:
  explicit Cursor(std::string_view line)
      : line_(line), rest_(line), parser_(boost::json::storage_ptr(), {.max_depth = 256}) {}

  bool sees(char mark) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    return rest_.starts_with(mark);
  }

  // A string's content, nothing for null, or else the value's text.
  Result<NullableText> value() {
    boost::json::error_code error;
    parser_.reset();
    const size_t size = parser_.write_some(rest_.data(), rest_.size(), error);
    const std::string_view text = rest_.substr(0, size);
    rest_.remove_prefix(size);
    if (error) return refuse(error.message());
    const kit::Json parsed = parser_.release();
    if (parsed.is_null()) return std::nullopt;
    if (const auto* string = parsed.if_string()) return std::string(string->data(), string->size());
    return std::string(config::trim(text));
  }

  // `take` reads each element.
  template <typename Take>
  Result<> list(char opening, char closing, Take take) {
    if (!skips(opening)) return refuse(fmt::format("expected '{}'", opening));
    if (skips(closing)) return {};
    do {
      MILLRACE_TRY(take());
    } while (skips(','));
    if (!skips(closing)) return refuse(fmt::format("expected ',' or '{}'", closing));
    return {};
  }

  // `take` is given each member's name, and reads its value.
  template <typename Take>
  Result<> object(Take take) {
    return list('{', '}', [&]() -> Result<> {
      if (!sees('"')) return refuse("expected a name in double quotes");
      MILLRACE_TRY_VALUE(name, value());
      if (!skips(':')) return refuse("expected ':'");
      return take(*name);
    });
  }

  Result<> end() const {
    if (!config::trim(rest_).empty()) return refuse("more follows the object");
    return {};
  }

 private:
  bool skips(char mark) {
    if (!sees(mark)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  std::unexpected<Error> refuse(std::string_view cause) const {
    return fail(Errc::malformed, "it is not one JSON object: {} at byte {}", cause,
                line_.size() - rest_.size() + 1);
  }

  const std::string_view line_;
  std::string_view rest_;
  boost::json::parser parser_;
};

// The members that one object has had.
class Members {
 public:
  explicit Members(const std::vector<std::string_view>& known) : known_(known) {}

  // Gives the name without its suffix.
  Result<std::string_view> add(std::string_view name) {
    const auto found = std::ranges::find(known_, name);
    if (found == known_.end()) {
      return fail(Errc::malformed, "the field {} is not one of {}", config::in_quotes(name),
                  fmt::join(known_, ", "));
    }
    std::string_view stem = *found;
    if (stem.ends_with(kHexSuffix)) stem.remove_suffix(kHexSuffix.size());
    if (has(stem)) return fail(Errc::malformed, "the {} is given twice", stem);
    seen_.push_back(stem);
    return stem;
  }

  bool has(std::string_view stem) const { return std::ranges::find(seen_, stem) != seen_.end(); }

 private:
  const std::vector<std::string_view>& known_;
  std::vector<std::string_view> seen_;
};

Result<> read_bytes(Cursor& cursor, std::string_view name, NullableText& into) {
  MILLRACE_TRY_VALUE(text, cursor.value());
  into = std::move(text);
  if (!into || !name.ends_with(kHexSuffix)) return {};
  auto bytes = from_hex(*into);
  if (!bytes) return fail(Errc::malformed, "{}: {}", name, bytes.error().message);
  into = std::move(*bytes);
  return {};
}

// -1 is how the protocol says "none".
template <typename Number>
Result<> read_number(Cursor& cursor, std::string_view name, std::optional<Number>& into) {
  MILLRACE_TRY_VALUE(text, cursor.value());
  const std::optional<int64_t> number = text ? config::parse_integer(*text) : -1;
  if (!number || *number < -1 || !std::in_range<Number>(*number)) {
    return fail(Errc::malformed, "the {} must be a whole number{}, not {}", name,
                name == "timestamp" ? " of milliseconds since 1970" : " from 0", config::in_quotes(*text));
  }
  if (*number >= 0) into = static_cast<Number>(*number);
  return {};
}

Result<> read_header(Cursor& cursor, OwnedHeader& header) {
  static const std::vector<std::string_view> known{"key", "value", "key_hex", "value_hex"};
  if (!cursor.sees('{')) return fail(Errc::malformed, R"(a header must be {{"key": ..., "value": ...}})");
  Members members(known);
  NullableText key;
  const auto read_member = [&](std::string_view name) -> Result<> {
    MILLRACE_TRY_VALUE(stem, members.add(name));
    return read_bytes(cursor, name, stem == "key" ? key : header.value);
  };
  MILLRACE_TRY(cursor.object(read_member));
  if (!key) return fail(Errc::malformed, "a header has no key");
  header.key = std::move(*key);
  return {};
}

Result<> read_headers(Cursor& cursor, std::vector<OwnedHeader>& headers) {
  if (cursor.sees('[')) {
    return cursor.list('[', ']', [&] { return read_header(cursor, headers.emplace_back()); });
  }
  if (cursor.sees('{')) {
    return cursor.object([&](const std::string& name) {
      headers.push_back({name});
      return read_bytes(cursor, "", headers.back().value);
    });
  }
  MILLRACE_TRY_VALUE(other, cursor.value());
  if (other) return fail(Errc::malformed, "the headers must be an array or an object");
  return {};
}

}  // namespace

void append_json_record(std::string& out, const ConsumedRecord& record) {
  out += "{\"topic\":";
  kit::append_json_string(out, record.topic);
  fmt::format_to(std::back_inserter(out), R"(,"partition":{},"offset":{},"timestamp":{},)", record.partition,
                 record.offset, record.timestamp);
  append_field(out, "key", record.key);
  out += ',';
  append_field(out, "value", record.value);
  out += ",\"headers\":[";
  for (const Header& header : record.headers) {
    out += &header == record.headers.data() ? "{" : ",{";
    append_field(out, "key", header.key);
    out += ',';
    append_field(out, "value", header.value);
    out += '}';
  }
  out += "]}\n";
}

Result<JsonRecord> parse_json_record(std::string_view line) {
  static const std::vector<std::string_view> known{
      "key", "value", "key_hex", "value_hex", "headers", "partition", "timestamp", "topic", "offset"};
  Cursor cursor(line);
  Members members(known);
  JsonRecord record;
  const auto read_member = [&](std::string_view name) -> Result<> {
    const auto stem = members.add(name);
    if (!stem) return fail(Errc::malformed, "{}; --input lines sends a line as it is", stem.error().message);
    if (name == "key_hex") record.key_was_hex = true;
    if (*stem == "key") return read_bytes(cursor, name, record.key);
    if (*stem == "value") return read_bytes(cursor, name, record.value);
    if (*stem == "headers") return read_headers(cursor, record.headers);
    if (*stem == "partition") return read_number(cursor, name, record.partition);
    if (*stem == "timestamp") return read_number(cursor, name, record.timestamp);
    NullableText where_it_came_from;
    return read_bytes(cursor, name, where_it_came_from);
  };
  MILLRACE_TRY(cursor.object(read_member));
  MILLRACE_TRY(cursor.end());
  // A null value deletes its key from a compacted topic, so it must be meant.
  if (!members.has("value")) return fail(Errc::malformed, R"(it has no value: write "value": null for none)");
  record.has_key = members.has("key");
  return record;
}

}  // namespace millrace::cli
