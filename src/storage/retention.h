#pragma once

#include <algorithm>
#include <cstdint>

#include "storage/log_contents.h"

namespace millrace::storage {

// As `first_timestamp`: damage hides some of the segment's timestamps, and none is after `last_append_ms`.
inline constexpr int64_t kHiddenTimestamps = -2;

// For a segment that was summed up again without some of its batches, so that it does not seem older than
// the `newest` time that it had with them. Call it after the last batch is added.
inline void hide_timestamps(SegmentSummary& segment, int64_t newest) {
  segment.first_timestamp = kHiddenTimestamps;
  segment.last_append_ms = newest;
}

// The time from which a segment's age counts: its newest record's timestamp; if compaction left no record,
// its first batch's; without any, its last append.
inline int64_t newest_ms(const SegmentSummary& segment) {
  if (segment.first_timestamp == kHiddenTimestamps)
    return std::max(segment.max_timestamp, segment.last_append_ms);
  if (segment.max_timestamp >= 0) return segment.max_timestamp;
  return segment.first_timestamp >= 0 ? segment.first_timestamp : segment.last_append_ms;
}

// Where the log would start once retention had taken every segment that it may, oldest first. The end
// offset means that the active segment goes too.
Offset retained_start(const LogContents& contents, int64_t now_ms, Offset high_watermark);

}  // namespace millrace::storage
