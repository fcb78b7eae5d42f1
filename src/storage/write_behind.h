#pragma once

#include <algorithm>
#include <cstdint>

#include "io/clock.h"
#include "storage/disk_job.h"
#include "storage/log_contents.h"
#include "storage/loop_storage.h"

namespace millrace::storage {

// Plans the work that keeps appends cheap: reserving space ahead of them, starting the write-out behind
// them, and releasing old pages. None of it gives durability. Positions are log positions.
class WriteBehind {
 public:
  WriteBehind(const LogContents& contents, io::Instant now, const LoopStorage* storage = nullptr);

  // Cheap enough to ask after every append.
  bool due() const { return preallocation_due() || write_out_due() || release_wanted_ > released_; }
  void plan(DiskJob& job);

  uint64_t written_out() const { return written_out_; }
  void release_up_to(uint64_t position) { release_wanted_ = std::max(release_wanted_, position); }
  // Forgets appends that are no longer recent.
  void age(io::Instant now);
  // Whether the active segment has space reserved past its end, which from now on counts as given back.
  bool take_back_reserve();

 private:
  uint64_t preallocation_size() const;
  uint64_t write_out_target() const;
  bool preallocation_due() const;
  bool write_out_due() const;
  std::vector<DiskJob::Range> ranges(uint64_t from, uint64_t to) const;

  const LogContents& contents_;
  const LoopStorage* storage_;
  uint64_t recent_from_;  // What was appended past this, in the last second or two, gives the rate.
  uint64_t next_recent_from_;
  io::Instant aged_at_;
  Offset preallocated_base_;
  uint64_t preallocated_size_ = 0;  // Of that segment's file.
  uint64_t written_out_;
  uint64_t release_wanted_;
  uint64_t released_;
};

}  // namespace millrace::storage
