#include "storage/compaction/plan.h"

#include <algorithm>

#include "storage/retention.h"

namespace millrace::storage {
namespace {

constexpr uint32_t kEarlyRollBytes = 4 << 20;
// Delete horizons make batches larger, and the file must stay under 2 GiB.
constexpr int64_t kLargestGroup = 1 << 30;
constexpr int64_t kRetentionShare = 10;

int64_t oldest_ms(const SegmentSummary& segment) {
  return segment.first_timestamp >= 0 ? segment.first_timestamp : segment.first_append_ms;
}

bool may_be_cleaned(const LogContents& contents, const Segment& segment, Offset stable, int64_t now_ms) {
  if (&segment == &contents.active() || segment.end > stable) return false;
  if (!segment.holes.empty() && segment.holes.back().to > contents.start.offset) return false;
  const int64_t lag_ms = contents.config.min_compaction_lag_ms;
  return lag_ms == 0 || now_ms - newest_ms(segment) >= lag_ms;
}

int64_t largest_group(const LogConfig& config) {
  const int64_t bytes = std::min<int64_t>(config.segment_bytes, kLargestGroup);
  const bool limited = config.deletes && config.retention_bytes >= 0;
  return limited ? std::min(bytes, config.retention_bytes / kRetentionShare) : bytes;
}

}  // namespace

Backlog backlog_of(const LogContents& contents, const CompactionBounds& bounds, int64_t now_ms) {
  Backlog backlog{.dirty_from = std::max(contents.clean.offset, contents.start.offset),
                  .end = contents.start.offset};
  for (const auto& segment : contents.segments) {
    if (!may_be_cleaned(contents, *segment, bounds.stable, now_ms)) break;
    backlog.end = segment->end;
    if (segment->end <= backlog.dirty_from) {
      backlog.clean_bytes += segment->size;
      continue;
    }
    backlog.dirty_bytes += segment->size;
    const int64_t waiting_since = std::min(oldest_ms(*segment), segment->first_append_ms);
    backlog.overdue |= now_ms - waiting_since > contents.config.max_compaction_lag_ms;
  }
  backlog.expired = contents.clean.next_expiry_ms <= now_ms && backlog.end > contents.start.offset &&
                    contents.clean.expiry_offset < std::min(bounds.cleaned_everywhere, backlog.end);
  return backlog;
}

// The wait counts from the append, or a producer of old timestamps would have every round close a segment.
bool wants_roll(const LogContents& contents, int64_t now_ms) {
  const Segment& active = contents.active();
  if (active.empty()) return false;
  if (now_ms - active.first_append_ms > contents.config.max_compaction_lag_ms) return true;
  return contents.config.rolls_early && active.size >= kEarlyRollBytes &&
         active.size > contents.size_bytes() - active.size;
}

LogContents::Segments next_group(const LogContents& contents, Offset from, Offset limit) {
  const LogConfig& config = contents.config;
  const auto first = std::ranges::partition_point(contents.segments,
                                                  [&](const auto& segment) { return segment->end <= from; });
  const bool ages = config.deletes && config.retention_ms >= 0;
  int64_t bytes = 0;
  int64_t oldest = INT64_MAX;
  int64_t newest = 0;
  auto next = first;
  for (; next != contents.segments.end() && *next != contents.segments.back(); ++next) {
    const Segment& segment = **next;
    bytes += segment.size;
    oldest = std::min(oldest, oldest_ms(segment));
    newest = std::max(newest, newest_ms(segment));
    const bool fits = segment.end <= limit && bytes <= largest_group(config) &&
                      segment.end - (*first)->base <= kMaxSegmentSpan &&
                      (!ages || newest - oldest <= config.retention_ms / kRetentionShare);
    if (!fits && next != first) break;
  }
  return {first, next};
}

}  // namespace millrace::storage
