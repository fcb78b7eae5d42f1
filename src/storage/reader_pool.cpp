#include <algorithm>

#include "storage/answer.h"
#include "storage/copy_outcomes.h"
#include "storage/file_names.h"
#include "storage/reader.h"
#include "storage/segment_cache.h"

namespace millrace::storage {
namespace {

constexpr size_t kCopyBytes = 1 << 20;

}  // namespace

io::Future<Result<Fetched>> Reader::read(const ReadRequest& request) {
  return launch(scope_, read_records(request));
}

io::Future<Result<Copy>> Reader::copy(CopyRequest request, Offset high_watermark) {
  return launch(scope_, read_copy(request, high_watermark));
}

std::unexpected<Error> Reader::unreadable(const Segment& segment, const Hole& hole) const {
  return fail(Errc::corrupt_file, "{} is damaged at position {}: offsets {} to {} {}",
              segment_path(contents_.folder, segment.base, kLogSuffix), hole.position, hole.from, hole.to - 1,
              hole.given_up ? "were given up as lost" : "cannot be read");
}

// Some clients never get past a reply that holds no record, so such a reply is given only where nothing
// follows.
io::Task<Result<Fetched>> Reader::read_records(ReadRequest request) {
  std::optional<Fetched> without_records;
  while (true) {
    Result<ColdRead::Found> found =
        co_await read_segment(request, request.by_reference ? 0 : kMemoryReadBytes);
    if (found && found->is_lost && !request.for_replica) {
      found = fail(Errc::corrupt_file, "{}: offsets {} to {} were given up as lost", contents_.folder,
                   found->first_offset, found->fetched.next_offset - 1);
    }
    if (without_records && (!found || !found->first_offset.valid())) co_return std::move(*without_records);
    if (!found) co_return fail(std::move(found.error()));
    if (request.for_replica || found->has_records || !found->first_offset.valid())
      co_return std::move(found->fetched);
    request.from = found->fetched.next_offset;
    without_records = std::move(found->fetched);
  }
}

io::Task<Result<ColdRead::Found>> Reader::read_segment(ReadRequest request, size_t memory_bytes) {
  for (bool examined = false;;) {
    while (contents_.paused) co_await contents_.resumed();
    if (const Result<> in_range = check_range(request.from); !in_range) co_return fail(in_range.error());
    if (finds_nothing(request)) co_return ColdRead::Found{.fetched = {SharedBytes(), request.from}};
    const Segment& segment = contents_.segment_of(request.from);
    if (const Hole* hole = segment.hole_at(request.from);
        hole != nullptr && !(hole->given_up && request.for_replica))
      co_return unreadable(segment, *hole);

    const SegmentSummary known = segment;
    ColdRead job = ColdRead::of(contents_, segment, request);
    job.memory_bytes = memory_bytes;
    Result<ColdRead::Found> found =
        co_await pool_.run([job = std::move(job), &disk = storage_.disk]() mutable { return job.run(disk); },
                           [](Result<ColdRead::Found> outcome) { return outcome; });
    // Retention or a chore may have taken the segment meanwhile.
    Segment* same = check_range(request.from) ? contents_.find(known) : nullptr;
    if (same == nullptr) continue;
    if (found) note_found(*same, *found);
    if (found || !means_damage(found.error()) || std::exchange(examined, true)) co_return found;
    same->distrust();
    if (const Result<> done = co_await inspector_.examine(request.from); !done) co_return fail(done.error());
  }
}

void Reader::note_found(Segment& segment, ColdRead::Found& found) {
  // While it was not open, a backup may have read it from the disk into the page cache.
  if (!segment.file && &segment != &contents_.active()) segment.distrust();
  if (!segment.file) segment.file = std::move(found.file);
  segment.offsets.restore(std::move(found.index_front));
  if (found.disk_from) segment.distrust(*found.disk_from);
  storage_.segments->use(segment);
  if (!found.first_offset.valid()) return;
  const uint64_t end = found.position + io::size_of(found.fetched.batches);
  if (found.is_dense && segment.holes.empty())
    segment.note_checked(static_cast<uint32_t>(found.position), static_cast<uint32_t>(end));
  landmarks_.note_read({found.first_offset, segment.log_position + found.position},
                       {found.fetched.next_offset, segment.log_position + end}, storage_.clock.now());
}

io::Task<Result<Copy>> Reader::read_copy(CopyRequest request, Offset high_watermark) {
  const auto missing_up_to = [&](Offset next) {
    return Copy{SharedBytes(), std::min(next, request.to), true};
  };
  if (const Result<> serving = contents_.serving(); !serving) co_return fail(serving.error());
  // The batch that holds the start is kept whole, so it may reach back to what is asked for.
  const Offset start = contents_.start.offset;
  const Offset asked = std::exchange(request.from, std::max(request.from, start));
  const Offset end = contents_.end_offset();
  if (request.from >= std::min(end, request.to) || !request.epoch.valid() ||
      contents_.epochs.epoch_of(request.from) != request.epoch)
    co_return missing_up_to(asked < start ? start : request.to);
  const Offset to = std::min(request.to, contents_.epochs.end_of(request.epoch, end).end_offset);

  const Result<ColdRead::Found> found =
      co_await read_segment({request.from, end, kCopyBytes, true, true}, SIZE_MAX);
  if (const Hole* hole = contents_.segment_of(request.from).hole_at(request.from))
    co_return missing_up_to(hole->to);
  if (!found) co_return fail(found.error());
  if (!found->first_offset.valid()) co_return missing_up_to(to);
  if (asked < start && (found->first_offset > asked || found->is_lost))
    co_return missing_up_to(found->is_lost ? start : std::min(found->first_offset, start));
  // Compaction has left a gap before it.
  if (found->is_lost) co_return Copy{SharedBytes(), std::min(found->first_offset, to)};

  const auto& batches = std::get<SharedBytes>(found->fetched.batches);
  size_t size = 0;
  for (const records::BatchView batch : records::Batches(batches.view())) {
    if (batch.base_offset() < to) size += batch.size();
  }
  Copy copy{batches.slice(0, size), std::min(found->fetched.next_offset, to)};
  list_outcomes(copy, request.from, contents_.producers.transactions, high_watermark);
  co_return copy;
}

}  // namespace millrace::storage
