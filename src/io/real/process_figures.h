#pragma once

#include <cstdint>
#include <optional>

namespace millrace::io {

// What the process uses now. A figure is missing if /proc could not be read, as when no descriptor is left.
struct ProcessFigures {
  double cpu_seconds = 0;
  std::optional<int64_t> resident_bytes;
  std::optional<int64_t> virtual_bytes;
  std::optional<int64_t> open_descriptors;
};

// It takes time in proportion to the open descriptors.
ProcessFigures process_figures();

}  // namespace millrace::io
