#include "storage/recovery.h"

#include <algorithm>

#include "base/log.h"
#include "storage/batch_scanner.h"
#include "storage/checkpoint.h"
#include "storage/cut.h"
#include "storage/file_names.h"
#include "storage/index_loader.h"

namespace millrace::storage {
namespace {

class Recovery {
 public:
  Recovery(io::Disk& disk, LogContents& contents, std::span<const io::FolderEntry> entries, int64_t now_ms)
      : disk_(disk), contents_(contents), entries_(entries), now_ms_(now_ms) {
    for (const io::FolderEntry& entry : entries) {
      if (const auto base = parse_segment_name(entry.name, kLogSuffix)) bases_.push_back(*base);
    }
  }

  Result<> run() {
    MILLRACE_TRY(load_checkpoint());
    for (const auto& segment : contents_.segments) MILLRACE_TRY(check_saved(*segment));
    const Offset last_saved = contents_.active().base;
    const bool rolled = !bases_.empty() && bases_.back() > last_saved;
    if (tail_grew_ || rolled) MILLRACE_TRY(replay_active());
    for (const Offset base : bases_) {
      if (base > last_saved) MILLRACE_TRY(continue_with(base));
    }
    MILLRACE_TRY(remove_strays(last_saved));
    // A start inside a segment leaves no stray to show that its checkpoint may not be durable yet.
    const bool start_in_doubt = contents_.start.offset > contents_.segments.front()->base;
    if (names_changed_ || start_in_doubt) return disk_.sync_folder(contents_.folder);
    return {};
  }

 private:
  std::string log_path(Offset base) const { return segment_path(contents_.folder, base, kLogSuffix); }

  Result<> load_checkpoint() {
    const Result<> loaded = read_checkpoint(disk_, checkpoint_path(contents_.folder), contents_);
    if (loaded || loaded.error().code != Errc::not_found) return loaded;
    contents_.start.offset = bases_.empty() ? Offset(0) : bases_.front();
    const Segment empty(contents_.start.offset, contents_.config.index_interval_bytes);
    contents_.segments.push_back(std::make_unique<Segment>(empty, IndexStamp(), IndexStamp()));
    return {};
  }

  // A segment that the checkpoint lists was durable, so a file of another size is damage.
  Result<> check_saved(const Segment& segment) {
    const std::string path = log_path(segment.base);
    const auto file = disk_.open(path, io::OpenMode::read);
    if (!file && file.error().code == Errc::not_found) {
      return fail(Errc::corrupt_file, "{} is missing, and held offsets {} to {}; restore it from a copy",
                  path, segment.base, segment.end - 1);
    }
    MILLRACE_TRY(file);
    MILLRACE_TRY_VALUE(size, (*file)->size());
    const bool may_grow = &segment == &contents_.active();
    if (size < segment.size || (size > segment.size && !may_grow)) {
      return fail(Errc::corrupt_file,
                  "{} is damaged at position {}: it has {} bytes, but {} were synced; restore it from a copy",
                  path, std::min<uint64_t>(size, segment.size), size, segment.size);
    }
    tail_grew_ = size > segment.size;
    MILLRACE_TRY(check_index(segment, **file, IndexKind::offsets, segment.offsets.front()));
    return check_index(segment, **file, IndexKind::times, segment.times.front());
  }

  // Only the size is checked here. The contents are checked whenever they are loaded.
  Result<> check_index(const Segment& segment, io::File& log_file, IndexKind kind, IndexStamp stamp) {
    const auto file = disk_.open(index_path(contents_.folder, segment.base, kind), io::OpenMode::write);
    if (!file && file.error().code == Errc::no_space) return {};
    MILLRACE_TRY(file);
    MILLRACE_TRY_VALUE(size, (*file)->size());
    if (size > stamp.size) return (*file)->truncate(stamp.size);
    if (size < stamp.size) MILLRACE_TRY(load_index(disk_, contents_.folder, segment, log_file, kind, stamp));
    return {};
  }

  // Takes in the sound batches past the active segment's known end, and cuts off the rest.
  Result<> replay_active() {
    Segment& segment = contents_.active();
    const std::string path = log_path(segment.base);
    MILLRACE_TRY_VALUE(file, disk_.open(path, io::OpenMode::write));
    MILLRACE_TRY_VALUE(size, file->size());
    const SharedBytes window = SharedBytes::allocate(kScanWindow);
    BatchScanner scanner(
        *file, window.span(),
        {segment.base, segment.size, std::min<uint64_t>(size, kMaxSegmentSpan), segment.end});
    if (const Result<> replayed = replay(scanner); !replayed) {
      if (replayed.error().code != Errc::corrupt_file) return replayed;
      log::warn("{}: cutting a torn tail of {} bytes at position {} (offset {}): {}", path,
                size - segment.size, segment.size, segment.end, replayed.error().message);
    }
    contents_.unsaved = true;
    names_changed_ = true;
    MILLRACE_TRY(file->truncate(segment.size));
    return file->sync();
  }

  Result<> replay(BatchScanner& scanner) {
    for (; !scanner.at_end(); scanner.advance()) {
      MILLRACE_TRY_VALUE(batch, scanner.header());
      MILLRACE_TRY(scanner.check_crc());
      if (!contents_.continues_with(batch))
        return fail(Errc::corrupt_file, "the batch's offset is out of order");
      contents_.epochs.follow(batch.leader_epoch(), contents_.end_offset());
      contents_.active().add(batch, now_ms_);
      contents_.producers.stage(batch);
      contents_.producers.commit(now_ms_);
    }
    return {};
  }

  // A sync covers the whole log, so a segment that follows a gap holds nothing that was ever synced.
  Result<> continue_with(Offset base) {
    if (base != contents_.end_offset()) {
      log::warn("{}: removing it, as the log before it ends at offset {}", log_path(base),
                contents_.end_offset());
      names_changed_ = true;
      return disk_.remove(log_path(base));
    }
    contents_.start_segment();
    return replay_active();
  }

  // Segments that retention had yet to delete, and indexes that no checkpoint vouches for.
  Result<> remove_strays(Offset last_saved) {
    std::vector<std::string> strays;
    for (const io::FolderEntry& entry : entries_) {
      for (const std::string_view suffix : {kLogSuffix, kOffsetIndexSuffix, kTimeIndexSuffix}) {
        const auto base = parse_segment_name(entry.name, suffix);
        if (base &&
            (*base < contents_.segments.front()->base || (*base > last_saved && suffix != kLogSuffix))) {
          strays.push_back(segment_path(contents_.folder, *base, suffix));
        }
      }
    }
    // The checkpoint that gave them up may not be durable yet.
    if (!strays.empty()) MILLRACE_TRY(disk_.sync_folder(contents_.folder));
    for (const std::string& path : strays) MILLRACE_TRY(disk_.remove(path));
    return {};
  }

  io::Disk& disk_;
  LogContents& contents_;
  std::span<const io::FolderEntry> entries_;
  int64_t now_ms_;
  std::vector<Offset> bases_;  // Of the `.log` files, rising.
  bool tail_grew_ = false;
  bool names_changed_ = false;
};

}  // namespace

Result<StoredLog> recover(io::Disk& disk, const LogSpec& spec, std::span<const io::FolderEntry> entries,
                          int64_t now_ms) {
  auto contents = std::make_shared<LogContents>();
  contents->folder = spec.folder;
  contents->config = spec.config;
  MILLRACE_TRY(Recovery(disk, *contents, entries, now_ms).run());
  return contents;
}

Result<StoredLog> recover_after_cut(io::Disk& disk, const LogSpec& spec, int64_t now_ms) {
  MILLRACE_TRY(finish_cut(disk, spec.folder));
  MILLRACE_TRY_VALUE(entries, disk.list(spec.folder));
  return recover(disk, spec, entries, now_ms);
}

}  // namespace millrace::storage
