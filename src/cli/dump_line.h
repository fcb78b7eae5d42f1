#pragma once

#include <concepts>
#include <string>
#include <string_view>

#include <fmt/format.h>

#include "records/record.h"

namespace millrace::cli {

// One line of a dump: its type, then key=value words; or the same as a JSON object.
class DumpLine {
 public:
  DumpLine(bool json, std::string_view type, size_t depth = 0);

  DumpLine& add(std::string_view key, std::integral auto value) { return put(key, fmt::to_string(value)); }
  // For one of the program's own words.
  DumpLine& add_word(std::string_view key, std::string_view word);
  // For bytes of any kind, which are quoted and escaped. In JSON, those that are not text go under
  // `<key>_hex`.
  DumpLine& add_bytes(std::string_view key, records::NullableBytes bytes);

  void print() const;

 private:
  DumpLine& put(std::string_view key, std::string_view value);

  bool json_;
  std::string text_;
};

}  // namespace millrace::cli
