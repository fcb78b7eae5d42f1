#include "storage/cut.h"

#include "io/files.h"
#include "storage/checkpoint.h"
#include "storage/file_names.h"
#include "storage/producer_rewind.h"
#include "storage/retention.h"
#include "storage/segment_sync.h"
#include "storage/survey.h"

namespace millrace::storage {
namespace {

std::string cut_path(const std::string& folder) { return checkpoint_path(folder) + ".cut"; }

Segment emptied(const Segment& whole) {
  Segment segment(whole.base, whole.index_interval);
  segment.generation = whole.generation;
  return segment;
}

// The segment as it was just before its last indexed batch below `end`, which the indexes alone can tell.
Result<Segment> rewind_to_index(io::Disk& disk, const SegmentSource& source, const Segment& whole,
                                Offset end) {
  const IndexFile& offsets = source.offsets;
  IndexFile times = whole.times;
  if (offsets.front().size > 0) return emptied(whole);
  if (const Result<> loaded = source.load(disk, IndexKind::times, times); !loaded) {
    if (loaded.error().code == Errc::corrupt_file) return emptied(whole);
    return fail(loaded.error());
  }
  const ByteView kept_offsets = offset_entries_below(offsets.held(), end - whole.base);
  if (kept_offsets.empty()) return emptied(whole);
  const uint8_t* indexed = kept_offsets.last(kOffsetEntrySize).data();
  const ByteView kept_times =
      time_entries_below(times.held(), int64_t{load_big_endian<uint32_t>(indexed)} + 1);

  Segment segment(whole, IndexStamp().extended(kept_offsets), IndexStamp().extended(kept_times));
  segment.size = segment.last_indexed_position = load_big_endian<uint32_t>(indexed + 4);
  segment.max_timestamp = segment.last_indexed_timestamp = -1;
  segment.max_timestamp_offset = Offset();
  // Known only to be no lower than the indexed batch's base, so adding that batch does not index it twice.
  segment.end = whole.base + load_big_endian<uint32_t>(indexed);
  for (const Hole& hole : whole.holes) {
    if (hole.end_position <= segment.size) segment.add_hole(hole);
  }
  if (!kept_times.empty()) {
    const uint8_t* largest = kept_times.last(kTimeEntrySize).data();
    segment.max_timestamp = segment.last_indexed_timestamp = load_big_endian<int64_t>(largest);
    segment.max_timestamp_offset = whole.base + load_big_endian<uint32_t>(largest + 8);
  }
  return segment;
}

// Damage below `end` stays, to be patched: those offsets may be committed.
Result<Segment> part_below(io::Disk& disk, const LogContents& contents, Offset end) {
  const Segment& whole = contents.segment_of(end);
  if (end == whole.base) return emptied(whole);
  SegmentSource source = SegmentSource::of(contents, whole);
  if (const Result<> opened = source.open(disk); !opened) {
    if (opened.error().code != Errc::not_found) return fail(opened.error());
    Segment missing(whole, IndexStamp(), IndexStamp());
    missing.end = end;
    return missing;
  }
  MILLRACE_TRY_VALUE(segment, rewind_to_index(disk, source, whole, end));
  std::array<uint8_t, 16 << 10> window;
  BatchScanner scanner(*source.file, window, source.extent_from({segment.size, Offset()}));
  bool damaged = false;
  while (!scanner.at_end() && segment.end < end) {
    const auto batch = scanner.header();
    if (!batch || !scanner.check_crc()) {
      const Hole hole = measure_damage(scanner, source, {scanner.position(), segment.end});
      segment.size = hole.end_position;
      segment.end = std::min(hole.to, end);
      damaged = true;
      continue;
    }
    if (batch->last_offset() >= end) break;
    segment.add(*batch, whole.last_append_ms);
    scanner.advance();
  }
  segment.first_append_ms = whole.first_append_ms;
  if (damaged) hide_timestamps(segment, newest_ms(whole));
  return std::move(segment);
}

// What follows a cut goes to a new file: the kernel may still be sending the old one's bytes.
Bytes end_with_new_segment(LogContents& contents, Offset end) {
  contents.segments.push_back(std::make_unique<Segment>(end, contents.config.index_interval_bytes));
  return encode_checkpoint(contents, contents.start);
}

Result<> remove_segments_outside(io::Disk& disk, const std::string& folder, Offset from, Offset to) {
  MILLRACE_TRY_VALUE(entries, disk.list(folder));
  for (const io::FolderEntry& entry : entries) {
    for (const std::string_view suffix : kSegmentSuffixes) {
      const auto base = parse_segment_name(entry.name, suffix);
      if (base && (*base < from || *base >= to))
        MILLRACE_TRY(disk.remove(segment_path(folder, *base, suffix)));
    }
  }
  return {};
}

// A file that is too short is damage, which recovery reports.
Result<> trim(io::Disk& disk, const std::string& folder, const Segment& segment) {
  MILLRACE_TRY_VALUE(file, disk.open(segment_path(folder, segment.base, kLogSuffix), io::OpenMode::write));
  MILLRACE_TRY_VALUE(size, file->size());
  if (size >= segment.size) MILLRACE_TRY(file->truncate(segment.size));
  return sync_segment(*file);
}

}  // namespace

Result<Bytes> plan_truncation(io::Disk& disk, const std::string& folder, Offset end) {
  LogContents contents;
  contents.folder = folder;
  MILLRACE_TRY(read_checkpoint(disk, checkpoint_path(folder), contents));
  if (end <= contents.start.offset) return plan_restart(std::move(contents.start));
  MILLRACE_TRY_VALUE(last, part_below(disk, contents, end));
  const Offset cut = last.end;
  if (cut <= contents.start.offset) return plan_restart(std::move(contents.start));

  MILLRACE_TRY_VALUE(producers, ProducerRewind(contents, contents.start, cut).run(disk));
  MILLRACE_TRY_VALUE(transactions, rewind_transactions(disk, contents, cut));
  contents.producers.restore(producers);
  contents.producers.transactions = std::move(transactions);
  contents.clean.offset = std::min(contents.clean.offset, cut);
  contents.epochs.forget_from(cut);
  std::erase_if(contents.segments, [&](const auto& segment) { return segment->base >= last.base; });
  if (!last.empty()) contents.segments.push_back(std::make_unique<Segment>(std::move(last)));
  return end_with_new_segment(contents, cut);
}

Bytes plan_restart(LogStart start) {
  LogContents contents;
  contents.producers.restore(start.producers);
  contents.start = std::move(start);
  return end_with_new_segment(contents, contents.start.offset);
}

Result<> commit_cut(io::Disk& disk, const std::string& folder, ByteView checkpoint) {
  return io::replace_file(disk, cut_path(folder), checkpoint);
}

bool cut_is_pending(io::Disk& disk, const std::string& folder) { return disk.exists(cut_path(folder)); }

Result<> finish_cut(io::Disk& disk, const std::string& folder) {
  LogContents contents;
  MILLRACE_TRY(read_checkpoint(disk, cut_path(folder), contents));
  const auto& segments = contents.segments;
  const Offset end = contents.end_offset();
  // The process that committed the cut may have died before that was durable.
  MILLRACE_TRY(disk.sync_folder(folder));
  MILLRACE_TRY(remove_segments_outside(disk, folder, segments.front()->base, end));
  if (segments.size() > 1) MILLRACE_TRY(trim(disk, folder, *segments[segments.size() - 2]));
  MILLRACE_TRY(disk.open(segment_path(folder, end, kLogSuffix), io::OpenMode::write));
  MILLRACE_TRY(disk.sync_folder(folder));
  MILLRACE_TRY(disk.rename(cut_path(folder), checkpoint_path(folder)));
  return disk.sync_folder(folder);
}

}  // namespace millrace::storage
