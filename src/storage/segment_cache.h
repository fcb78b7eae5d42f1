#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <optional>

#include "io/future.h"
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
  // The same, and its file is let go of, dirty or not.
  void close(Segment& segment);
  // After a sync or an index write: frees what an evicted segment had to hold on to.
  static void release_if_evicted(Segment& segment);
  // The same, and lets the next writer in.
  void on_settled(Segment& segment);

  // Writers that outrun the syncs would keep ever more dirty files open. If a quarter of the limit wait to be
  // closed: ready when one more may be opened.
  std::optional<io::Future<io::Done>> wait_for_room();

 private:
  void forget_index(Segment& segment);
  void set_lingering(Segment& segment, bool lingers);
  size_t room() const;
  void admit_waiters();

  size_t max_files_;
  size_t max_index_bytes_;
  size_t index_bytes_ = 0;
  std::list<Segment*> files_;  // Oldest first.
  std::list<Segment*> indexes_;
  size_t lingering_ = 0;
  std::list<io::Promise<io::Done>> waiters_;
  bool admitting_ = false;
  std::shared_ptr<SegmentCache*> self_ = std::make_shared<SegmentCache*>(this);  // For work that is posted.
};

}  // namespace millrace::storage
