#include "records/batch.h"

#include "base/crc32c.h"

namespace millrace::records {
namespace {

uint32_t crc_of(ByteView batch) { return crc32c(batch.subspan(field::kAttributes)); }

}  // namespace

Result<BatchView> BatchView::parse_header(ByteView bytes) {
  if (bytes.size() < kBatchHeaderSize) {
    return fail(Errc::corrupt_batch, "{} bytes are too few for a batch header of {}", bytes.size(),
                kBatchHeaderSize);
  }
  const BatchView batch(bytes);
  if (batch.magic() != kMagic)
    return fail(Errc::corrupt_batch, "the batch has magic {}, not 2", batch.magic());
  if (!batch.header_ok()) {
    return fail(Errc::corrupt_batch, "the batch's length of {} does not cover its header", batch.length());
  }
  return batch;
}

Result<BatchView> BatchView::parse(ByteView bytes) {
  MILLRACE_TRY_VALUE(batch, parse_header(bytes));
  if (!batch.complete()) {
    return fail(Errc::corrupt_batch, "the batch is cut short at {} of {} bytes", bytes.size(), batch.size());
  }
  return BatchView(batch.bytes());
}

bool BatchView::crc_ok() const { return complete() && crc() == crc_of(bytes()); }

void stamp_timestamp(MutableBytes batch, TimestampType type, int64_t max_timestamp) {
  const BatchView view(batch);
  if (view.timestamp_type() == type && view.max_timestamp() == max_timestamp) return;
  const int flag = type == TimestampType::log_append_time ? attribute::kLogAppendTime : 0;
  store_big_endian(batch.data() + field::kAttributes,
                   static_cast<uint16_t>((view.attributes() & ~attribute::kLogAppendTime) | flag));
  store_big_endian(batch.data() + field::kMaxTimestamp, max_timestamp);
  stamp_crc(batch);
}

void stamp_crc(MutableBytes batch) { store_big_endian(batch.data() + field::kCrc, crc_of(batch)); }

size_t Batches::size_in_bytes() const {
  size_t size = 0;
  for (const BatchView batch : *this) size += batch.size();
  return size;
}

}  // namespace millrace::records
