#include "storage/segment_cache.h"

#include <algorithm>
#include <utility>

namespace millrace::storage {
namespace {

void move_to_back(std::list<Segment*>& list, CacheSlot& slot, Segment& segment) {
  if (slot) {
    list.splice(list.end(), list, *slot);
  } else {
    slot = list.insert(list.end(), &segment);
  }
}

void take_out(std::list<Segment*>& list, CacheSlot& slot) {
  if (slot) list.erase(*slot);
  slot.reset();
}

}  // namespace

SegmentCache::SegmentCache(size_t max_files, size_t max_index_bytes)
    : max_files_(std::max<size_t>(max_files, 1)), max_index_bytes_(max_index_bytes) {}

void SegmentCache::use(Segment& segment) {
  move_to_back(files_, segment.file_slot, segment);
  move_to_back(indexes_, segment.index_slot, segment);
  index_bytes_ -= std::exchange(segment.charged_index_bytes, segment.offsets.droppable_size());
  index_bytes_ += segment.charged_index_bytes;

  while (files_.size() > max_files_) evict(*files_.front());
  while (index_bytes_ > max_index_bytes_ && indexes_.front() != &segment) {
    Segment& oldest = *indexes_.front();
    forget_index(oldest);
    oldest.offsets.drop();
  }
}

void SegmentCache::evict(Segment& segment) {
  forget(segment);
  release_if_evicted(segment);
  if (segment.file) segment.owner->sync_for_eviction();
}

void SegmentCache::forget(Segment& segment) {
  take_out(files_, segment.file_slot);
  forget_index(segment);
}

void SegmentCache::forget_index(Segment& segment) {
  take_out(indexes_, segment.index_slot);
  index_bytes_ -= std::exchange(segment.charged_index_bytes, 0);
}

void SegmentCache::release_if_evicted(Segment& segment) {
  if (!segment.index_slot) {
    segment.offsets.drop();
    segment.times.drop();
  }
  if (!segment.file_slot && !segment.dirty()) {
    segment.file.reset();
    segment.writable = false;
  }
}

}  // namespace millrace::storage
