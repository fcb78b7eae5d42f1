#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "config/settings.h"

namespace millrace::config {

// The most that a string of the protocol can carry.
inline constexpr size_t kLongestValue = 32767;

// The values that a setting may take.
struct Domain {
  Type type = Type::string;
  int64_t min = 0;
  int64_t max = 0;
  bool excludes_zero = false;
  std::vector<std::string_view> choices;  // For a string or a list's items, in any case. Empty: any text.
  std::string_view shape;                 // Describes free text to a person.
  bool (*accepts_item)(std::string_view) = nullptr;
};

struct Value {
  std::string text;    // In its canonical spelling.
  int64_t number = 0;  // An integer, a boolean, the index of a choice, or a bit for each choice in a list.
  double real = 0;
};

std::optional<Value> parse_value(const Domain& domain, std::string_view text);
std::optional<int64_t> parse_integer(std::string_view text);

// Completes "must be ...".
std::string allowed_values(const Domain& domain);

}  // namespace millrace::config
