#include "storage/recovery.h"

#include <algorithm>

#include "base/log.h"
#include "io/files.h"
#include "storage/checkpoint.h"
#include "storage/cut.h"
#include "storage/file_names.h"
#include "storage/segment_sync.h"
#include "storage/survey.h"
#include "storage/swap.h"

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
    MILLRACE_TRY(settle_swaps(disk_, contents_.folder, contents_.segments, entries_));
    for (const auto& segment : contents_.segments) MILLRACE_TRY(check_saved(*segment));
    const Offset last_saved = contents_.active().base;
    MILLRACE_TRY(replay_tail(last_saved));
    if (must_run_again_) return {};
    if (contents_.last_gap.valid()) MILLRACE_TRY(save_gaps());
    if (!has_checkpoint_) MILLRACE_TRY(drop_first_indexes());
    MILLRACE_TRY(remove_strays(last_saved));
    // A start inside a segment leaves no stray to show that its checkpoint may not be durable yet.
    const bool start_in_doubt = contents_.start.offset > contents_.segments.front()->base;
    if (names_changed_ || start_in_doubt) return disk_.sync_folder(contents_.folder);
    return {};
  }

  // It has cut off a batch that `contents` already knows.
  bool must_run_again() const { return must_run_again_; }

 private:
  struct BatchPlace {
    Offset segment;
    uint64_t position = 0;
  };

  std::string log_path(Offset base) const { return segment_path(contents_.folder, base, kLogSuffix); }

  Result<> load_checkpoint() {
    const Result<> loaded = read_checkpoint(disk_, checkpoint_path(contents_.folder), contents_);
    has_checkpoint_ = loaded.has_value();
    if (loaded || loaded.error().code != Errc::not_found) return loaded;
    contents_.start.offset = bases_.empty() ? Offset(0) : bases_.front();
    const Segment empty(contents_.start.offset, contents_.config.index_interval_bytes);
    contents_.segments.push_back(std::make_unique<Segment>(empty, IndexStamp(), IndexStamp()));
    return {};
  }

  // A segment that the checkpoint lists was durable, so a file that is missing or short is damage.
  Result<> check_saved(Segment& segment) {
    const bool active = &segment == &contents_.active();
    const auto file =
        disk_.open(log_path(segment.base), segment.empty() ? io::OpenMode::write : io::OpenMode::read);
    if (!file && file.error().code == Errc::not_found) return note_damage(segment, "is missing");
    MILLRACE_TRY(file);
    MILLRACE_TRY_VALUE(size, (*file)->size());
    if (size < segment.size)
      return note_damage(segment, fmt::format("has only {} of {} bytes", size, segment.size));
    if (size > segment.size && !active)
      log::warn("{} has {} bytes too many, which are never read", log_path(segment.base),
                size - segment.size);
    tail_grew_ = size > segment.size;
    if (!has_checkpoint_) {
      if (tail_grew_) old_index_ = read_old_index(segment.base);
      return {};
    }
    MILLRACE_TRY(check_index(segment, **file, IndexKind::offsets, segment.offsets.front()));
    return check_index(segment, **file, IndexKind::times, segment.times.front());
  }

  Result<> note_damage(Segment& segment, std::string_view finding) {
    SegmentSource source = SegmentSource::of(contents_, segment);
    MILLRACE_TRY_VALUE(found, survey(disk_, source));
    segment.index_lost = source.index_lost;
    for (const Hole& hole : found.holes) {
      segment.add_hole(hole);
      log::warn("{} {}: offsets {} to {} cannot be read", source.path(), finding, hole.from, hole.to - 1);
    }
    tail_grew_ = false;
    tail_is_short_ = &segment == &contents_.active();
    return {};
  }

  // Without a checkpoint, only the index that lies there can vouch for the gaps that compaction left.
  Bytes read_old_index(Offset base) const {
    return io::read_file(disk_, index_path(contents_.folder, base, IndexKind::offsets)).value_or(Bytes());
  }

  Result<> replay_tail(Offset last_saved) {
    const bool rolled = !bases_.empty() && bases_.back() > last_saved;
    if (!tail_is_short_ && (tail_grew_ || rolled)) MILLRACE_TRY(replay_active());
    for (const Offset base : bases_) {
      if (base > last_saved && !must_run_again_) MILLRACE_TRY(continue_with(base));
    }
    if (must_run_again_) return cut_off(*epoch_raiser_);
    if (!tail_is_short_ || contents_.active().base != last_saved) return {};
    // Nothing is appended to a file that has lost its end.
    names_changed_ = true;
    MILLRACE_TRY(disk_.open(log_path(contents_.start_segment().base), io::OpenMode::replace));
    return {};
  }

  // The CRC leaves the epoch out, so of two batches that disagree either may be damaged. A replica that kept
  // a false, higher epoch would win an election against those that hold more.
  Result<> cut_off(const BatchPlace& batch) {
    log::warn("{}: cutting at position {} too, as the batch there has a leader epoch that the next does not",
              log_path(batch.segment), batch.position);
    MILLRACE_TRY_VALUE(file, disk_.open(log_path(batch.segment), io::OpenMode::write));
    MILLRACE_TRY(file->truncate(batch.position));
    return sync_segment(*file);
  }

  // Only the size is checked here. The contents are checked whenever they are loaded.
  Result<> check_index(const Segment& segment, io::File& log_file, IndexKind kind, IndexStamp stamp) {
    const auto file = disk_.open(index_path(contents_.folder, segment.base, kind), io::OpenMode::write);
    if (!file && file.error().code == Errc::no_space) return {};
    MILLRACE_TRY(file);
    MILLRACE_TRY_VALUE(size, (*file)->size());
    if (size > stamp.size) return (*file)->truncate(stamp.size);
    if (size == stamp.size) return {};
    // Damage that keeps it from being rebuilt is for a read or the scrub to find.
    const Result<Bytes> loaded = load_index(disk_, contents_.folder, segment, log_file, kind, stamp);
    if (!loaded && loaded.error().code != Errc::corrupt_file) return fail(loaded.error());
    return {};
  }

  // Takes in the sound batches past the active segment's known end, and cuts off the rest.
  Result<> replay_active() {
    Segment& segment = contents_.active();
    const std::string path = log_path(segment.base);
    MILLRACE_TRY_VALUE(file, disk_.open(path, io::OpenMode::write));
    MILLRACE_TRY_VALUE(size, file->size());
    const SharedBytes window = SharedBytes::allocate(kScanWindow);
    BatchScanner scanner(*file, window.span(),
                         {.base = segment.base,
                          .from = segment.size,
                          .to = std::min<uint64_t>(size, kMaxSegmentSpan),
                          .first_offset = segment.end,
                          .index = old_index_,
                          .index_in_doubt = true});
    if (const Result<> replayed = replay(scanner); !replayed) {
      if (replayed.error().code != Errc::corrupt_file) return replayed;
      log::warn("{}: cutting a torn tail of {} bytes at position {} (offset {}): {}", path,
                size - segment.size, segment.size, segment.end, replayed.error().message);
    }
    contents_.unsaved = true;
    names_changed_ = true;
    MILLRACE_TRY(file->truncate(segment.size));
    return sync_segment(*file);
  }

  Result<> replay(BatchScanner& scanner) {
    Bytes buffer;
    for (; !scanner.at_end(); scanner.advance()) {
      MILLRACE_TRY_VALUE(batch, scanner.header());
      MILLRACE_TRY(scanner.check_crc());
      if (!contents_.continues_with(batch) && !scanner.vouched())
        return fail(Errc::corrupt_file, "the batch's offset is out of order");
      if (batch.leader_epoch() < contents_.last_batch_epoch()) {
        must_run_again_ = epoch_raiser_.has_value();
        return fail(Errc::corrupt_file, "the batch's leader epoch is out of order");
      }
      epoch_raiser_.reset();
      if (batch.leader_epoch() > contents_.epochs.latest())
        epoch_raiser_ = {contents_.active().base, scanner.position()};
      if (batch.is_control()) {
        MILLRACE_TRY_VALUE(whole, scanner.whole(buffer));
        batch = whole;
      }
      if (batch.base_offset() > contents_.end_offset()) contents_.last_gap = batch.base_offset();
      contents_.epochs.follow(batch.leader_epoch(), contents_.end_offset(), batch.base_offset());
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
    if (!has_checkpoint_) old_index_ = read_old_index(base);
    contents_.start_segment();
    return replay_active();
  }

  Result<> drop_first_indexes() {
    for (const IndexKind kind : {IndexKind::offsets, IndexKind::times}) {
      const auto file = disk_.open(index_path(contents_.folder, contents_.segments.front()->base, kind),
                                   io::OpenMode::replace);
      if (!file && file.error().code != Errc::no_space) return fail(file.error());
    }
    return {};
  }

  // The indexes that vouched for them are about to go, and a second recovery would cut the log at the first.
  Result<> save_gaps() {
    contents_.high_watermark =
        std::max(contents_.high_watermark, std::exchange(contents_.last_gap, Offset()));
    contents_.saved_high_watermark = contents_.high_watermark;
    return io::replace_file(disk_, checkpoint_path(contents_.folder),
                            encode_checkpoint(contents_, contents_.start));
  }

  // Segments that retention or a swap had yet to delete, and indexes that no checkpoint vouches for.
  Result<> remove_strays(Offset last_saved) {
    std::vector<std::string> strays;
    for (const io::FolderEntry& entry : entries_) {
      for (const std::string_view suffix : kSegmentSuffixes) {
        const auto base = parse_segment_name(entry.name, suffix);
        if (base && (*base > last_saved ? suffix != kLogSuffix : contents_.find(*base) == nullptr)) {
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
  Bytes old_index_;
  std::optional<BatchPlace> epoch_raiser_;  // The last batch, if nothing else bears its epoch out.
  bool must_run_again_ = false;
  bool has_checkpoint_ = false;
  bool tail_grew_ = false;
  bool tail_is_short_ = false;
  bool names_changed_ = false;
};

}  // namespace

Result<StoredLog> recover(io::Disk& disk, const LogSpec& spec, std::span<const io::FolderEntry> entries,
                          int64_t now_ms) {
  auto contents = std::make_shared<LogContents>();
  contents->folder = spec.folder;
  contents->config = spec.config;
  Recovery recovery(disk, *contents, entries, now_ms);
  MILLRACE_TRY(recovery.run());
  if (!recovery.must_run_again()) return contents;
  MILLRACE_TRY_VALUE(left, disk.list(spec.folder));
  return recover(disk, spec, left, now_ms);
}

Result<StoredLog> recover_after_cut(io::Disk& disk, const LogSpec& spec, int64_t now_ms) {
  MILLRACE_TRY(finish_cut(disk, spec.folder));
  MILLRACE_TRY_VALUE(entries, disk.list(spec.folder));
  return recover(disk, spec, entries, now_ms);
}

}  // namespace millrace::storage
