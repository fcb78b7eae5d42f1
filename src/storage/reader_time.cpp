#include <algorithm>

#include "storage/answer.h"
#include "storage/reader.h"
#include "storage/retention.h"

namespace millrace::storage {
namespace {

bool may_reach(const Segment& segment, int64_t timestamp) {
  const bool hides = segment.first_timestamp == kHiddenTimestamps;
  return !segment.empty() && (hides ? newest_ms(segment) : segment.max_timestamp) >= timestamp;
}

}  // namespace

TimeSearch Reader::search_in(const Segment& segment, int64_t timestamp) const {
  return {SegmentSource::of(contents_, segment), segment.times, timestamp, contents_.start.offset,
          std::nullopt};
}

io::Task<> Reader::examine_segment(Offset base) { std::ignore = co_await inspector_.examine_segment(base); }

io::Task<Result<std::optional<TimedOffset>>> Reader::search_after_pause(std::optional<int64_t> timestamp,
                                                                        Offset limit) {
  co_await contents_.resumed();
  co_return co_await (timestamp ? offset_for_time(*timestamp, limit) : offset_of_max_timestamp(limit));
}

void Reader::add_later_search(std::vector<TimeSearch>& searches, int64_t timestamp) const {
  for (const auto& segment : std::span(contents_.segments).subspan(1)) {
    if (!may_reach(*segment, timestamp)) continue;
    searches.push_back(search_in(*segment, timestamp));
    if (segment->max_timestamp >= timestamp) return;
  }
}

// What the first segment says of its timestamps may be true only of records below the start.
io::Future<Result<std::optional<TimedOffset>>> Reader::offset_for_time(int64_t timestamp, Offset limit) {
  if (contents_.paused) return launch(scope_, search_after_pause(timestamp, limit));
  const Segment& first = *contents_.segments.front();
  std::vector<TimeSearch> searches;
  if (may_reach(first, timestamp)) searches.push_back(search_in(first, timestamp));
  add_later_search(searches, timestamp);
  return run(std::move(searches), limit);
}

io::Future<Result<std::optional<TimedOffset>>> Reader::offset_of_max_timestamp(Offset limit) {
  if (contents_.paused) return launch(scope_, search_after_pause(std::nullopt, limit));
  int64_t later = 0;
  for (const auto& segment : std::span(contents_.segments).subspan(1))
    later = std::max(later, segment->max_timestamp);
  const Segment& first = *contents_.segments.front();
  std::vector<TimeSearch> searches;
  if (first.max_timestamp >= later)
    searches.emplace_back(search_in(first, first.max_timestamp)).else_at_least = later;
  add_later_search(searches, later);
  return run(std::move(searches), limit);
}

io::Future<Result<std::optional<TimedOffset>>> Reader::run(std::vector<TimeSearch> searches, Offset limit) {
  using Answer = std::optional<TimedOffset>;
  using Record = Result<std::optional<records::TimestampedOffset>>;
  if (Result<> serving = contents_.serving(); !serving) return ready<Answer>(fail(serving.error()));
  std::erase_if(searches, [&](const TimeSearch& search) { return search.source.segment.base >= limit; });
  if (searches.empty()) return ready<Answer>(std::nullopt);

  const auto searched = std::make_shared<Offset>();
  return pool_.run(
      [searches = std::move(searches), searched, &disk = storage_.disk]() mutable -> Record {
        for (TimeSearch& search : searches) {
          *searched = search.source.segment.base;
          if (Record record = search.run(disk); !record || *record) return record;
        }
        return std::nullopt;
      },
      [this, limit, searched, start = contents_.start.offset,
       replacements = contents_.replacements](Record record) -> Result<Answer> {
        const bool stands = record && (!*record || (*record)->offset >= contents_.start.offset);
        // Clients retry on this error.
        if ((!stands && start != contents_.start.offset) || replacements != contents_.replacements)
          return fail(Errc::not_leader, "a deletion overtook the search");
        if (!record) {
          if (means_damage(record.error()) && contents_.segment_of(*searched).holes.empty())
            scope_.spawn(examine_segment(*searched));
          return fail(std::move(record.error()));
        }
        if (!*record || (*record)->offset >= limit) return std::nullopt;
        return TimedOffset{(*record)->offset, (*record)->timestamp,
                           contents_.epochs.epoch_of((*record)->offset)};
      });
}

}  // namespace millrace::storage
