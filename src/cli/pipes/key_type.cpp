#include "cli/pipes/key_type.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <limits>

#include "base/bytes.h"
#include "cli/pipes/spelling.h"
#include "config/text.h"

namespace millrace::cli {
namespace {

template <typename Number>
Result<Number> parse_number(std::string_view text) {
  std::string_view digits = config::trim(text);
  if (digits.starts_with('+') && !digits.starts_with("+-")) digits.remove_prefix(1);
  Number number{};
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number);
  if (error == std::errc() && end == digits.end()) return number;
  using Limits = std::numeric_limits<Number>;
  return fail(Errc::malformed, "{} is not a {} from {} to {}", config::in_quotes(text),
              Limits::is_integer ? "whole number" : "number", Limits::lowest(), Limits::max());
}

template <typename Number, typename Bits = Number>
Result<std::string> encode_number(std::string_view text) {
  MILLRACE_TRY_VALUE(number, parse_number<Number>(text));
  std::array<uint8_t, sizeof(Bits)> bytes{};
  store_big_endian(bytes.data(), std::bit_cast<Bits>(number));
  return std::string(as_text(bytes));
}

template <typename Number, typename Bits = Number>
Result<std::string> decode_number(std::string_view bytes) {
  if (bytes.size() != sizeof(Bits)) {
    return fail(Errc::malformed, "its length is {}, not {}", bytes.size(), sizeof(Bits));
  }
  return fmt::format("{}", std::bit_cast<Number>(load_big_endian<Bits>(as_bytes(bytes).data())));
}

Result<std::string> encode_boolean(std::string_view text) {
  const std::string word = config::lowercase(config::trim(text));
  if (word == "true" || word == "false") return std::string(1, word == "true" ? '\1' : '\0');
  return fail(Errc::malformed, "{} is neither true nor false", config::in_quotes(text));
}

Result<std::string> decode_boolean(std::string_view bytes) {
  if (bytes.size() == 1 && static_cast<uint8_t>(bytes[0]) <= 1) return bytes[0] == 1 ? "true" : "false";
  return fail(Errc::malformed, "it is not one byte of 0 or 1");
}

// Java writes a UUID as text, in lower case.
Result<std::string> canonical_uuid(std::string_view text) {
  constexpr std::string_view kShape = "00000000-0000-0000-0000-000000000000";
  std::string uuid = config::lowercase(config::trim(text));
  const auto fits = [](char letter, char shape) {
    return shape == '-' ? letter == '-' : std::string_view("0123456789abcdef").contains(letter);
  };
  if (std::ranges::equal(uuid, kShape, fits)) return uuid;
  return fail(Errc::malformed, "{} is not a UUID of the form {}", config::in_quotes(text), kShape);
}

Result<std::string> encode_hex(std::string_view text) { return from_hex(config::trim(text)); }

Result<std::string> decode_hex(std::string_view bytes) {
  std::string digits;
  append_hex(digits, bytes);
  return digits;
}

constexpr KeyType kKeyTypes[] = {
    {"short", encode_number<int16_t>, decode_number<int16_t>},
    {"int", encode_number<int32_t>, decode_number<int32_t>},
    {"long", encode_number<int64_t>, decode_number<int64_t>},
    {"float", encode_number<float, uint32_t>, decode_number<float, uint32_t>},
    {"double", encode_number<double, uint64_t>, decode_number<double, uint64_t>},
    {"boolean", encode_boolean, decode_boolean},
    {"uuid", canonical_uuid, canonical_uuid},
    {"hex", encode_hex, decode_hex},
};

constexpr std::pair<std::string_view, std::string_view> kOtherNames[] = {
    {"int16", "short"}, {"int32", "int"}, {"integer", "int"}, {"int64", "long"}};

}  // namespace

Result<const KeyType*> find_key_type(std::string_view name) {
  std::string wanted = config::lowercase(name);
  if (wanted == "string") return nullptr;
  for (const auto& [other, usual] : kOtherNames) {
    if (wanted == other) wanted = usual;
  }
  const auto* found = std::ranges::find(kKeyTypes, wanted, &KeyType::name);
  if (found != std::end(kKeyTypes)) return found;
  return fail(Errc::malformed, "{} is not one of {}", config::in_quotes(name), key_type_names());
}

std::string key_type_names() {
  std::string names = "string";
  for (const KeyType& type : kKeyTypes) names.append(", ").append(type.name);
  return names;
}

}  // namespace millrace::cli
