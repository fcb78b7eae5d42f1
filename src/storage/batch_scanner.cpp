#include "storage/batch_scanner.h"

#include <algorithm>

#include "base/crc32c.h"
#include "storage/segment.h"

namespace millrace::storage {

BatchScanner::BatchScanner(io::File& file, MutableBytes window, Extent extent)
    : file_(file),
      window_(window),
      extent_(extent),
      place_{extent.from, extent.from == 0 ? extent.base : extent.first_offset} {}

Result<size_t> BatchScanner::read_window(uint64_t position, size_t wanted) {
  const MutableBytes into = window_.first(std::min<uint64_t>(window_.size(), extent_.to - position));
  if (cached_reads_left_ == 0) return 0;
  if (cached_reads_left_ != kMayWait) {
    --cached_reads_left_;
    return file_.read_cached_at(position, into);
  }
  Result<size_t> count = file_.read_at(position, into);
  const size_t least = std::max(wanted, kPageSize - position % kPageSize);
  // A bad sector further on must not cost the batches before it.
  return count || least >= into.size() ? count : file_.read_at(position, into.first(least));
}

Result<ByteView> BatchScanner::bytes_at(uint64_t position, size_t wanted) {
  if (position < window_position_ || position + wanted > window_position_ + window_size_) {
    window_position_ = position;
    window_size_ = 0;
    MILLRACE_TRY_VALUE(count, read_window(position, wanted));
    window_size_ = count;
    if (window_size_ < wanted) return fail(Errc::corrupt_file, "the batch is cut short");
  }
  return ByteView(window_).first(window_size_).subspan(position - window_position_);
}

bool BatchScanner::has_offset_at(Place place) {
  const auto bytes = bytes_at(place.position, sizeof place.offset.value);
  return bytes && load_big_endian<int64_t>(bytes->data()) == place.offset.value;
}

// A log that began inside a batch has all of that batch in the segment that is named after its start. What
// follows the batch must then bear its offset out.
bool BatchScanner::may_begin_below_base(records::BatchView batch) {
  if (position() != 0) return false;
  if (vouched_) return true;
  const Place next{batch.size(), batch.next_offset()};
  if (!extent_.end.valid() || next.position == extent_.to) return true;
  return has_offset_at(next) || extent_.takes_any_gap;
}

bool BatchScanner::has_sound_offsets(records::BatchView batch) {
  const Offset first = batch.base_offset();
  if (!first.valid() || batch.last_offset() < std::max(first, extent_.base) || !batch.next_offset().valid() ||
      batch.last_offset() - extent_.base > kMaxSegmentSpan)
    return false;
  if (extent_.end.valid()) {
    const bool last = position() + batch.size() == extent_.to;
    if (last ? batch.next_offset() != extent_.end : batch.next_offset() >= extent_.end) return false;
  }
  const std::optional<uint32_t> indexed = indexed_offset_at(extent_.index, position());
  vouched_ = indexed && extent_.base + *indexed == batch.last_offset();
  if (indexed && !vouched_ && !extent_.index_in_doubt) return false;
  if (!place_.offset.valid()) return first > extent_.base;
  if (first < place_.offset) return may_begin_below_base(batch);
  return first == place_.offset || vouched_ || extent_.takes_any_gap;
}

Result<records::BatchView> BatchScanner::header() {
  MILLRACE_TRY_VALUE(bytes, bytes_at(position(), header_.size()));
  std::copy_n(bytes.begin(), header_.size(), header_.begin());
  const records::BatchView batch(header_);
  if (!batch.header_ok()) return fail(Errc::corrupt_file, "no batch starts here");
  if (batch.size() > extent_.to - position()) return fail(Errc::corrupt_file, "the batch is cut short");
  if (!has_sound_offsets(batch))
    return fail(Errc::corrupt_file, "the batch's offset {} is out of order", batch.base_offset());
  const LeaderEpoch epoch =
      extent_.epochs != nullptr ? extent_.epochs->epoch_of(batch.last_offset()) : LeaderEpoch();
  if (epoch.valid() && epoch != batch.leader_epoch())
    return fail(Errc::corrupt_file, "the batch has leader epoch {}, not {}", batch.leader_epoch(), epoch);
  return batch;
}

Result<> BatchScanner::check_crc() {
  const records::BatchView batch(header_);
  const uint64_t end = position() + batch.size();
  uint32_t crc = 0;
  for (uint64_t next = position() + records::field::kAttributes; next < end;) {
    MILLRACE_TRY_VALUE(bytes, bytes_at(next, 1));
    const ByteView part = bytes.first(std::min<uint64_t>(bytes.size(), end - next));
    crc = crc32c(part, crc);
    next += part.size();
  }
  if (crc != batch.crc()) return fail(Errc::corrupt_file, "the batch's CRC does not match");
  return {};
}

Result<records::BatchView> BatchScanner::whole(Bytes& buffer) {
  const size_t size = records::BatchView(header_).size();
  ByteView bytes;
  if (size <= window_.size()) {
    MILLRACE_TRY_VALUE(held, bytes_at(position(), size));
    bytes = held.first(size);
  } else {
    // A damaged length must not decide how much memory is taken.
    MILLRACE_TRY(check_crc());
    buffer.resize(size);
    MILLRACE_TRY_VALUE(count, file_.read_at(position(), buffer));
    if (count != size) return fail(Errc::corrupt_file, "the batch is cut short");
    bytes = buffer;
  }
  const records::BatchView batch(bytes);
  if (!std::equal(header_.begin(), header_.end(), bytes.begin()) || !batch.crc_ok())
    return fail(Errc::corrupt_file, "the batch's CRC does not match");
  return batch;
}

void BatchScanner::advance() {
  const records::BatchView batch(header_);
  place_ = {position() + batch.size(), batch.next_offset()};
}

std::unexpected<Error> BatchScanner::locate(Error error, const std::string& path) const {
  if (error.code != Errc::corrupt_file) return fail(std::move(error));
  return fail(Errc::corrupt_file, "{} is damaged at position {}: {}", path, position(), error.message);
}

}  // namespace millrace::storage
