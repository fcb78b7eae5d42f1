#include "cli/dump_line.h"

#include "base/log.h"
#include "cli/log_tool.h"

namespace millrace::cli {
namespace {

std::string in_quotes(std::string_view text, bool json) {
  std::string out = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') out += '\\';
    if (const auto code = static_cast<uint8_t>(c); json && (code < 0x20 || code == 0x7f)) {
      out += fmt::format("\\u{:04x}", code);
    } else {
      out += c;
    }
  }
  return out + '"';
}

}  // namespace

DumpLine::DumpLine(bool json, std::string_view type, size_t depth)
    : json_(json),
      text_(json ? fmt::format(R"({{"type":"{}")", type) : std::string(2 * depth, ' ').append(type)) {}

DumpLine& DumpLine::put(std::string_view key, std::string_view value) {
  text_ += json_ ? fmt::format(R"(,"{}":{})", key, value) : fmt::format(" {}={}", key, value);
  return *this;
}

DumpLine& DumpLine::add_word(std::string_view key, std::string_view word) {
  return put(key, json_ ? in_quotes(word, true) : std::string(word));
}

DumpLine& DumpLine::add_bytes(std::string_view key, records::NullableBytes bytes) {
  if (!bytes) return put(key, "null");
  const std::string text = in_quotes(as_text(*bytes), json_);
  if (!json_ || log::printable(text) == text) return put(key, text);
  return put(fmt::format("{}_hex", key), fmt::format("\"{:02x}\"", fmt::join(*bytes, "")));
}

void DumpLine::print() const { print_line(json_ ? text_ + "}" : text_); }

}  // namespace millrace::cli
