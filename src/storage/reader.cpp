#include "storage/reader.h"

#include <algorithm>

#include "storage/batch_scanner.h"
#include "storage/segment_cache.h"

namespace millrace::storage {
namespace {

// Covers the default index interval, so that one read gets from an index entry to any batch before the next.
constexpr size_t kHeaderWindow = 4096 + 256;
constexpr uint64_t kAnyPosition = UINT64_MAX;

Boundary end_of(const Segment& segment) { return {segment.end, segment.log_end_position()}; }

std::optional<Step> walk_cached(const Segment& segment, uint64_t from, Boundary bound) {
  std::array<uint8_t, kHeaderWindow> window;
  BatchScanner scanner(*segment.file, window, {.base = segment.base, .from = from, .to = segment.size});
  scanner.never_wait();
  for (; !scanner.at_end(); scanner.advance()) {
    const auto batch = scanner.header();
    if (!batch) return {};
    const Boundary at{batch->base_offset(), segment.log_position + scanner.position()};
    const Boundary next{batch->next_offset(), at.position + batch->size()};
    if (!next.within(bound)) return Step{at, next};
  }
  return {};
}

std::optional<io::Payload> cached_payload(const Segment& segment, uint64_t position, uint64_t size) {
  if (size > kMemoryReadBytes) {
    if (!segment.file->is_cached(position, size)) return {};
    return io::FileRange{segment.file, position, size};
  }
  SharedBytes bytes = SharedBytes::allocate(size);
  if (segment.file->read_cached_at(position, bytes.span()) != size) return {};
  return bytes;
}

}  // namespace

Result<> Reader::check_range(Offset from) const {
  MILLRACE_TRY(contents_.serving());
  if (from >= contents_.start.offset && from <= contents_.end_offset()) return {};
  return fail(Errc::offset_out_of_range, "offset {} is outside the log, which runs from {} to {}", from,
              contents_.start.offset, contents_.end_offset());
}

bool Reader::finds_nothing(const ReadRequest& request) const {
  return request.from >= std::min(request.limit, contents_.end_offset()) ||
         (request.max_bytes < records::kBatchHeaderSize && !request.at_least_one);
}

std::optional<Step> Reader::find(const Segment& segment, Boundary bound, uint64_t floor) const {
  if (end_of(segment).within(bound)) return Step{end_of(segment), end_of(segment)};
  if (const auto step = landmarks_.recent(bound, log_end())) return step;
  const auto indexed = floor_position(segment.offsets.held(), bound.offset - segment.base,
                                      bound.position - segment.log_position);
  return walk_cached(segment, std::max<uint64_t>(indexed.value_or(0), floor - segment.log_position), bound);
}

std::optional<Boundary> Reader::find_start(const Segment& segment, Offset from) const {
  if (from == segment.base) return Boundary{from, segment.log_position};
  if (const auto known = landmarks_.read_boundary(from)) return known;
  const auto step = find(segment, {from, kAnyPosition}, segment.log_position);
  return step ? std::optional(step->at) : std::nullopt;
}

std::optional<Boundary> Reader::find_end(const Segment& segment, Boundary start,
                                         const ReadRequest& request) const {
  const uint64_t max_bytes = std::min<uint64_t>(request.max_bytes, segment.size);
  const auto step = find(segment, {request.limit, start.position + max_bytes}, start.position);
  if (!step) return {};
  const bool take_one = step->at.position == start.position && request.at_least_one;
  return take_one && step->next.offset <= request.limit ? step->next : step->at;
}

Result<std::optional<Fetched>> Reader::try_read(const ReadRequest& request) {
  MILLRACE_TRY(check_range(request.from));
  if (finds_nothing(request)) return Fetched{SharedBytes(), request.from};
  Segment& segment = contents_.segment_of(request.from);
  if (!segment.file) return std::nullopt;
  storage_.segments->use(segment);

  const auto start = find_start(segment, request.from);
  const auto end = start ? find_end(segment, *start, request) : std::nullopt;
  if (!end || end->position < start->position) return std::nullopt;
  if (end->position == start->position) return Fetched{SharedBytes(), request.from};
  auto payload =
      cached_payload(segment, start->position - segment.log_position, end->position - start->position);
  if (!payload) return std::nullopt;
  landmarks_.note_read(*start, *end, storage_.clock.now());
  return Fetched{std::move(*payload), end->offset};
}

io::Future<Result<Fetched>> Reader::read(const ReadRequest& request) {
  if (Result<> in_range = check_range(request.from); !in_range) return ready<Fetched>(fail(in_range.error()));
  if (finds_nothing(request)) return ready<Fetched>(Fetched{SharedBytes(), request.from});
  const Segment& segment = contents_.segment_of(request.from);
  ColdRead job{.source = {contents_.folder, segment, segment.file},
               .request = request,
               .floor = floor_position(segment.offsets.held(), request.from - segment.base),
               .index_front = segment.offsets.front()};
  return pool_.run([job = std::move(job), &disk = storage_.disk]() mutable { return job.run(disk); },
                   [this, from = request.from, base = segment.base](Result<ColdRead::Found> found) {
                     return finish_read(from, base, std::move(found));
                   });
}

Result<Fetched> Reader::finish_read(Offset from, Offset base, Result<ColdRead::Found> found) {
  // Retention may have taken the segment meanwhile.
  MILLRACE_TRY(check_range(from));
  Segment& segment = *contents_.find(base);
  if (!found) return fail(std::move(found.error()));

  if (!segment.file) segment.file = std::move(found->file);
  segment.offsets.restore(std::move(found->index_front));
  storage_.segments->use(segment);
  if (found->first_offset.valid()) {
    const uint64_t position = segment.log_position + found->position;
    landmarks_.note_read({found->first_offset, position},
                         {found->fetched.next_offset, position + io::size_of(found->fetched.batches)},
                         storage_.clock.now());
  }
  return std::move(found->fetched);
}

uint64_t Reader::estimate_position(Offset offset) const {
  if (offset >= contents_.end_offset()) return contents_.end_position();
  if (const auto known = landmarks_.read_boundary(offset)) return known->position;
  if (const auto step = landmarks_.recent({offset, kAnyPosition}, log_end())) return step->at.position;
  const Segment& segment = contents_.segment_of(offset);
  if (const auto indexed = floor_position(segment.offsets.held(), offset - segment.base)) {
    return segment.log_position + *indexed;
  }
  return segment.log_position +
         static_cast<uint64_t>((offset - segment.base) * segment.size / (segment.end - segment.base));
}

uint64_t Reader::bytes_between(Offset from, Offset limit) const {
  from = std::max(from, contents_.start.offset);
  if (from >= std::min(limit, contents_.end_offset())) return 0;
  const uint64_t begin = estimate_position(from);
  return std::max(estimate_position(limit), begin + 1) - begin;
}

TimeSearch Reader::search_in(const Segment& segment, int64_t timestamp) const {
  return {{contents_.folder, segment, segment.file},
          segment.offsets,
          segment.times,
          timestamp,
          contents_.start.offset,
          std::nullopt};
}

void Reader::add_later_search(std::vector<TimeSearch>& searches, int64_t timestamp) const {
  const auto found = std::find_if(
      contents_.segments.begin() + 1, contents_.segments.end(),
      [&](const auto& segment) { return !segment->empty() && segment->max_timestamp >= timestamp; });
  if (found != contents_.segments.end()) searches.push_back(search_in(**found, timestamp));
}

// What the first segment says of its timestamps may be true only of records below the start.
io::Future<Result<std::optional<TimedOffset>>> Reader::offset_for_time(int64_t timestamp, Offset limit) {
  const Segment& first = *contents_.segments.front();
  std::vector<TimeSearch> searches;
  if (!first.empty() && first.max_timestamp >= timestamp) searches.push_back(search_in(first, timestamp));
  add_later_search(searches, timestamp);
  return run(std::move(searches), limit);
}

io::Future<Result<std::optional<TimedOffset>>> Reader::offset_of_max_timestamp(Offset limit) {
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

  return pool_.run(
      [searches = std::move(searches), &disk = storage_.disk]() mutable -> Record {
        for (TimeSearch& search : searches) {
          if (Record record = search.run(disk); !record || *record) return record;
        }
        return std::nullopt;
      },
      [this, limit, start = contents_.start.offset](Record record) -> Result<Answer> {
        const bool stands = record && (!*record || (*record)->offset >= contents_.start.offset);
        // Clients retry on this error.
        if (!stands && start != contents_.start.offset)
          return fail(Errc::not_leader, "a deletion overtook the search");
        if (!record) return fail(std::move(record.error()));
        if (!*record || (*record)->offset >= limit) return std::nullopt;
        return TimedOffset{(*record)->offset, (*record)->timestamp,
                           contents_.epochs.epoch_of((*record)->offset)};
      });
}

}  // namespace millrace::storage
