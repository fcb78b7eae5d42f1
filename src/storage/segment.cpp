#include "storage/segment.h"

#include <algorithm>

#include "records/control.h"

namespace millrace::storage {

Segment::Segment(Offset base_offset, int32_t interval)
    : SegmentSummary{.base = base_offset, .end = base_offset, .index_interval = interval} {}

Segment::Segment(const SegmentSummary& summary, IndexStamp offset_stamp, IndexStamp time_stamp)
    : SegmentSummary(summary), offsets(offset_stamp), times(time_stamp), trusted_from(size) {}

void Segment::add(records::BatchView batch, int64_t now_ms) {
  if (empty()) {
    first_timestamp = batch.max_timestamp();
    first_append_ms = now_ms;
  }
  last_append_ms = now_ms;
  const bool has_records = batch.record_count() != 0;
  const bool follows_gap = batch.base_offset() > end;
  if (has_records && batch.max_timestamp() > max_timestamp) {
    max_timestamp = batch.max_timestamp();
    max_timestamp_offset = batch.last_offset();
  }
  // Compaction may leave the batch that holds the base with no neighbour to bear its offset out.
  const bool overhangs = empty() && batch.base_offset() < base && offsets.stamp().size == 0;
  if (follows_gap || overhangs || (!empty() && int64_t{size - last_indexed_position} > index_interval)) {
    offsets.add(static_cast<uint32_t>(batch.last_offset() - base), size);
    last_indexed_position = size;
    // Stored time indexes have an entry for such a batch only in a rewritten file, and a rebuild must match.
    if (!overhangs || generation > 0) index_max_timestamp();
  }
  const uint32_t position = size;
  size += static_cast<uint32_t>(batch.size());
  end = batch.next_offset();
  if (records::is_lost(batch)) add_hole({{std::max(batch.base_offset(), base), end, true}, position, size});
  if (follows_gap || !has_records) distrust();
}

bool Segment::add_hole(const Hole& hole) {
  if (std::find(holes.begin(), holes.end(), hole) != holes.end()) return false;
  std::erase_if(holes, [&](const Hole& known) {
    return known.position < hole.end_position && hole.position < known.end_position;
  });
  holes.insert(std::partition_point(holes.begin(), holes.end(),
                                    [&](const Hole& known) { return known.position < hole.position; }),
               hole);
  distrust();
  return true;
}

void Segment::note_checked(uint32_t from, uint32_t to) {
  const bool joins = checked_from < checked_to && from <= checked_to && checked_from <= to;
  checked_from = joins ? std::min(checked_from, from) : from;
  checked_to = joins ? std::max(checked_to, to) : to;
}

const Hole* Segment::hole_at(Offset offset) const {
  const auto found =
      std::partition_point(holes.begin(), holes.end(), [&](const Hole& hole) { return hole.to <= offset; });
  return found != holes.end() && found->from <= offset ? &*found : nullptr;
}

void Segment::finish_indexes() { index_max_timestamp(); }

void Segment::index_max_timestamp() {
  if (max_timestamp <= last_indexed_timestamp) return;
  times.add(max_timestamp, static_cast<uint32_t>(max_timestamp_offset - base));
  last_indexed_timestamp = max_timestamp;
}

}  // namespace millrace::storage
