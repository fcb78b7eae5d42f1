#pragma once

#include <span>
#include <string_view>

namespace millrace::http {

// One file of the console.
struct Asset {
  std::string_view path;  // As it is asked for, such as "/index.html" or "/console.js".
  std::string_view content_type;
  std::string_view bytes;
};

// cmake/console.cmake generates the definition. Empty if the console was left out of the build.
std::span<const Asset> assets();

}  // namespace millrace::http
