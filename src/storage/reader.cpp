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
  BatchScanner scanner(
      *segment.file, window,
      {.base = segment.base, .from = from, .to = segment.size, .index = segment.offsets.held()});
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

std::optional<io::Payload> cached_payload(const Segment& segment, uint64_t position, uint64_t size,
                                          bool by_reference) {
  if (by_reference || size > kMemoryReadBytes) {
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
  if (!segment.file || !segment.trusts_anything()) return std::nullopt;
  storage_.segments->use(segment);
  return read_cached(segment, request);
}

std::optional<Fetched> Reader::read_cached(Segment& segment, const ReadRequest& request) {
  const auto start = find_start(segment, request.from);
  const uint64_t position = start ? start->position - segment.log_position : 0;
  if (start && !segment.trusts(position, position + 1)) return {};
  const auto end = start ? find_end(segment, *start, request) : std::nullopt;
  if (!end || end->position < start->position) {
    // Without its index in memory, the search may merely have been too long.
    if (segment.offsets.front().size == 0) segment.distrust(segment.checked_to);
    return {};
  }
  if (end->position == start->position) return Fetched{SharedBytes(), request.from};
  const uint64_t size = end->position - start->position;
  if (!segment.trusts(position, position + size)) return {};
  auto payload = cached_payload(segment, position, size, request.by_reference);
  if (!payload) {
    segment.distrust();
    return {};
  }
  landmarks_.note_read(*start, *end, storage_.clock.now());
  return Fetched{std::move(*payload), end->offset};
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

}  // namespace millrace::storage
