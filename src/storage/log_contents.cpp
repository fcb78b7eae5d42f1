#include "storage/log_contents.h"

#include <algorithm>

#include "base/log.h"

namespace millrace::storage {

LeaderEpoch LogContents::last_batch_epoch() const {
  return start.offset == end_offset() ? LeaderEpoch() : epochs.epoch_of(end_offset() - 1);
}

bool LogContents::continues_with(records::BatchView batch) const {
  const Offset end = end_offset();
  if (batch.base_offset() == end) return true;
  return start.offset == end && active().empty() && batch.base_offset().valid() &&
         batch.base_offset() < end && batch.last_offset() >= end;
}

Segment& LogContents::segment_of(Offset offset) const {
  if (offset >= active().base) return active();
  return **std::partition_point(segments.begin(), segments.end() - 1,
                                [&](const auto& segment) { return segment->end <= offset; });
}

Segment* LogContents::find(Offset base) const {
  Segment& segment = segment_of(base);
  return segment.base == base ? &segment : nullptr;
}

Segment* LogContents::find(const SegmentSummary& known) const {
  Segment* segment = find(known.base);
  return segment != nullptr && segment->generation == known.generation ? segment : nullptr;
}

LogContents::Segments LogContents::segments_after(uint64_t position) const {
  return {std::partition_point(segments.begin(), segments.end(),
                               [&](const auto& segment) { return segment->log_end_position() <= position; }),
          segments.end()};
}

Segment& LogContents::start_segment() {
  active().finish_indexes();
  auto segment = std::make_unique<Segment>(end_offset(), config.index_interval_bytes);
  segment->log_position = end_position();
  segment->owner = active().owner;
  unsaved = true;
  names_unsynced = true;
  return *segments.emplace_back(std::move(segment));
}

Result<> LogContents::serving() const {
  if (failure) return fail(*failure);
  if (closed) return fail(Errc::not_leader, "the log in {} is closed", folder);
  if (cutting) return fail(Errc::not_leader, "the log in {} is being cut", folder);
  return {};
}

void LogContents::stop(const Error& error) {
  if (failure) return;
  // Never Errc::no_space, which callers take as passing.
  failure = Error{Errc::io_failure, fmt::format("the log in {} has stopped: {}; repair the disk and restart",
                                                folder, error.message)};
  log::error("{}", failure->message);
  report_trouble();
}

void LogContents::report_trouble() const {
  if (on_trouble) on_trouble();
}

io::Future<io::Done> LogContents::resumed() {
  return paused ? awaiting_resumption.emplace_back().future() : io::ready(io::Done());
}

void LogContents::resume() {
  paused = false;
  for (io::Promise<io::Done>& waiter : std::exchange(awaiting_resumption, {})) waiter.set({});
}

std::vector<Damage> LogContents::damage() const {
  std::vector<Damage> all;
  for (const auto& segment : segments) {
    for (const Hole& hole : segment->holes) {
      if (hole.to <= start.offset) continue;
      if (!all.empty() && all.back().to == hole.from && all.back().given_up == hole.given_up) {
        all.back().to = hole.to;
      } else {
        all.push_back({std::max(hole.from, start.offset), hole.to, hole.given_up});
      }
    }
  }
  return all;
}

}  // namespace millrace::storage
