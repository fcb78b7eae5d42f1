#include "storage/landmarks.h"

#include <algorithm>

namespace millrace::storage {
namespace {

constexpr size_t kRecentBatches = 128;
constexpr size_t kCursors = 16;
constexpr auto kReaderActiveFor = std::chrono::seconds(10);

}  // namespace

void Landmarks::note_batch(Boundary start) {
  if (batches_.size() < kRecentBatches) {
    batches_.push_back(start);
    return;
  }
  batches_[oldest_] = start;
  oldest_ = (oldest_ + 1) % kRecentBatches;
}

void Landmarks::note_read(Boundary from, Boundary to, io::Instant now) {
  auto cursor = std::find_if(cursors_.begin(), cursors_.end(), [&](const Cursor& known) {
    return known.to.offset == from.offset || known.from.offset == from.offset;
  });
  if (cursor == cursors_.end()) {
    cursor = cursors_.size() < kCursors
                 ? cursors_.emplace(cursors_.end())
                 : std::min_element(
                       cursors_.begin(), cursors_.end(),
                       [](const Cursor& a, const Cursor& b) { return a.read_at < b.read_at; });
  }
  *cursor = {from, to, now};
}

std::optional<Step> Landmarks::recent(Boundary bound, Boundary log_end) const {
  if (batches_.empty() || !batch(0).within(bound)) return {};
  size_t low = 0;
  size_t high = batches_.size();
  while (high - low > 1) {
    const size_t middle = low + (high - low) / 2;
    (batch(middle).within(bound) ? low : high) = middle;
  }
  return Step{batch(low), high == batches_.size() ? log_end : batch(high)};
}

std::optional<Boundary> Landmarks::read_boundary(Offset offset) const {
  for (const Cursor& cursor : cursors_) {
    if (cursor.to.offset == offset) return cursor.to;
    if (cursor.from.offset == offset) return cursor.from;
  }
  return {};
}

bool Landmarks::reader_before(uint64_t position, io::Instant now) const {
  return std::any_of(cursors_.begin(), cursors_.end(), [&](const Cursor& cursor) {
    return cursor.from.position < position && now - cursor.read_at < kReaderActiveFor;
  });
}

}  // namespace millrace::storage
