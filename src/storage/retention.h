#pragma once

#include <cstdint>

#include "storage/log_contents.h"

namespace millrace::storage {

// The time from which a segment's age counts: its newest record's timestamp; if compaction left no record,
// its first batch's; without any, its last append.
inline int64_t newest_ms(const SegmentSummary& segment) {
  if (segment.max_timestamp >= 0) return segment.max_timestamp;
  return segment.first_timestamp >= 0 ? segment.first_timestamp : segment.last_append_ms;
}

// Where the log would start once retention had taken every segment that it may, oldest first. The end
// offset means that the active segment goes too.
Offset retained_start(const LogContents& contents, int64_t now_ms, Offset high_watermark);

}  // namespace millrace::storage
