#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "base/ids.h"
#include "io/disk.h"
#include "records/batch.h"
#include "storage/index_file.h"
#include "storage/log_types.h"

namespace millrace::storage {

// Positions and relative offsets in Kafka's indexes are signed 32-bit numbers.
inline constexpr int64_t kMaxSegmentSpan = INT32_MAX;

// What a checkpoint keeps of a segment, so that opening a log reads none of it.
struct SegmentSummary {
  Offset base;
  Offset end;
  uint32_t size = 0;
  int32_t index_interval = 0;
  int64_t first_timestamp = -1;  // The first batch's largest.
  int64_t max_timestamp = -1;
  Offset max_timestamp_offset;  // The last offset of the first batch that has it.
  int64_t first_append_ms = 0;  // These two stand in for missing timestamps.
  int64_t last_append_ms = 0;
  uint32_t last_indexed_position = 0;
  int64_t last_indexed_timestamp = -1;
  uint32_t generation = 0;  // How often the file of this name has been replaced.

  bool empty() const { return size == 0; }
};

// Damaged offsets, and the bytes of the segment's file that stand where they were.
struct Hole : Damage {
  uint32_t position = 0;
  uint32_t end_position = 0;
};

struct Segment;

// A segment's place in one of the SegmentCache's lists.
using CacheSlot = std::optional<std::list<Segment*>::iterator>;

// Told when a segment with unsynced data has to give up its descriptor.
class SegmentOwner {
 public:
  virtual void sync_for_eviction() = 0;

 protected:
  ~SegmentOwner() = default;
};

// One `.log` file and its indexes. The indexes depend only on the batches and the interval, so a
// rebuilt one has the same bytes. Does no I/O.
struct Segment : SegmentSummary {
  Segment(Offset base_offset, int32_t interval);
  Segment(const SegmentSummary& summary, IndexStamp offset_stamp, IndexStamp time_stamp);

  // Accounts for a batch that was written at the end. One that follows a gap in the offsets is always
  // indexed, which vouches for its offset: the batch's own CRC does not.
  void add(records::BatchView batch, int64_t now_ms);
  // Ends the time index with the largest timestamp, when the next segment starts.
  void finish_indexes();

  bool dirty() const { return changes != synced_changes; }
  uint64_t log_end_position() const { return log_position + size; }

  IndexFile offsets;
  IndexFile times;

  uint64_t log_position = 0;  // The bytes before it, counted from where the log began when it was opened.
  uint64_t changes = 0;
  uint64_t synced_changes = 0;
  bool needs_trim = false;
  // From this position on, the page cache is known to hold what this process wrote, and offsets have no gap.
  // Reads of anything before it are checked.
  uint32_t trusted_from = 0;
  std::vector<Hole> holes;  // In order.

  std::shared_ptr<io::File> file;  // Held while it is in the cache, or dirty.
  bool writable = false;
  SegmentOwner* owner = nullptr;
  CacheSlot file_slot;
  CacheSlot index_slot;
  size_t charged_index_bytes = 0;

 private:
  void index_max_timestamp();
};

}  // namespace millrace::storage
