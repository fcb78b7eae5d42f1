#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <set>

#include "base/ids.h"
#include "io/future.h"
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
  bool for_replica = false;   // Also return batches without records, and those that stand for lost ones.
  bool by_reference = false;  // Return a range of the file however small it is: memory is short.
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

// Offsets that cannot be read here.
struct Damage {
  Offset from;
  Offset to;
  bool given_up = false;  // A batch that says so stands in their place, and followers can copy that.

  bool operator==(const Damage&) const = default;
};

struct Scrubbed {
  Offset next;  // Where to go on; the end offset once the pass is over.
  uint64_t bytes = 0;
};

// All of these offsets were written in `epoch`, so any replica that has them in that epoch has the same.
struct CopyRequest {
  Offset from;
  Offset to;
  LeaderEpoch epoch;
  bool needs_outcome = false;  // A copy whose first batch is undecided is of no use.
};

// What a replica has from CopyRequest::from up to `next`, which is past it.
struct Copy {
  SharedBytes batches;  // Checked. Compaction may have left none.
  Offset next;
  bool missing = false;  // It has no good copy of these offsets.
  // The base offsets of the batches whose transactions it knows as aborted, and as not yet decided.
  std::set<Offset> aborted{};
  std::set<Offset> undecided{};
};

// Asks the other replicas. If none has the first offset, the answer is `missing` up to the lowest `next`.
using CopySource = std::function<io::Future<Copy>(CopyRequest)>;

// How far a log has been compacted. The checkpoint keeps it.
struct CleanState {
  Offset offset = Offset(0);           // No record below it has a newer one of its key below it.
  int64_t next_expiry_ms = INT64_MAX;  // When the first tombstone or marker that was kept may go.
  Offset expiry_offset = Offset(0);    // Where the first of them lies.
};

struct CompactionBounds {
  Offset stable;              // Nothing from here on is touched, or counts as a key's newer value.
  Offset cleaned_everywhere;  // Tombstones and markers from here on stay: a replica may yet need them.
  size_t map_bytes = 16 << 20;
  double bytes_per_second = 0;  // Read and written. 0: no limit.
  // If set, rises with live traffic. After a piece of work during which it rose, compaction rests for as
  // long.
  std::function<uint64_t()> traffic;
};

struct CompactionReport {
  uint64_t bytes_before = 0;  // Of the segments that were rewritten.
  uint64_t bytes_after = 0;
};

struct AbortedTransaction {
  ProducerId producer;
  Offset first_offset;
  Offset marker_offset;

  bool operator==(const AbortedTransaction&) const = default;
};

// What a log knows of one producer.
struct ProducerView {
  ProducerId id;
  int16_t epoch = -1;
  int32_t last_sequence = -1;
  int64_t last_timestamp = -1;
  Offset last_offset;  // Of its newest batch of records.
  int32_t coordinator_epoch = -1;
  Offset last_marker;
  Offset transaction_start;  // Valid while it has a transaction open.
};

}  // namespace millrace::storage
