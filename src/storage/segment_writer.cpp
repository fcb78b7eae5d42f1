#include "storage/segment_writer.h"

#include "storage/batch_scanner.h"
#include "storage/file_names.h"
#include "storage/retention.h"
#include "storage/swap.h"

namespace millrace::storage {
namespace {

// Writing out as it goes keeps the last sync short, and the syncs of live traffic with it.
constexpr uint64_t kSwapWriteOutBytes = 4 << 20;

Result<> write_whole_index(io::Disk& disk, const std::string& path, IndexFile& index) {
  MILLRACE_TRY_VALUE(file, disk.open(path, io::OpenMode::replace));
  if (!index.held().empty()) MILLRACE_TRY(file->write_at(0, index.held()));
  MILLRACE_TRY(file->sync());
  index = IndexFile(index.stamp());
  return {};
}

}  // namespace

SegmentWriter::SegmentWriter(io::Disk& disk, std::string folder, const SegmentSummary& first,
                             int64_t spared_bytes)
    : disk_(disk),
      folder_(std::move(folder)),
      segment_(first.base, first.index_interval),
      reached_(first.base),
      spared_bytes_(spared_bytes) {
  segment_.generation = first.generation + 1;
  segment_.first_append_ms = first.first_append_ms;
  segment_.last_append_ms = first.last_append_ms;
}

SegmentWriter::~SegmentWriter() {
  if (abandoned_) discard_swap(disk_, folder_, segment_);
}

Result<> SegmentWriter::add(records::BatchView batch) {
  const bool follows =
      batch.base_offset() >= reached_ || (segment_.empty() && batch.last_offset() >= reached_);
  if (!follows || batch.last_offset() - segment_.base > kMaxSegmentSpan ||
      segment_.size + batch.size() > kMaxSegmentSpan) {
    return fail(Errc::batch_exceeds_segment, "offsets {} to {} do not fit into {}, which has reached {}",
                batch.base_offset(), batch.last_offset(), swap_path(folder_, segment_, kLogSuffix), reached_);
  }
  const int64_t first_append_ms = segment_.first_append_ms;
  segment_.add(batch, segment_.last_append_ms);
  segment_.first_append_ms = first_append_ms;
  reached_ = segment_.end;
  buffer_.insert(buffer_.end(), batch.bytes().begin(), batch.bytes().end());
  return buffer_.size() >= kScanWindow ? flush() : Result<>();
}

// The segment's end stays behind, so that the next batch is indexed as one that follows a gap.
void SegmentWriter::add_damage(Offset to) {
  std::vector<Hole>& holes = segment_.holes;
  if (holes.empty() || holes.back().given_up || holes.back().end_position != segment_.size) {
    const uint32_t position = segment_.size;
    segment_.size += records::kBatchHeaderSize;
    buffer_.resize(buffer_.size() + records::kBatchHeaderSize);
    holes.push_back({{reached_, to}, position, segment_.size});
  }
  reached_ = holes.back().to = to;
}

void SegmentWriter::hide_timestamps(int64_t newest) { storage::hide_timestamps(segment_, newest); }

Result<> SegmentWriter::flush() {
  if (spared_bytes_ > 0 && disk_.space(folder_).usable_bytes - std::ssize(buffer_) <= spared_bytes_)
    return fail(Errc::no_space, "the disk of {} has no room to rewrite a segment", folder_);
  if (!file_) {
    MILLRACE_TRY_VALUE(opened, disk_.open(swap_path(folder_, segment_, kLogSuffix), io::OpenMode::replace));
    file_ = std::move(opened);
  }
  if (!buffer_.empty()) MILLRACE_TRY(file_->write_at(segment_.size - buffer_.size(), buffer_));
  buffer_.clear();
  if (segment_.size - written_out_ < kSwapWriteOutBytes) return {};
  MILLRACE_TRY(file_->write_behind(written_out_, segment_.size - written_out_, true));
  file_->release_cache(0, segment_.size);
  written_out_ = segment_.size;
  return {};
}

Result<> SegmentWriter::finish() {
  MILLRACE_TRY(flush());
  MILLRACE_TRY(file_->sync());
  file_.reset();
  buffer_ = Bytes();
  segment_.end = reached_;
  segment_.trusted_from = segment_.size;
  segment_.finish_indexes();
  MILLRACE_TRY(write_whole_index(disk_, swap_path(folder_, segment_, kOffsetIndexSuffix), segment_.offsets));
  return write_whole_index(disk_, swap_path(folder_, segment_, kTimeIndexSuffix), segment_.times);
}

}  // namespace millrace::storage
