#include "storage/index_loader.h"

#include <algorithm>

#include "base/log.h"
#include "storage/batch_scanner.h"
#include "storage/file_names.h"
#include "storage/swap.h"

namespace millrace::storage {
namespace {

std::optional<Bytes> read_matching(const Result<std::shared_ptr<io::File>>& file, IndexStamp stamp) {
  // A size that the file does not bear out must not decide how much memory is taken.
  if (!file || (*file)->size().value_or(0) < stamp.size) return {};
  Bytes bytes(stamp.size);
  if ((*file)->read_at(0, bytes).value_or(0) != bytes.size()) return {};
  if (IndexStamp().extended(bytes) != stamp) return {};
  return bytes;
}

Result<Bytes> rebuild(const std::string& log_path, const SegmentSummary& segment, io::File& log_file,
                      IndexKind kind, IndexStamp stamp) {
  Segment rebuilt(segment.base, segment.index_interval);
  rebuilt.generation = segment.generation;
  const SharedBytes window = SharedBytes::allocate(kScanWindow);
  // The stamp vouches for the gaps afterwards.
  BatchScanner scanner(log_file, window.span(),
                       {.base = segment.base, .to = segment.size, .takes_any_gap = true});
  for (; !scanner.at_end(); scanner.advance()) {
    const auto batch = scanner.header();
    if (!batch) return scanner.locate(batch.error(), log_path);
    if (auto checked = scanner.check_crc(); !checked) return scanner.locate(checked.error(), log_path);
    rebuilt.add(*batch, 0);
  }
  rebuilt.finish_indexes();
  const auto front_of = [&](ByteView all) { return all.first(std::min<size_t>(all.size(), stamp.size)); };
  ByteView entries = (kind == IndexKind::offsets ? rebuilt.offsets : rebuilt.times).held();
  // A stored index may lack the entry for a first batch that begins below the base.
  if (kind == IndexKind::offsets && indexed_offset_at(entries, 0) &&
      IndexStamp().extended(front_of(entries)) != stamp)
    entries = entries.subspan(kOffsetEntrySize);
  if (IndexStamp().extended(front_of(entries)) != stamp) {
    return fail(Errc::corrupt_file, "{} does not hold the batches that were written to it", log_path);
  }
  return to_bytes(front_of(entries));
}

Result<> write_front(io::Disk& disk, const std::string& path, ByteView bytes) {
  MILLRACE_TRY_VALUE(file, disk.open(path, io::OpenMode::write));
  return file->write_at(0, bytes);
}

}  // namespace

std::string index_path(const std::string& folder, Offset base, IndexKind kind) {
  return segment_path(folder, base, kind == IndexKind::offsets ? kOffsetIndexSuffix : kTimeIndexSuffix);
}

Result<Bytes> load_index(io::Disk& disk, const std::string& folder, const SegmentSummary& segment,
                         io::File& log_file, IndexKind kind, IndexStamp stamp) {
  if (stamp.size == 0) return Bytes();
  const std::string path = index_path(folder, segment.base, kind);
  const auto file = open_segment_file(disk, folder, segment,
                                      kind == IndexKind::offsets ? kOffsetIndexSuffix : kTimeIndexSuffix);
  if (!file && !means_damage(file.error())) return fail(file.error());
  if (auto bytes = read_matching(file, stamp)) return std::move(*bytes);

  log::warn("{} is missing or damaged; rebuilding it from the log", path);
  MILLRACE_TRY_VALUE(bytes,
                     rebuild(segment_path(folder, segment.base, kLogSuffix), segment, log_file, kind, stamp));
  // The reader is served even on a full disk; the next load tries again.
  if (const auto written = write_front(disk, path, bytes); !written) log::warn("{}", written.error().message);
  return std::move(bytes);
}

}  // namespace millrace::storage
