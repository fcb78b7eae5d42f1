#pragma once

#include <cstdint>
#include <functional>

#include "storage/workshop.h"

namespace millrace::storage {

// What visiting one batch took.
struct Visit {
  uint64_t bytes_written = 0;
  uint64_t bytes_scanned = 0;  // Of records, after decompression.
  bool stop = false;
};

struct Pace {
  double bytes_per_second = 0;  // 0: no limit.
  // May be empty. After a slice during which it changed, the walk rests for as long as the slice took.
  std::function<uint64_t()> traffic;
};

// Runs on the pool and may outlast the chore, so it owns all that it touches.
using BatchVisitor = std::move_only_function<Result<Visit>(records::BatchView batch, uint32_t position)>;

// Visits the batches of the segment that holds `from`, from that offset on. It takes the pool for a slice at
// a time, and sleeps in between to keep to `pace`. After Errc::corrupt_file the log knows of the damage; a
// batch that stands for lost records counts as such.
io::Task<Result<>> walk_segment(Workshop& workshop, Offset from, Pace pace, BatchVisitor visit);

// Finishes the file and puts it in place.
io::Task<Result<>> install(Workshop& workshop, std::shared_ptr<SegmentWriter> writer);

}  // namespace millrace::storage
