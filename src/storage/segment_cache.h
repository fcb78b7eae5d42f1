#pragma once

#include <cstddef>
#include <list>

#include "storage/segment.h"

namespace millrace::storage {

// Bounds one loop's open segment files and the offset indexes in its memory. The least recently used
// go first. A dirty file stays open until its owner has synced it.
class SegmentCache {
 public:
  SegmentCache(size_t max_files, size_t max_index_bytes);

  // Marks a segment, whose file is open, as just used. Allocates only if it was not in the cache.
  void use(Segment& segment);
  void evict(Segment& segment);
  // Takes a segment out before it is destroyed.
  void forget(Segment& segment);
  // After a sync or an index write: frees what an evicted segment had to hold on to.
  static void release_if_evicted(Segment& segment);

 private:
  void forget_index(Segment& segment);

  size_t max_files_;
  size_t max_index_bytes_;
  size_t index_bytes_ = 0;
  std::list<Segment*> files_;  // Oldest first.
  std::list<Segment*> indexes_;
};

}  // namespace millrace::storage
