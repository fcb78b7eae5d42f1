#include "storage/segment.h"

namespace millrace::storage {

Segment::Segment(Offset base_offset, int32_t interval)
    : SegmentSummary{.base = base_offset, .end = base_offset, .index_interval = interval} {}

Segment::Segment(const SegmentSummary& summary, IndexStamp offset_stamp, IndexStamp time_stamp)
    : SegmentSummary(summary), offsets(offset_stamp), times(time_stamp) {}

void Segment::add(records::BatchView batch, int64_t now_ms) {
  if (empty()) {
    first_timestamp = batch.max_timestamp();
    first_append_ms = now_ms;
  }
  last_append_ms = now_ms;
  if (batch.max_timestamp() > max_timestamp) {
    max_timestamp = batch.max_timestamp();
    max_timestamp_offset = batch.last_offset();
  }
  if (!empty() && int64_t{size - last_indexed_position} > index_interval) {
    offsets.add(static_cast<uint32_t>(batch.last_offset() - base), size);
    last_indexed_position = size;
    index_max_timestamp();
  }
  size += static_cast<uint32_t>(batch.size());
  end = batch.next_offset();
}

void Segment::finish_indexes() { index_max_timestamp(); }

void Segment::index_max_timestamp() {
  if (max_timestamp <= last_indexed_timestamp) return;
  times.add(max_timestamp, static_cast<uint32_t>(max_timestamp_offset - base));
  last_indexed_timestamp = max_timestamp;
}

}  // namespace millrace::storage
