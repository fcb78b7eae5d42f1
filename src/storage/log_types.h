#pragma once

#include <cstddef>
#include <cstdint>

#include "base/ids.h"
#include "io/payload.h"

namespace millrace::storage {

// Where a batch is, or will be once it is written.
struct Staged {
  Offset base_offset;
  Offset last_offset;
  int64_t max_timestamp = -1;  // The append time, on a topic that uses it.
  bool duplicate = false;      // A retry: nothing new was staged, and the fields are the original's.
};

struct ReadRequest {
  Offset from;
  Offset limit;  // Only batches that lie wholly below it: the high watermark.
  size_t max_bytes = 0;
  bool at_least_one = false;  // Return the first batch even if it is larger than max_bytes.
};

// Whole batches of one segment, the first holding the offset that was asked for. A file range stays
// readable after its segment is deleted.
struct Fetched {
  io::Payload batches;
  Offset next_offset;  // Where to go on reading.
};

struct TimedOffset {
  Offset offset;
  int64_t timestamp = -1;
  LeaderEpoch epoch;

  bool operator==(const TimedOffset&) const = default;
};

// Both are -1 if the epoch is unknown.
struct EpochEnd {
  LeaderEpoch epoch;
  Offset end_offset;

  bool operator==(const EpochEnd&) const = default;
};

}  // namespace millrace::storage
