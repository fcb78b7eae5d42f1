#include "storage/cold_read.h"

#include <algorithm>

#include "records/control.h"

namespace millrace::storage {
namespace {

Result<SharedBytes> read_exactly(io::File& file, uint64_t position, size_t size) {
  SharedBytes bytes = SharedBytes::allocate(size);
  MILLRACE_TRY_VALUE(count, file.read_at(position, bytes.span()));
  if (count != size) return fail(Errc::corrupt_file, "the batch is cut short");
  return bytes;
}

// Moves the scanner past the batches to return. `found.first_offset` is set once it has one.
Result<> collect(BatchScanner& scanner, const ReadRequest& request, ColdRead::Found& found) {
  for (; !scanner.at_end(); scanner.advance()) {
    const bool first = !found.first_offset.valid();
    if (!first && (found.is_lost || scanner.position() - found.position >= request.max_bytes)) return {};
    MILLRACE_TRY_VALUE(batch, scanner.header());
    if (batch.last_offset() < request.from) {
      // Were its last offset wrong, records that are wanted would be passed over.
      if (!scanner.vouched()) MILLRACE_TRY(scanner.check_crc());
      continue;
    }
    if (first) found.position = scanner.position();
    const bool fits = scanner.position() + batch.size() - found.position <= request.max_bytes;
    if (batch.last_offset() >= request.limit || !(fits || (first && request.at_least_one))) {
      // A reader that gets nothing would otherwise wait at a damaged header for ever.
      return first && request.at_least_one ? scanner.check_crc() : Result<>();
    }
    if (!first && records::is_lost(batch)) return {};
    MILLRACE_TRY(scanner.check_crc());
    if (first) found.first_offset = batch.base_offset();
    found.is_dense &= batch.record_count() != 0 && batch.base_offset() <= found.fetched.next_offset;
    found.fetched.next_offset = batch.next_offset();
    found.has_records |= batch.record_count() != 0;
    found.is_lost = records::is_lost(batch);
  }
  if (!found.first_offset.valid()) return fail(Errc::corrupt_file, "offset {} is missing", request.from);
  return {};
}

using TimeAnswer = std::optional<records::TimestampedOffset>;

Result<SharedBytes> read_checked(BatchScanner& scanner, const TimeSearch& search, size_t size) {
  MILLRACE_TRY(scanner.check_crc());
  return read_exactly(*search.source.file, scanner.position(), size);
}

// Lost offsets have no timestamps, so they count as holding the times between their neighbours'.
Result<TimeAnswer> scan_for_time(BatchScanner& scanner, const TimeSearch& search) {
  bool follows_lost = false;
  for (; !scanner.at_end(); scanner.advance()) {
    MILLRACE_TRY_VALUE(header, scanner.header());
    if (header.last_offset() < search.from) continue;
    if (records::is_lost(header) || header.max_timestamp() < search.timestamp) {
      follows_lost = records::is_lost(header) || (follows_lost && header.record_count() == 0);
      // Were its timestamp wrong, the answer would be passed over.
      MILLRACE_TRY(scanner.check_crc());
      continue;
    }
    if (follows_lost && header.record_count() != 0) break;
    MILLRACE_TRY_VALUE(bytes, read_checked(scanner, search, header.size()));
    const auto found =
        records::find_first_at_or_after(records::BatchView(bytes.view()), search.timestamp, search.from);
    if (!found) return fail(Errc::corrupt_file, "{}", found.error().message);
    if (*found) return *found;
  }
  if (follows_lost) return fail(Errc::corrupt_file, "the offsets before it were given up as lost");
  return std::nullopt;
}

Result<int64_t> largest_timestamp_in(records::BatchView batch, Offset from) {
  const auto found = records::find_max_timestamp(batch, from);
  if (!found) return fail(Errc::corrupt_file, "{}", found.error().message);
  return std::max<int64_t>(-1, found->value_or(records::TimestampedOffset{}).timestamp);
}

Result<int64_t> scan_for_largest(BatchScanner& scanner, const TimeSearch& search) {
  int64_t largest = -1;
  for (; !scanner.at_end(); scanner.advance()) {
    MILLRACE_TRY_VALUE(header, scanner.header());
    if (header.base_offset() >= search.from) {
      largest = std::max(largest, header.max_timestamp());
    } else if (header.last_offset() >= search.from) {
      MILLRACE_TRY_VALUE(bytes, read_checked(scanner, search, header.size()));
      MILLRACE_TRY_VALUE(in_part, largest_timestamp_in(records::BatchView(bytes.view()), search.from));
      largest = in_part;
    }
  }
  return largest;
}

// Scans from the last indexed batch that ends at or before `offset`.
template <typename T>
Result<T> scan_from(Offset offset, const TimeSearch& search,
                    Result<T> (*scan)(BatchScanner&, const TimeSearch&)) {
  const SegmentSource& source = search.source;
  const SharedBytes window = SharedBytes::allocate(kScanWindow);
  BatchScanner scanner(*source.file, window.span(), source.extent_from(source.place_before(offset)));
  Result<T> found = scan(scanner, search);
  if (!found) return scanner.locate(std::move(found.error()), search.source.path());
  return found;
}

Result<TimeAnswer> find_time(const TimeSearch& search) {
  const uint32_t before = last_offset_before(search.times.held(), search.timestamp).value_or(0);
  return scan_from(std::max(search.from, search.source.segment.base + before), search, scan_for_time);
}

}  // namespace

ColdRead ColdRead::of(const LogContents& contents, const Segment& segment, const ReadRequest& request) {
  ColdRead job{SegmentSource::without_index(contents, segment), request, segment.checked_to};
  const ByteView held = segment.offsets.held();
  const int64_t offset = request.from - segment.base;
  const bool suffices = segment.offsets.front().size == 0 || floor_position(held, offset);
  job.source.offsets =
      suffices ? IndexFile::holding(offset_entries_around(held, offset, request.max_bytes)) : segment.offsets;
  return job;
}

Result<ColdRead::Found> ColdRead::run(io::Disk& disk) {
  const uint32_t front_size = source.offsets.front().size;
  MILLRACE_TRY(source.open(disk));
  Found found{.file = source.file, .fetched = {SharedBytes(), request.from}};
  if (source.offsets.front().size == 0) found.index_front = to_bytes(source.offsets.held().first(front_size));

  const Place start = source.place_before(request.from);
  const uint64_t reach =
      std::min<uint64_t>(source.segment.size - start.position, std::max(request.max_bytes, kScanWindow));
  if (!source.file->is_cached(start.position, reach)) {
    // A reader that goes on scans a little of what it has checked.
    const auto from = static_cast<uint32_t>(start.position);
    const bool kept = from < checked_to && source.file->is_cached(from, checked_to - from);
    found.disk_from = kept ? checked_to : from;
  }
  const SharedBytes window = SharedBytes::allocate(kScanWindow);
  BatchScanner scanner(*source.file, window.span(), source.extent_from(start));
  // The sound batches before any damage are served; the next read reports it.
  if (Result<> collected = collect(scanner, request, found); !collected) {
    if (!found.first_offset.valid()) return scanner.locate(std::move(collected.error()), source.path());
    found.disk_from = 0;
  }
  if (!found.first_offset.valid()) return found;

  const uint64_t size = scanner.position() - found.position;
  if (size > memory_bytes) {
    found.fetched.batches = io::FileRange{source.file, found.position, size};
    return found;
  }
  Result<SharedBytes> bytes = read_exactly(*source.file, found.position, size);
  if (!bytes) return scanner.locate(std::move(bytes.error()), source.path());
  found.fetched.batches = std::move(*bytes);
  return found;
}

Result<std::optional<records::TimestampedOffset>> TimeSearch::run(io::Disk& disk) {
  MILLRACE_TRY(source.open(disk));
  MILLRACE_TRY(source.load(disk, IndexKind::times, times));
  MILLRACE_TRY_VALUE(found, find_time(*this));
  if (found || !else_at_least) return found;
  MILLRACE_TRY_VALUE(largest, scan_from(from, *this, scan_for_largest));
  if (largest < *else_at_least) return std::nullopt;
  timestamp = largest;
  return find_time(*this);
}

}  // namespace millrace::storage
