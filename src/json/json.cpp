#include "json/json.h"

#include <boost/json/src.hpp>
#include <boost/locale/utf.hpp>
#include <fmt/format.h>

namespace millrace::json {
namespace {

namespace utf = boost::locale::utf;

enum class Quotes { escape, keep };

// Escapes what a terminal would act on.
void append_escaped(std::string& out, std::string_view text, Quotes quotes) {
  const auto is_plain = [quotes](char c) {
    return c >= ' ' && c <= '~' && (quotes == Quotes::keep || (c != '"' && c != '\\'));
  };
  for (auto next = text.begin(); next != text.end();) {
    const auto start = next;
    while (next != text.end() && is_plain(*next)) ++next;
    out.append(start, next);
    if (next == text.end()) return;

    const auto odd = next;
    const utf::code_point code = utf::utf_traits<char>::decode(next, text.end());
    if (!utf::is_valid_codepoint(code)) {
      out += "\\ufffd";
      next = odd + 1;
    } else if (code >= 0xa0) {
      out.append(odd, next);
    } else if (code >= ' ' && code <= '~') {
      out += {'\\', *odd};
    } else {
      out += code == '\n' ? "\\n" : code == '\t' ? "\\t" : fmt::format("\\u{:04x}", code);
    }
  }
}

}  // namespace

std::string json_text(const Json& value) {
  // Boost has escaped quotes and the controls below a space, but it lets the others through.
  std::string text;
  append_escaped(text, boost::json::serialize(value), Quotes::keep);
  return text;
}

void append_json_string(std::string& out, std::string_view text) {
  out += '"';
  append_escaped(out, text, Quotes::escape);
  out += '"';
}

bool is_utf8(std::string_view text) {
  for (auto next = text.begin(); next != text.end();) {
    if (!utf::is_valid_codepoint(utf::utf_traits<char>::decode(next, text.end()))) return false;
  }
  return true;
}

}  // namespace millrace::json
