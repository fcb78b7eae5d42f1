#pragma once

#include "io/disk.h"
#include "storage/segment.h"

namespace millrace::storage {

// After a failure, pages that were not written count as clean, and the next recovery would believe them.
inline Result<> sync_segment(io::File& file) {
  Result<> synced = file.sync();
  if (!synced) file.release_cache(0, kMaxSegmentSpan);
  return synced;
}

}  // namespace millrace::storage
