#include "storage/inspector.h"

#include <algorithm>

#include "base/log.h"

namespace millrace::storage {
namespace {

constexpr uint64_t kSurveySlice = 4 << 20;

}  // namespace

io::Task<Result<Scrubbed>> Inspector::survey_from(Offset from, uint64_t max_bytes, Source& source) {
  while (contents_.paused) co_await contents_.resumed();
  if (const Result<> serving = contents_.serving(); !serving) co_return fail(serving.error());
  from = std::max(from, contents_.segments.front()->base);
  Source used = std::exchange(source, nullptr);
  if (from >= contents_.end_offset()) co_return Scrubbed{contents_.end_offset()};
  const Segment& segment = contents_.segment_of(from);
  std::optional<IndexFile> times;
  if (used && used->folder == contents_.folder && contents_.find(used->segment) == &segment &&
      from < used->segment.end) {
    used->holes = segment.holes;
    std::erase_if(used->holes, [&](const Hole& hole) { return hole.end_position > used->segment.size; });
  } else {
    used = std::make_shared<SegmentSource>(SegmentSource::of(contents_, segment));
    if (segment.holes.empty() && max_bytes > 1) times = segment.times;
  }

  const Result<Scrubbed> done = co_await pool_.run(
      [&disk = disk_, used, times = std::move(times), from, max_bytes]() mutable {
        Result<Survey> found = survey(disk, *used, from, max_bytes);
        // Loading it rebuilds it if need be. Where damage prevents that, the survey will come to it.
        if (times && used->file) std::ignore = used->load(disk, IndexKind::times, *times);
        used->file.reset();
        return found;
      },
      [this, used, from](const Result<Survey>& found) -> Result<Scrubbed> {
        if (contents_.find(used->segment) == nullptr) return Scrubbed{from};
        if (!found) return fail(found.error());
        note(*used, *found);
        return Scrubbed{found->next, found->bytes};
      });
  if (done && done->next < used->segment.end) source = std::move(used);
  co_return done;
}

void Inspector::note(const SegmentSource& source, const Survey& found) {
  Segment& segment = *contents_.find(source.segment);
  segment.index_lost |= source.index_lost;
  if (source.cold) segment.distrust();
  for (const Hole& hole : found.holes) {
    if (!segment.add_hole(hole)) continue;
    log::warn("{} is damaged from position {} to {}, which held offsets {} to {}", source.path(),
              hole.position, hole.end_position, hole.from, hole.to - 1);
    contents_.report_trouble();
  }
}

io::Task<Result<Scrubbed>> Inspector::scrub(Offset from, uint64_t max_bytes) {
  return survey_from(std::max(from, contents_.start.offset), max_bytes, scrubbing_);
}

io::Task<Result<>> Inspector::examine(Offset offset) {
  Source source;
  const Result<Scrubbed> done = co_await survey_from(std::max(offset, contents_.start.offset), 1, source);
  co_return done ? Result<>() : fail(done.error());
}

// Below the start too: a mend copies all of the file that it takes to be sound.
io::Task<Result<>> Inspector::examine_segment(Offset offset) {
  const Segment& segment = contents_.segment_of(offset);
  const Offset end = segment.end;
  Source source;
  for (Offset next = segment.base; next < end;) {
    const Result<Scrubbed> done = co_await survey_from(next, kSurveySlice, source);
    if (!done) co_return fail(done.error());
    next = done->next;
  }
  co_return Result<>();
}

io::Task<Result<>> Inspector::recheck(Offset offset) {
  while (contents_.paused) co_await contents_.resumed();
  if (Result<> serving = contents_.serving(); !serving) co_return serving;
  const Segment& segment = contents_.segment_of(offset);
  co_return co_await pool_.run(
      [&disk = disk_, source = SegmentSource::of(contents_, segment)]() mutable {
        std::vector<Hole> healed = source.holes;
        std::erase_if(healed, [&](const Hole& hole) { return !has_healed(disk, source, hole); });
        return healed;
      },
      [this, summary = SegmentSummary(segment)](const std::vector<Hole>& healed) {
        Segment* same = contents_.find(summary);
        if (same == nullptr) return Result<>();
        for (const Hole& hole : healed) {
          log::warn("{}: offsets {} to {} can be read again", contents_.folder, hole.from, hole.to - 1);
          std::erase(same->holes, hole);
          same->index_lost = false;
        }
        return Result<>();
      });
}

}  // namespace millrace::storage
