#include "config/properties.h"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <optional>

namespace millrace::config {
namespace {

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

std::string_view skip_blanks(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(" \t\f"), text.size()));
}

// Takes a line that ends in LF, CRLF or CR, and returns it without its indent.
std::string_view take_line(std::string_view& text) {
  const size_t end = std::min(text.find_first_of("\r\n"), text.size());
  const std::string_view line = text.substr(0, end);
  text.remove_prefix(end);
  if (text.starts_with('\r')) text.remove_prefix(1);
  if (text.starts_with('\n')) text.remove_prefix(1);
  return skip_blanks(line);
}

bool continues(std::string_view line) {
  const size_t backslashes = line.size() - (line.find_last_not_of('\\') + 1);
  return backslashes % 2 == 1;
}

std::optional<uint32_t> take_utf16_unit(std::string_view& text) {
  if (text.size() < 4) return std::nullopt;
  uint32_t unit = 0;
  if (std::from_chars(text.begin(), text.begin() + 4, unit, 16).ptr != text.begin() + 4) return std::nullopt;
  text.remove_prefix(4);
  return unit;
}

// Takes what follows a \u, and the second escape of a surrogate pair.
std::optional<uint32_t> take_code_point(std::string_view& text) {
  const auto high = take_utf16_unit(text);
  if (!high || *high < 0xD800 || *high > 0xDFFF) return high;
  if (*high > 0xDBFF || !text.starts_with("\\u")) return std::nullopt;
  text.remove_prefix(2);
  const auto low = take_utf16_unit(text);
  if (!low || *low < 0xDC00 || *low > 0xDFFF) return std::nullopt;
  return 0x10000 + ((*high - 0xD800) << 10) + (*low - 0xDC00);
}

void append_utf8(uint32_t point, std::string& out) {
  constexpr uint32_t kLeadingBits[] = {0x00, 0xC0, 0xE0, 0xF0};
  int following = int{point >= 0x80} + int{point >= 0x800} + int{point >= 0x10000};
  out += static_cast<char>(kLeadingBits[following] | point >> (6 * following));
  while (following-- > 0) out += static_cast<char>(0x80 | (point >> (6 * following) & 0x3F));
}

std::optional<std::string> unescape(std::string_view text) {
  std::string out;
  while (!text.empty()) {
    const bool escaped = text.size() > 1 && text.front() == '\\';
    const char letter = text[escaped ? 1 : 0];
    text.remove_prefix(escaped ? 2 : 1);
    if (escaped && letter == 'u') {
      const auto point = take_code_point(text);
      if (!point) return std::nullopt;
      append_utf8(*point, out);
    } else if (const size_t control = std::string_view("tnrf").find(letter);
               escaped && control != std::string_view::npos) {
      out += "\t\n\r\f"[control];
    } else {
      out += letter;
    }
  }
  return out;
}

std::optional<Property> parse_entry(std::string_view entry, size_t line) {
  size_t end = 0;
  while (end < entry.size() && !std::string_view("=: \t\f").contains(entry[end])) {
    end += entry[end] == '\\' ? 2 : 1;
  }
  std::string_view rest = skip_blanks(entry.substr(std::min(end, entry.size())));
  if (rest.starts_with('=') || rest.starts_with(':')) rest = skip_blanks(rest.substr(1));
  auto key = unescape(entry.substr(0, end));
  auto value = unescape(rest);
  if (!key || !value) return std::nullopt;
  return Property{std::move(*key), std::move(*value), line};
}

}  // namespace

Result<std::vector<Property>> parse_properties(std::string_view file_name, std::string_view text) {
  if (text.contains('\0')) {
    return fail(Errc::invalid_config, "{} is UTF-16 or not text at all; save it as UTF-8", file_name);
  }
  std::vector<Property> properties;
  for (size_t lines_read = 0; !text.empty();) {
    // On any line, since files get joined with cat.
    if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
    std::string_view line = take_line(text);
    const size_t first_line = ++lines_read;
    if (line.empty() || line.front() == '#' || line.front() == '!') continue;
    std::string entry;
    for (; continues(line); ++lines_read) {
      entry += line.substr(0, line.size() - 1);
      line = take_line(text);
    }
    entry += line;
    if (entry.empty()) continue;
    auto property = parse_entry(entry, first_line);
    if (!property) {
      return fail(Errc::invalid_config,
                  R"({}:{}: \u must be followed by a character's four hex digits; write a backslash as \\)",
                  file_name, first_line);
    }
    properties.push_back(std::move(*property));
  }
  return properties;
}

}  // namespace millrace::config
