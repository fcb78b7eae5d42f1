#include "storage/segment_source.h"

#include "storage/file_names.h"
#include "storage/log_contents.h"
#include "storage/swap.h"

namespace millrace::storage {

SegmentSource SegmentSource::of(const LogContents& contents, const Segment& segment) {
  SegmentSource source = without_index(contents, segment);
  source.offsets = segment.offsets;
  return source;
}

SegmentSource SegmentSource::without_index(const LogContents& contents, const Segment& segment) {
  return {.folder = contents.folder,
          .segment = segment,
          .file = segment.file,
          .epochs = contents.epochs.between(segment.base, segment.end),
          .holes = segment.holes,
          .index_lost = segment.index_lost};
}

std::string SegmentSource::path() const { return segment_path(folder, segment.base, kLogSuffix); }

Result<> SegmentSource::open(io::Disk& disk) {
  if (!file) {
    MILLRACE_TRY_VALUE(opened, open_segment_file(disk, folder, segment, kLogSuffix));
    file = std::move(opened);
  }
  if (index_lost) return {};
  Result<> loaded = load(disk, IndexKind::offsets, offsets);
  index_lost = !loaded && loaded.error().code == Errc::corrupt_file;
  return !loaded && !means_damage(loaded.error()) ? loaded : Result<>();
}

Result<> SegmentSource::load(io::Disk& disk, IndexKind kind, IndexFile& index) const {
  MILLRACE_TRY_VALUE(front, load_index(disk, folder, segment, *file, kind, index.front()));
  index.restore(std::move(front));
  return {};
}

Place SegmentSource::place_before(Offset offset, uint64_t position) const {
  Place place{0, segment.base};
  if (const auto indexed = floor_position(offsets.held(), offset - segment.base, position); indexed > 0U)
    place = {*indexed, Offset()};
  for (const Hole& hole : holes) {
    if (hole.position > position) break;
    // The batch that stands for lost records is read like any other.
    const bool passed = hole.to <= offset && hole.end_position <= position;
    if (passed && hole.end_position >= place.position) place = {hole.end_position, hole.to};
    if (!passed && hole.from <= offset && !hole.given_up) return {hole.position, hole.from};
  }
  return place;
}

BatchScanner::Extent SegmentSource::extent_from(Place place) const {
  return {.base = segment.base,
          .from = place.position,
          .to = segment.size,
          .first_offset = place.offset,
          .end = segment.end,
          .index = offsets.held(),
          .epochs = &epochs};
}

}  // namespace millrace::storage
