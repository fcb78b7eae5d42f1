#pragma once

#include <concepts>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "protocol/test_visitors.h"

namespace millrace::protocol {

// Spells a message as JSON, by the names of its fields. Strings, bytes and ids are given in hex.
struct Json {
  template <typename T>
  static std::string of(T& value) {
    if constexpr (std::integral<T>) {
      return std::to_string(value);
    } else {
      std::string members;
      for_each_field(value, [&](const char* name, auto& field) { add_member(members, name, of(field)); });
      return enclose('{', members, '}');
    }
  }

  template <typename T>
  static std::string of(std::vector<T>& array) {
    std::string elements;
    for (T& element : array) add(elements, of(element));
    return enclose('[', elements, ']');
  }

  template <typename T>
  static std::string of(std::optional<T>& field) {
    return field ? of(*field) : "null";
  }

  static std::string of(bool& flag) { return flag ? "true" : "false"; }
  static std::string of(double& number) { return fmt::format("{}", number); }
  static std::string of(ErrorCode& code) { return std::to_string(std::to_underlying(code)); }
  static std::string of(Uuid& id) { return hex(id.bytes); }
  static std::string of(std::string& text) { return hex(as_bytes(text)); }
  static std::string of(Bytes& bytes) { return hex(bytes); }
  static std::string of(Records& records) { return hex(std::get<ByteView>(records)); }

  static std::string hex(ByteView bytes) {
    std::string digits;
    for (const uint8_t byte : bytes) digits += {"0123456789abcdef"[byte >> 4], "0123456789abcdef"[byte & 15]};
    return enclose('"', digits, '"');
  }

  static void add(std::string& list, const std::string& item) { list += list.empty() ? item : "," + item; }

  static void add_member(std::string& list, const char* name, const std::string& value) {
    add(list, enclose('"', name, '"') + ":" + value);
  }

  static std::string enclose(char open, const std::string& text, char close) { return open + text + close; }
};

}  // namespace millrace::protocol
