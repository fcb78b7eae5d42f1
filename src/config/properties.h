#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace millrace::config {

struct Property {
  std::string key;
  std::string value;
  size_t line = 0;  // Where it begins, from 1.

  bool operator==(const Property&) const = default;
};

// Java's properties syntax, read as UTF-8. `file_name` is for messages.
Result<std::vector<Property>> parse_properties(std::string_view file_name, std::string_view text);

}  // namespace millrace::config
