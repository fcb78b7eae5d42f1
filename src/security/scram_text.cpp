#include "security/scram_text.h"

#include <algorithm>
#include <array>
#include <cctype>

#include <openssl/crypto.h>
#include <openssl/evp.h>

namespace millrace::security::scram {

Bytes exclusive_or(Bytes left, ByteView right) {
  for (size_t i = 0; i < std::min(left.size(), right.size()); ++i) left[i] ^= right[i];
  return left;
}

bool same_secret(ByteView left, ByteView right) {
  return left.size() == right.size() && CRYPTO_memcmp(left.data(), right.data(), left.size()) == 0;
}

std::string to_base64(ByteView bytes) {
  Bytes text((bytes.size() + 2) / 3 * 4 + 1);
  const int size = EVP_EncodeBlock(text.data(), bytes.data(), static_cast<int>(bytes.size()));
  return {text.begin(), text.begin() + size};
}

// OpenSSL decodes padding as zeros, and lets it and white space stand where they may not.
std::optional<Bytes> from_base64(std::string_view text) {
  const std::string_view digits = text.substr(0, text.find_last_not_of('=') + 1);
  const size_t padding = text.size() - digits.size();
  const auto is_digit = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '+' || letter == '/';
  };
  if (text.empty() || text.size() % 4 != 0 || padding > 2 || !std::ranges::all_of(digits, is_digit)) {
    return std::nullopt;
  }
  Bytes bytes(text.size() / 4 * 3);
  if (EVP_DecodeBlock(bytes.data(), as_bytes(text).data(), static_cast<int>(text.size())) < 0) {
    return std::nullopt;
  }
  bytes.resize(bytes.size() - padding);
  return bytes;
}

std::string make_nonce(io::Random& random) {
  std::array<uint8_t, 24> bytes{};
  for (size_t at = 0; at < bytes.size(); at += sizeof(uint64_t)) store_big_endian(&bytes[at], random.next());
  return to_base64(bytes);
}

std::string escape_name(std::string_view name) {
  std::string text;
  for (const char letter : name) {
    if (letter == ',' || letter == '=') {
      text += letter == ',' ? "=2C" : "=3D";
    } else {
      text += letter;
    }
  }
  return text;
}

std::optional<std::string> unescape_name(std::string_view text) {
  std::string name;
  while (!text.empty()) {
    const bool escaped = text.starts_with("=2C") || text.starts_with("=3D");
    if (text[0] == '\0' || (text[0] == '=' && !escaped)) return std::nullopt;
    name += text.starts_with("=2C") ? ',' : text[0];
    text.remove_prefix(escaped ? 3 : 1);
  }
  if (name.empty()) return std::nullopt;
  return name;
}

std::optional<std::string_view> take_field(std::string_view& fields, char name) {
  if (fields.size() < 2 || fields[0] != name || fields[1] != '=') return std::nullopt;
  const size_t end = std::min(fields.find(','), fields.size());
  const std::string_view value = fields.substr(2, end - 2);
  fields.remove_prefix(std::min(end + 1, fields.size()));
  return value;
}

}  // namespace millrace::security::scram
