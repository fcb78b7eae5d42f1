#include "storage/checkpoint.h"

#include <algorithm>

#include "io/files.h"

namespace millrace::storage {
namespace {

constexpr std::string_view kKind = "MRCP";
constexpr int16_t kVersion = 2;

// The one list of a segment's stored fields, for both directions.
template <typename Summary, typename Visit>
void visit_fields(Summary& segment, IndexStamp& offsets, IndexStamp& times, Visit visit) {
  visit(segment.base.value, segment.end.value, segment.size, segment.index_interval, segment.first_timestamp,
        segment.max_timestamp, segment.max_timestamp_offset.value, segment.first_append_ms,
        segment.last_append_ms, segment.last_indexed_position, segment.last_indexed_timestamp, offsets.size,
        offsets.crc, times.size, times.crc);
}

void decode_segments(FieldReader& in, LogContents& contents) {
  for (uint32_t left = in.read_count(); left > 0; --left) {
    SegmentSummary summary;
    IndexStamp offsets;
    IndexStamp times;
    visit_fields(summary, offsets, times, [&](auto&... fields) { in.read_all(fields...); });
    const bool first = contents.segments.empty();
    in.require(summary.base.valid() && summary.end >= summary.base && summary.size <= kMaxSegmentSpan &&
               summary.empty() == (summary.end == summary.base) && (left == 1 || !summary.empty()) &&
               offsets.size <= summary.size && times.size <= summary.size &&
               (first || summary.base == contents.end_offset()));
    if (!in.ok()) return;
    auto segment = std::make_unique<Segment>(summary, offsets, times);
    if (!first) segment->log_position = contents.end_position();
    contents.segments.push_back(std::move(segment));
  }
  in.require(!contents.segments.empty() && contents.start.offset >= contents.segments.front()->base &&
             contents.start.offset <= contents.end_offset());
}

// What version 2 adds, after all that version 1 has.
void encode_upkeep(const LogContents& contents, std::span<const Segment* const> segments, Bytes& out) {
  for (const Segment* segment : segments) {
    const auto lost = std::count_if(segment->holes.begin(), segment->holes.end(),
                                    [](const Hole& hole) { return hole.given_up; });
    append_fields(out, segment->generation, static_cast<uint32_t>(lost));
    for (const Hole& hole : segment->holes) {
      if (hole.given_up) append_fields(out, hole.from.value, hole.to.value, hole.position, hole.end_position);
    }
  }
  const CleanState& clean = contents.clean;
  append_fields(out, clean.offset.value, clean.next_expiry_ms, clean.expiry_offset.value);
  contents.producers.transactions.encode(contents.end_offset(), out);
}

void decode_upkeep(FieldReader& in, LogContents& contents) {
  for (const auto& segment : contents.segments) {
    in.read(segment->generation);
    for (uint32_t left = in.read_count(); left > 0 && in.ok(); --left) {
      Hole hole{{.given_up = true}};
      in.read_all(hole.from.value, hole.to.value, hole.position, hole.end_position);
      in.require(segment->base <= hole.from && hole.from < hole.to && hole.to <= segment->end &&
                 hole.position < hole.end_position && hole.end_position <= segment->size);
      segment->add_hole(hole);
    }
  }
  CleanState& clean = contents.clean;
  in.read_all(clean.offset.value, clean.next_expiry_ms, clean.expiry_offset.value);
  in.require(clean.offset <= contents.end_offset());
  contents.producers.transactions.decode(in, contents.end_offset());
  contents.producers.transactions.forget_before(contents.start.offset);
}

std::vector<const Segment*> segments_to_save(const LogContents& contents, Offset start,
                                             const Segment* fresh) {
  const Offset first_base = contents.segment_of(start).base;
  std::vector<const Segment*> kept;
  for (const auto& segment : contents.segments) {
    const bool replaced = fresh != nullptr && segment->base >= fresh->base && segment->base < fresh->end;
    if (replaced && segment->base == fresh->base) kept.push_back(fresh);
    if (!replaced && segment->base >= first_base) kept.push_back(segment.get());
  }
  return kept;
}

}  // namespace

Bytes encode_checkpoint(const LogContents& contents, const LogStart& start, const Segment* fresh) {
  const std::vector<const Segment*> kept = segments_to_save(contents, start.offset, fresh);
  Bytes body;
  append_fields(body, start.offset.value, std::min(contents.high_watermark, contents.end_offset()).value,
                static_cast<uint32_t>(kept.size()));
  for (const Segment* segment : kept) {
    IndexStamp offsets = segment->offsets.stamp();
    IndexStamp times = segment->times.stamp();
    visit_fields(*segment, offsets, times, [&](auto... fields) { append_fields(body, fields...); });
  }
  contents.epochs.encode(body);
  encode_snapshot(contents.producers.snapshot(), body);
  encode_snapshot(start.producers, body);
  encode_upkeep(contents, kept, body);
  return io::seal(kKind, kVersion, body);
}

Result<> read_checkpoint(io::Disk& disk, const std::string& path, LogContents& contents) {
  constexpr std::string_view kRemedy = "stop the broker and run `millrace log repair` on its folder";
  const auto sealed = io::read_sealed_file(disk, path, kKind, kVersion);
  if (!sealed && sealed.error().code == Errc::corrupt_file) {
    return fail(Errc::corrupt_file, "{}; {}", sealed.error().message, kRemedy);
  }
  MILLRACE_TRY(sealed);
  FieldReader in(sealed->body);
  in.read_all(contents.start.offset.value, contents.high_watermark.value);
  contents.saved_high_watermark = contents.high_watermark;
  decode_segments(in, contents);
  contents.epochs.decode(in);
  if (in.ok()) contents.producers.restore(decode_snapshot(in, contents.end_offset()));
  contents.start.producers = decode_snapshot(in, contents.start.offset);
  if (in.ok() && sealed->version >= 2) decode_upkeep(in, contents);
  if (!in.ok() || !in.at_end()) return fail(Errc::corrupt_file, "{} is inconsistent; {}", path, kRemedy);
  contents.epochs.forget_before(contents.start.offset);
  return {};
}

}  // namespace millrace::storage
