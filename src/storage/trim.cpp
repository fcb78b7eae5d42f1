#include "storage/trim.h"

#include "storage/retention.h"
#include "storage/walk.h"

namespace millrace::storage {
namespace {

using records::BatchView;

constexpr int64_t kOvershootShare = 10;

bool is_trimmed_by_time(const LogConfig& config) { return config.trims_by_time && config.retention_ms >= 0; }

bool is_trimmed_by_size(const LogConfig& config) {
  return config.trims_by_size && config.retention_bytes >= 0;
}

bool overshoots(int64_t amount, int64_t limit) {
  return amount > limit && amount - limit > limit / kOvershootShare;
}

// Damaged offsets go with the first batch after them. Other replicas may have trimmed their copies already.
Offset past_damage(const Segment& segment, Offset from) {
  return segment.holes.empty() ? from : std::max(from, segment.holes.back().to);
}

// Finds the first batch of a segment that retention must keep.
struct TrimPoint {
  Visit visit(BatchView batch, uint32_t position) {
    const int64_t timestamp = batch.max_timestamp() >= 0 ? batch.max_timestamp() : segment_newest_ms;
    const bool too_old = is_trimmed_by_time(config) && now_ms - timestamp > config.retention_ms;
    const bool surplus = is_trimmed_by_size(config) &&
                         log_bytes - position - batch.size() >= static_cast<uint64_t>(config.retention_bytes);
    if ((too_old || surplus) && batch.next_offset() <= high_watermark) {
      start = batch.next_offset();
      return {};
    }
    waste = position;
    held_back = too_old || surplus;
    return {.stop = true};
  }

  // A rewrite brings the log back to its limits, so the next is a tenth away. But behind a high watermark
  // that creeps, every check would copy the file for a few batches.
  bool is_worth_a_rewrite(uint64_t file_size) const {
    return waste > 0 && (!held_back || waste >= file_size / 2);
  }

  LogConfig config;
  int64_t now_ms = 0;
  Offset high_watermark;
  int64_t segment_newest_ms = 0;
  uint64_t log_bytes = 0;  // From the beginning of the segment on.

  Offset start;
  uint64_t waste = 0;      // The bytes before the batch that stays, if one does.
  bool held_back = false;  // It stays only for the high watermark.
};

io::Task<Result<>> rewrite_from_start(Workshop& workshop) {
  const LogContents& contents = workshop.contents;
  if (contents.segments.size() == 1) {
    if (Result<> rolled = workshop.roll(); !rolled) co_return rolled;
  }
  const std::shared_ptr<SegmentWriter> writer = workshop.begin_replacement(*contents.segments.front());
  const Result<> copied = co_await walk_segment(workshop, contents.start.offset, Pace(),
                                                [writer](BatchView batch, uint32_t) -> Result<Visit> {
                                                  MILLRACE_TRY(writer->add(batch));
                                                  return Visit{.bytes_written = batch.size()};
                                                });
  if (!copied) co_return copied;
  co_return co_await install(workshop, writer);
}

}  // namespace

// It looks past the segments that retention is about to take whole, so that one check does it all.
bool needs_trim(const LogContents& contents, int64_t now_ms, Offset high_watermark) {
  const LogConfig& config = contents.config;
  if (!config.deletes) return false;
  const Offset from = retained_start(contents, now_ms, high_watermark);
  const Segment& first = contents.segment_of(from);
  if (past_damage(first, from) >= std::min(first.end, high_watermark)) return false;
  const auto log_bytes = static_cast<int64_t>(contents.end_position() - first.log_position);
  if (is_trimmed_by_size(config) && overshoots(log_bytes, config.retention_bytes)) return true;
  return is_trimmed_by_time(config) && first.first_timestamp >= 0 &&
         overshoots(now_ms - first.first_timestamp, config.retention_ms);
}

io::Task<Result<>> trim(Workshop& workshop, Offset high_watermark) {
  const LogContents& contents = workshop.contents;
  const int64_t now_ms = workshop.clock.wall_ms();
  if (!needs_trim(contents, now_ms, high_watermark)) co_return Result<>();
  const Offset from = retained_start(contents, now_ms, high_watermark);
  const SegmentSummary first = static_cast<const SegmentSummary&>(contents.segment_of(from));
  const auto point = std::make_shared<TrimPoint>(
      TrimPoint{.config = contents.config,
                .now_ms = now_ms,
                .high_watermark = high_watermark,
                .segment_newest_ms = newest_ms(first),
                .log_bytes = contents.end_position() - contents.segment_of(from).log_position,
                .start = from});

  const Offset sound_from = past_damage(contents.segment_of(from), from);
  Result<> outcome = co_await walk_segment(
      workshop, sound_from, Pace(),
      [point](BatchView batch, uint32_t position) { return Result<Visit>(point->visit(batch, position)); });
  if (outcome && point->start > contents.start.offset)
    outcome = co_await workshop.delete_before(point->start);
  const auto is_first = [&] { return contents.segments.front()->base == first.base; };
  const bool rest_is_sound = contents.start.offset >= sound_from;
  if (outcome && is_first() && rest_is_sound && point->is_worth_a_rewrite(contents.segments.front()->size))
    outcome = co_await rewrite_from_start(workshop);
  const bool overtaken =
      !outcome && outcome.error().code == Errc::not_found && contents.segments.front()->base > first.base;
  co_return overtaken ? Result<>() : outcome;
}

}  // namespace millrace::storage
