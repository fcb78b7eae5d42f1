#pragma once

#include <memory>

#include "io/task.h"
#include "storage/log_contents.h"
#include "storage/pool_work.h"
#include "storage/survey.h"

namespace millrace::storage {

// Surveys a log's segments on the pool, and notes what is damaged in them.
class Inspector {
 public:
  Inspector(io::Disk& disk, LogContents& contents, PoolWork& pool)
      : disk_(disk), contents_(contents), pool_(pool) {}

  io::Task<Result<Scrubbed>> scrub(Offset from, uint64_t max_bytes);
  // After a read of `offset` has failed: checks the batches up to that one.
  io::Task<Result<>> examine(Offset offset);
  // All of the segment that holds `offset`.
  io::Task<Result<>> examine_segment(Offset offset);
  // Forgets that segment's holes that can be read after all.
  io::Task<Result<>> recheck(Offset offset);

  // When the segments are no longer those that it knew, or the log is idle.
  void forget() { scrubbing_.reset(); }

 private:
  using Source = std::shared_ptr<SegmentSource>;

  // `source` spares the next call on the same segment the loading of its index.
  io::Task<Result<Scrubbed>> survey_from(Offset from, uint64_t max_bytes, Source& source);
  void note(const SegmentSource& source, const Survey& found);

  io::Disk& disk_;
  LogContents& contents_;
  PoolWork& pool_;
  Source scrubbing_;
};

}  // namespace millrace::storage
