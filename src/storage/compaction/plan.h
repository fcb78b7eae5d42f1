#pragma once

#include <cstdint>

#include "storage/log_contents.h"

// What there is to compact, judged from the segments' summaries. No I/O.
namespace millrace::storage {

struct Backlog {
  Offset dirty_from;
  Offset end;                // Of the segments that may be cleaned. The log's start if there are none.
  uint64_t clean_bytes = 0;  // Of those segments.
  uint64_t dirty_bytes = 0;
  bool overdue = false;  // One has waited for longer than the maximum lag.
  bool expired = false;  // A tombstone or a marker may go.
};

Backlog backlog_of(const LogContents& contents, const CompactionBounds& bounds, int64_t now_ms);

// Whether the active segment should be closed, so that it can be cleaned.
bool wants_roll(const LogContents& contents, int64_t now_ms);

// The segments that become one file: the one that holds `from`, and neighbours that end by `limit`.
LogContents::Segments next_group(const LogContents& contents, Offset from, Offset limit);

}  // namespace millrace::storage
