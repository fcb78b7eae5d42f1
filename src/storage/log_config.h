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
  int32_t max_producers = std::numeric_limits<int32_t>::max();  // A leader refuses those past it.
  int64_t flush_ms = std::numeric_limits<int64_t>::max();       // maintain() syncs data that is this old.

  // A segment also rolls at this size, but takes one batch of up to segment_bytes.
  int32_t roll_bytes = std::numeric_limits<int32_t>::max();
  // The roll limits follow from the retention, so segments from before a change may need trim().
  bool trims_by_time = false;
  bool trims_by_size = false;

  bool compacts = false;
  bool rolls_early = false;  // The active segment is closed as soon as compacting it would pay.
  double min_dirty_ratio = 0.5;
  int64_t min_compaction_lag_ms = 0;
  int64_t max_compaction_lag_ms = std::numeric_limits<int64_t>::max();
  int64_t delete_retention_ms = 86'400'000;

  int32_t roll_size() const { return segment_bytes < roll_bytes ? segment_bytes : roll_bytes; }
  bool operator==(const LogConfig&) const = default;
};

}  // namespace millrace::storage
