#include "storage/cold_read.h"

#include "storage/batch_scanner.h"
#include "storage/file_names.h"
#include "storage/index_loader.h"

namespace millrace::storage {
namespace {

std::string path_of(const SegmentSource& source) {
  return segment_path(source.folder, source.segment.base, kLogSuffix);
}

Result<> open(io::Disk& disk, SegmentSource& source) {
  if (source.file) return {};
  MILLRACE_TRY_VALUE(file, disk.open(path_of(source), io::OpenMode::read));
  source.file = std::move(file);
  return {};
}

Result<Bytes> load_front(io::Disk& disk, const SegmentSource& source, IndexKind kind, IndexStamp front) {
  return load_index(disk, source.folder, source.segment, *source.file, kind, front);
}

Result<SharedBytes> read_exactly(io::File& file, uint64_t position, size_t size) {
  SharedBytes bytes = SharedBytes::allocate(size);
  MILLRACE_TRY_VALUE(count, file.read_at(position, bytes.span()));
  if (count != size) return fail(Errc::corrupt_file, "the batch is cut short");
  return bytes;
}

// Moves the scanner past the batches to return. `found.first_offset` is set once it has one.
Result<> collect(BatchScanner& scanner, const ReadRequest& request, ColdRead::Found& found) {
  for (; !scanner.at_end(); scanner.advance()) {
    MILLRACE_TRY_VALUE(batch, scanner.header());
    if (batch.last_offset() < request.from) continue;
    const bool first = !found.first_offset.valid();
    if (first) found.position = scanner.position();
    const bool fits = scanner.position() + batch.size() - found.position <= request.max_bytes;
    if (batch.last_offset() >= request.limit || !(fits || (first && request.at_least_one))) return {};
    MILLRACE_TRY(scanner.check_crc());
    if (first) found.first_offset = batch.base_offset();
    found.fetched.next_offset = batch.next_offset();
  }
  if (!found.first_offset.valid()) return fail(Errc::corrupt_file, "offset {} is missing", request.from);
  return {};
}

Result<std::optional<records::TimestampedOffset>> scan_for_time(BatchScanner& scanner,
                                                                const TimeSearch& search) {
  for (; !scanner.at_end(); scanner.advance()) {
    MILLRACE_TRY_VALUE(header, scanner.header());
    if (header.max_timestamp() < search.timestamp || header.last_offset() < search.from) continue;
    MILLRACE_TRY(scanner.check_crc());
    MILLRACE_TRY_VALUE(bytes, read_exactly(*search.source.file, scanner.position(), header.size()));
    const auto found =
        records::find_first_at_or_after(records::BatchView(bytes.view()), search.timestamp, search.from);
    if (!found) return fail(Errc::corrupt_file, "{}", found.error().message);
    if (*found) return *found;
  }
  return std::nullopt;
}

}  // namespace

Result<ColdRead::Found> ColdRead::run(io::Disk& disk) {
  MILLRACE_TRY(open(disk, source));
  const SegmentSummary& segment = source.segment;
  Found found{.file = source.file, .fetched = {SharedBytes(), request.from}};
  if (!floor) {
    MILLRACE_TRY_VALUE(front, load_front(disk, source, IndexKind::offsets, index_front));
    floor = floor_position(front, request.from - segment.base).value_or(0);
    found.index_front = std::move(front);
  }

  const SharedBytes window = SharedBytes::allocate(kScanWindow);
  BatchScanner scanner(*source.file, window.span(),
                       {.base = segment.base, .from = *floor, .to = segment.size});
  if (Result<> collected = collect(scanner, request, found); !collected) {
    // The sound batches before the damage are served; the next read reports it.
    if (!found.first_offset.valid()) return scanner.locate(std::move(collected.error()), path_of(source));
    found.stopped_at_damage = true;
  }
  if (!found.first_offset.valid()) return found;

  const uint64_t size = scanner.position() - found.position;
  if (size > kMemoryReadBytes) {
    found.fetched.batches = io::FileRange{source.file, found.position, size};
    return found;
  }
  Result<SharedBytes> bytes = read_exactly(*source.file, found.position, size);
  if (!bytes) return scanner.locate(std::move(bytes.error()), path_of(source));
  found.fetched.batches = std::move(*bytes);
  return found;
}

Result<std::optional<records::TimestampedOffset>> TimeSearch::run(io::Disk& disk) {
  MILLRACE_TRY(open(disk, source));
  MILLRACE_TRY_VALUE(time_front, load_front(disk, source, IndexKind::times, times.front()));
  times.restore(std::move(time_front));
  uint32_t floor = 0;
  if (const auto before = last_offset_before(times.held(), timestamp)) {
    MILLRACE_TRY_VALUE(offset_front, load_front(disk, source, IndexKind::offsets, offsets.front()));
    offsets.restore(std::move(offset_front));
    floor = floor_position(offsets.held(), *before).value_or(0);
  }

  const SharedBytes window = SharedBytes::allocate(kScanWindow);
  BatchScanner scanner(*source.file, window.span(),
                       {.base = source.segment.base, .from = floor, .to = source.segment.size});
  auto found = scan_for_time(scanner, *this);
  if (!found) return scanner.locate(std::move(found.error()), path_of(source));
  return found;
}

}  // namespace millrace::storage
