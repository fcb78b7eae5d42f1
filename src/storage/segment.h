#pragma once

#include <algorithm>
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
  uint32_t generation = 0;  // Rises whenever the file of this name is replaced.

  bool empty() const { return size == 0; }
};

// Damaged offsets, and the bytes of the segment's file that stand where they were.
struct Hole : Damage {
  uint32_t position = 0;
  uint32_t end_position = 0;

  bool operator==(const Hole&) const = default;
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

  // It takes the place of those that it overlaps. False if it is known already.
  bool add_hole(const Hole& hole);
  const Hole* hole_at(Offset offset) const;
  // Pages that the kernel reads back from the disk, ahead of a reader too, are not the ones that were
  // written.
  void distrust(uint32_t from = 0) {
    trusted_from = size;
    checked_to = std::min(checked_to, from);
  }
  // These cached bytes were just checked, and their offsets have no gap.
  void note_checked(uint32_t from, uint32_t to);
  bool trusts(uint64_t from, uint64_t to) const {
    return from >= trusted_from || (from >= checked_from && to <= checked_to);
  }
  bool trusts_anything() const { return trusted_from < size || checked_from < checked_to; }

  bool dirty() const { return changes != synced_changes; }
  uint64_t log_end_position() const { return log_position + size; }

  IndexFile offsets;
  IndexFile times;

  // Where it lies among the log's bytes. The count starts high, because segments move down when a later one
  // is rewritten and grows.
  uint64_t log_position = uint64_t{1} << 62;
  uint64_t changes = 0;
  uint64_t synced_changes = 0;
  bool needs_trim = false;
  // From this position on, the page cache is known to hold what this process wrote, and offsets have no gap.
  // Reads of anything before it are checked, but for the one stretch that a reader has checked already.
  uint32_t trusted_from = 0;
  uint32_t checked_from = 0;
  uint32_t checked_to = 0;
  std::vector<Hole> holes;  // In order.
  bool index_lost = false;  // The file's part of the offset index, and damage keeps it from being rebuilt.

  std::shared_ptr<io::File> file;  // Held while it is in the cache, or dirty.
  bool writable = false;
  bool lingers = false;  // Out of the cache, and open only until it is synced.
  SegmentOwner* owner = nullptr;
  CacheSlot file_slot;
  CacheSlot index_slot;
  size_t charged_index_bytes = 0;

 private:
  void index_max_timestamp();
};

}  // namespace millrace::storage
