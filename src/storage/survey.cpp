#include "storage/survey.h"

#include <algorithm>
#include <utility>

namespace millrace::storage {
namespace {

using records::BatchView;
using records::kBatchHeaderSize;

Result<> check_batch(BatchScanner& scanner) {
  MILLRACE_TRY(scanner.header());
  return scanner.check_crc();
}

// True if it is indexed before its turn. Its offset then says nothing of where the batch before it ends.
bool follows_gap(const SegmentSource& source, uint64_t position) {
  const ByteView index = source.offsets.held();
  const uint64_t indexed_before = floor_position(index, INT64_MAX, position - 1).value_or(0);
  return indexed_offset_at(index, position) &&
         std::cmp_less_equal(position - indexed_before, source.segment.index_interval);
}

// Whether a sound batch starts at `place`, with an offset that something besides its own header bears out.
bool resumes_at(BatchScanner& scanner, const SegmentSource& source, Place place, Place limit) {
  scanner.move_to(place);
  const auto batch = scanner.header();
  if (!batch || batch->next_offset() > limit.offset || place.position + batch->size() > limit.position)
    return false;
  const ByteView index = source.offsets.held();
  if (floor_position(index, batch->last_offset() - source.segment.base) !=
      floor_position(index, INT64_MAX, place.position))
    return false;
  if (!scanner.check_crc()) return false;
  if (scanner.vouched()) return true;
  scanner.advance();
  if (scanner.position() == limit.position) return scanner.place().offset == limit.offset;
  return !follows_gap(source, scanner.position()) && scanner.has_offset_at(scanner.place());
}

// Where the next known damage begins, or the segment ends.
Place limit_after(const SegmentSource& source, uint64_t position) {
  for (const Hole& hole : source.holes) {
    if (!hole.given_up && hole.position > position) return {hole.position, hole.from};
  }
  return {source.segment.size, source.segment.end};
}

Place next_sound_place(BatchScanner& scanner, const SegmentSource& source, Place damaged) {
  const Place limit = limit_after(source, damaged.position);
  for (uint64_t position = damaged.position + 1; position + kBatchHeaderSize <= limit.position; ++position) {
    const auto bytes = scanner.bytes_at(position, kBatchHeaderSize);
    if (!bytes && bytes.error().code == Errc::corrupt_file) break;
    if (!bytes) {
      position |= kPageSize - 1;
      continue;
    }
    const ByteView magics = bytes->subspan(records::field::kMagic);
    if (const auto skip = std::find(magics.begin(), magics.end(), records::kMagic) - magics.begin();
        skip > 0) {
      position += static_cast<uint64_t>(skip) - 1;
      continue;
    }
    const Place candidate{position, BatchView(*bytes).base_offset()};
    if (candidate.offset > damaged.offset && candidate.offset < limit.offset &&
        resumes_at(scanner, source, candidate, limit))
      return candidate;
  }
  return limit;
}

const Hole* known_hole_at(const SegmentSource& source, uint64_t position) {
  const auto found = std::find_if(source.holes.begin(), source.holes.end(), [&](const Hole& hole) {
    return !hole.given_up && hole.position <= position && position < hole.end_position;
  });
  return found == source.holes.end() ? nullptr : &*found;
}

Survey of_missing_file(const SegmentSource& source) {
  const SegmentSummary& segment = source.segment;
  Survey found{.next = segment.end};
  const Hole all{{segment.base, segment.end}, 0, segment.size};
  const bool known = source.holes.size() == 1 && static_cast<const Damage&>(source.holes.front()) == all;
  if (!segment.empty() && !known) found.holes.push_back(all);
  return found;
}

}  // namespace

Hole measure_damage(BatchScanner& scanner, const SegmentSource& source, Place damaged) {
  const Place next = next_sound_place(scanner, source, damaged);
  scanner.move_to(next);
  return {{damaged.offset, next.offset},
          static_cast<uint32_t>(damaged.position),
          static_cast<uint32_t>(next.position)};
}

Result<Survey> survey(io::Disk& disk, SegmentSource& source, Offset from, uint64_t max_bytes) {
  if (const Result<> opened = source.open(disk); !opened) {
    if (opened.error().code == Errc::not_found) return of_missing_file(source);
    return fail(opened.error());
  }
  Place start = source.surveyed_to.offset == from ? source.surveyed_to : source.place_before(from);
  source.cold = source.cold || !source.file->is_cached(
                                   start.position, std::min(source.segment.size - start.position, max_bytes));
  // A slow scrub must not read much more than it checks.
  const SharedBytes window =
      SharedBytes::allocate(std::clamp<uint64_t>(max_bytes, 4 * kPageSize, kScanWindow));
  BatchScanner scanner(*source.file, window.span(), source.extent_from(start));
  Survey found;
  while (!scanner.at_end() &&
         (scanner.position() - start.position < max_bytes || scanner.place().offset <= from)) {
    const Place place = scanner.place();
    if (const Hole* known = known_hole_at(source, place.position)) {
      scanner.move_to({known->end_position, known->to});
    } else if (check_batch(scanner)) {
      scanner.advance();
    } else if (place.offset.valid()) {
      found.holes.push_back(measure_damage(scanner, source, place));
    } else {
      // Only the batch before it can tell at which offset the damage begins.
      start = source.place_before(from, place.position - 1);
      scanner.move_to(start);
    }
  }
  found.next = scanner.at_end() ? source.segment.end : scanner.place().offset;
  source.surveyed_to = scanner.place();
  found.bytes = scanner.position() - start.position;
  if (source.cold) source.file->release_cache(start.position, found.bytes);
  return found;
}

bool has_healed(io::Disk& disk, SegmentSource& source, const Hole& hole) {
  if (hole.given_up || !source.open(disk)) return false;
  const SharedBytes window = SharedBytes::allocate(kScanWindow);
  BatchScanner scanner(*source.file, window.span(), source.extent_from({hole.position, hole.from}));
  for (; scanner.position() < hole.end_position; scanner.advance()) {
    if (!check_batch(scanner)) return false;
  }
  return scanner.position() == hole.end_position;
}

}  // namespace millrace::storage
