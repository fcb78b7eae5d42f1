#include "storage/batch_scanner.h"

#include <algorithm>

#include "base/crc32c.h"
#include "storage/segment.h"

namespace millrace::storage {

BatchScanner::BatchScanner(io::File& file, MutableBytes window, Extent extent)
    : file_(file),
      window_(window),
      extent_(extent),
      position_(extent.from),
      expected_offset_(extent.from == 0 ? Offset() : extent.first_offset) {}

Result<ByteView> BatchScanner::bytes_at(uint64_t position, size_t wanted) {
  if (position < window_position_ || position + wanted > window_position_ + window_size_) {
    const MutableBytes into = window_.first(std::min<uint64_t>(window_.size(), extent_.to - position));
    window_position_ = position;
    window_size_ = 0;
    if (cached_reads_left_ == kMayWait) {
      MILLRACE_TRY_VALUE(count, file_.read_at(position, into));
      window_size_ = count;
    } else if (cached_reads_left_ > 0) {
      --cached_reads_left_;
      window_size_ = file_.read_cached_at(position, into);
    }
    if (window_size_ < wanted) return fail(Errc::corrupt_file, "the batch is cut short");
  }
  return ByteView(window_).first(window_size_).subspan(position - window_position_);
}

Result<records::BatchView> BatchScanner::header() {
  MILLRACE_TRY_VALUE(bytes, bytes_at(position_, header_.size()));
  std::copy_n(bytes.begin(), header_.size(), header_.begin());
  const records::BatchView batch(header_);
  if (!batch.header_ok()) return fail(Errc::corrupt_file, "no batch starts here");
  if (batch.size() > extent_.to - position_) return fail(Errc::corrupt_file, "the batch is cut short");
  // The CRC does not cover the base offset.
  // A log that began inside a batch has all of that batch in the segment that is named after its start.
  const bool in_order = position_ == 0
                            ? batch.base_offset().valid() && batch.base_offset() <= extent_.base
                            : batch.base_offset() > extent_.base &&
                                  (!expected_offset_.valid() || batch.base_offset() == expected_offset_);
  if (!in_order || batch.last_offset() < std::max(batch.base_offset(), extent_.base) ||
      batch.last_offset() - extent_.base > kMaxSegmentSpan || !batch.next_offset().valid()) {
    return fail(Errc::corrupt_file, "the batch's offset {} is out of order", batch.base_offset());
  }
  return batch;
}

Result<> BatchScanner::check_crc() {
  const records::BatchView batch(header_);
  const uint64_t end = position_ + batch.size();
  uint32_t crc = 0;
  for (uint64_t next = position_ + records::field::kAttributes; next < end;) {
    MILLRACE_TRY_VALUE(bytes, bytes_at(next, 1));
    const ByteView part = bytes.first(std::min<uint64_t>(bytes.size(), end - next));
    crc = crc32c(part, crc);
    next += part.size();
  }
  if (crc != batch.crc()) return fail(Errc::corrupt_file, "the batch's CRC does not match");
  return {};
}

void BatchScanner::advance() {
  const records::BatchView batch(header_);
  position_ += batch.size();
  expected_offset_ = batch.next_offset();
}

std::unexpected<Error> BatchScanner::locate(Error error, const std::string& path) const {
  if (error.code != Errc::corrupt_file) return fail(std::move(error));
  return fail(Errc::corrupt_file, "{} is damaged at position {}: {}", path, position_, error.message);
}

}  // namespace millrace::storage
