#pragma once

#include <cstdint>
#include <limits>

namespace millrace::storage {

struct LogConfig {
  int32_t segment_bytes = 1 << 30;
  int64_t segment_ms = 604'800'000;
  int32_t index_interval_bytes = 4096;  // A change applies from the next segment.
  bool deletes = true;                  // Whether retention applies at all.
  int64_t retention_ms = 604'800'000;   // -1: no limit.
  int64_t retention_bytes = -1;         // -1: no limit.
  int64_t producer_expiry_ms = 86'400'000;
  int64_t flush_ms = std::numeric_limits<int64_t>::max();  // maintain() syncs data that is this old.

  bool operator==(const LogConfig&) const = default;
};

}  // namespace millrace::storage
