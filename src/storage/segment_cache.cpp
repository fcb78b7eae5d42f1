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
  set_lingering(segment, false);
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
  if (!segment.file) return;
  set_lingering(segment, true);
  segment.owner->sync_for_eviction();
}

void SegmentCache::forget(Segment& segment) {
  set_lingering(segment, false);
  take_out(files_, segment.file_slot);
  forget_index(segment);
}

void SegmentCache::close(Segment& segment) {
  forget(segment);
  segment.file.reset();
  segment.writable = false;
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

void SegmentCache::on_settled(Segment& segment) {
  release_if_evicted(segment);
  if (!segment.file) set_lingering(segment, false);
}

void SegmentCache::set_lingering(Segment& segment, bool lingers) {
  if (std::exchange(segment.lingers, lingers) == lingers) return;
  lingering_ = lingers ? lingering_ + 1 : lingering_ - 1;
  if (!lingers) admit_waiters();
}

size_t SegmentCache::room() const {
  const size_t limit = std::max<size_t>(max_files_ / 4, 1);
  return limit - std::min(lingering_, limit);
}

std::optional<io::Future<io::Done>> SegmentCache::wait_for_room() {
  if (waiters_.empty() && room() > 0) return {};
  return waiters_.emplace_back().future();
}

// Those who are let in write before the posted look, which then knows how much room they took.
void SegmentCache::admit_waiters() {
  io::Loop* loop = io::Loop::current();
  if (admitting_ || waiters_.empty() || room() == 0 || loop == nullptr) return;
  for (size_t left = room(); left > 0 && !waiters_.empty(); --left, waiters_.pop_front())
    waiters_.front().set({});
  admitting_ = true;
  loop->post([weak = std::weak_ptr(self_)] {
    if (const auto self = weak.lock()) {
      (*self)->admitting_ = false;
      (*self)->admit_waiters();
    }
  });
}

}  // namespace millrace::storage
