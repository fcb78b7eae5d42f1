#pragma once

#include <string>
#include <string_view>

#include "base/result.h"

namespace millrace::cli {

// How a key's text becomes the bytes that one of Java's serializers writes, and back.
struct KeyType {
  std::string_view name;
  Result<std::string> (*encode)(std::string_view text);
  Result<std::string> (*decode)(std::string_view bytes);
};

// Null for "string", whose bytes are its text.
Result<const KeyType*> find_key_type(std::string_view name);

// For --help.
std::string key_type_names();

}  // namespace millrace::cli
