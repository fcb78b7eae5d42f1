#include "storage/write_behind.h"

namespace millrace::storage {
namespace {

constexpr uint64_t kMinPreallocation = 256 << 10;
constexpr uint64_t kMaxPreallocation = 32 << 20;
constexpr uint64_t kWriteOutChunk = 4 << 20;
// The page cache's largest unit. Ranges end on it, so that the page being appended to is left alone.
constexpr uint64_t kAlignment = 2 << 20;

}  // namespace

WriteBehind::WriteBehind(const LogContents& contents, io::Instant now, const LoopStorage* storage)
    : contents_(contents),
      storage_(storage),
      recent_from_(contents.end_position()),
      next_recent_from_(recent_from_),
      aged_at_(now),
      written_out_(recent_from_),
      release_wanted_(recent_from_),
      released_(recent_from_) {}

void WriteBehind::age(io::Instant now) {
  if (now - aged_at_ < std::chrono::seconds(1)) return;
  aged_at_ = now;
  recent_from_ = std::exchange(next_recent_from_, contents_.end_position());
}

uint64_t WriteBehind::preallocation_size() const {
  return std::min(contents_.end_position() - recent_from_, kMaxPreallocation);
}

bool WriteBehind::preallocation_due() const {
  const Segment& active = contents_.active();
  const uint64_t ahead = preallocation_size();
  if (ahead < kMinPreallocation || !active.writable || contents_.closed) return false;
  const uint64_t reserved = preallocated_base_ == active.base ? preallocated_size_ : 0;
  const auto limit = static_cast<uint64_t>(contents_.config.roll_size());
  return std::max<uint64_t>(reserved, active.size) < limit && active.size + ahead / 2 > reserved &&
         (storage_ == nullptr || !storage_->may_preallocate || storage_->may_preallocate(contents_.folder));
}

bool WriteBehind::take_back_reserve() {
  const Segment& active = contents_.active();
  return std::exchange(preallocated_base_, Offset()) == active.base && preallocated_size_ > active.size;
}

uint64_t WriteBehind::write_out_target() const {
  const Segment& active = contents_.active();
  return active.log_position + active.size / kAlignment * kAlignment;
}

bool WriteBehind::write_out_due() const { return write_out_target() >= written_out_ + kWriteOutChunk; }

std::vector<DiskJob::Range> WriteBehind::ranges(uint64_t from, uint64_t to) const {
  std::vector<DiskJob::Range> found;
  for (const auto& segment : contents_.segments_after(from)) {
    if (segment->log_position >= to || segment->empty()) break;
    const uint64_t begin = std::max(from, segment->log_position) - segment->log_position;
    const uint64_t end = std::min(to, segment->log_end_position()) - segment->log_position;
    found.push_back({segment->base, segment->file, begin, end - begin});
  }
  return found;
}

void WriteBehind::plan(DiskJob& job) {
  if (preallocation_due()) {
    const Segment& active = contents_.active();
    const uint64_t from =
        std::max<uint64_t>(active.size, preallocated_base_ == active.base ? preallocated_size_ : 0);
    preallocated_base_ = active.base;
    preallocated_size_ =
        std::min(active.size + preallocation_size(), static_cast<uint64_t>(contents_.config.roll_size()));
    job.preallocation = {active.base, active.file, from, preallocated_size_ - from};
  }
  if (write_out_due()) {
    job.write_behind = ranges(written_out_, write_out_target());
    // A file that is not open has been synced.
    std::erase_if(job.write_behind, [](const DiskJob::Range& range) { return !range.file; });
    written_out_ = write_out_target();
  }
  if (release_wanted_ > released_) {
    job.releases = ranges(released_, release_wanted_);
    released_ = release_wanted_;
  }
}

}  // namespace millrace::storage
