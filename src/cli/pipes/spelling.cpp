#include "cli/pipes/spelling.h"

#include <array>
#include <charconv>
#include <optional>

#include "config/text.h"

namespace millrace::cli {
namespace {

std::optional<char> hex_byte(std::string_view digits) {
  uint8_t byte = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), byte, 16);
  if (error != std::errc() || end - digits.begin() != 2) return std::nullopt;
  return static_cast<char>(byte);
}

}  // namespace

void append_hex(std::string& out, std::string_view bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  for (const char byte : bytes) {
    out += kDigits[static_cast<uint8_t>(byte) / 16];
    out += kDigits[static_cast<uint8_t>(byte) % 16];
  }
}

Result<std::string> from_hex(std::string_view digits) {
  std::string bytes;
  bytes.reserve(digits.size() / 2);
  for (size_t at = 0; at < digits.size(); at += 2) {
    const auto byte = hex_byte(digits.substr(at, 2));
    if (!byte) return fail(Errc::malformed, "{} is not pairs of hex digits", config::in_quotes(digits));
    bytes += *byte;
  }
  return bytes;
}

Result<std::string> unescaped(std::string_view text) {
  constexpr std::string_view kLetters = "nrt0\\";
  constexpr std::array kMeanings{'\n', '\r', '\t', '\0', '\\'};
  std::string bytes;
  for (size_t slash; (slash = text.find('\\')) != std::string_view::npos;) {
    bytes += text.substr(0, slash);
    text.remove_prefix(slash + 1);
    const size_t letter = text.empty() ? std::string_view::npos : kLetters.find(text[0]);
    if (letter != std::string_view::npos) {
      bytes += kMeanings[letter];
      text.remove_prefix(1);
    } else if (const auto byte = text.starts_with('x') ? hex_byte(text.substr(1, 2)) : std::nullopt) {
      bytes += *byte;
      text.remove_prefix(3);
    } else {
      return fail(Errc::malformed, R"(a backslash must begin \n, \r, \t, \0, \\ or \xNN)");
    }
  }
  return bytes.append(text);
}

}  // namespace millrace::cli
