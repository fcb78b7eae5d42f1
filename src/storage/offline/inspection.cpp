#include "storage/offline/inspection.h"

#include <algorithm>

#include "io/files.h"
#include "records/control.h"
#include "storage/checkpoint.h"
#include "storage/cut.h"
#include "storage/file_names.h"
#include "storage/offline/read_only_disk.h"
#include "storage/offline/salvager.h"
#include "storage/survey.h"
#include "storage/swap.h"

namespace millrace::storage::offline {
namespace {

class Inspector {
 public:
  Inspector(io::Disk& disk, const std::string& folder) : disk_(disk) { found_.folder = folder; }

  Result<Inspection> run() {
    MILLRACE_TRY_VALUE(bases, list_segments(disk_, found_.folder));
    MILLRACE_TRY(load_checkpoint());
    if (found_.saved) {
      for (const auto& segment : found_.saved->segments) MILLRACE_TRY(check_saved(*segment));
      // Whatever lies past a pending cut has been cut.
      if (cutting_) return std::move(found_);
      next_ = found_.saved->end_offset();
      epoch_ = found_.saved->last_batch_epoch();
      std::erase_if(bases, [&](Offset base) { return base <= found_.saved->active().base; });
      MILLRACE_TRY(salvage_last(bases));
    } else {
      MILLRACE_TRY(list_undecided_swaps());
      if (bases.empty() && found_.checkpoint_problem)
        found_.segments.push_back({.base = Offset(0), .missing = true});
      if (!bases.empty()) next_ = bases.front();
    }
    for (std::span<const Offset> rest = bases; !rest.empty(); rest = rest.subspan(1))
      MILLRACE_TRY(check_unsaved(rest.front(), rest.subspan(1)));
    return std::move(found_);
  }

 private:
  std::string log_path(Offset base) const { return segment_path(found_.folder, base, kLogSuffix); }

  Result<> load_checkpoint() {
    cutting_ = cut_is_pending(disk_, found_.folder);
    auto contents = std::make_unique<LogContents>();
    contents->folder = found_.folder;
    const std::string path = checkpoint_path(found_.folder) + (cutting_ ? ".cut" : "");
    found_.checkpoint_path = path;
    const Result<> read = read_checkpoint(disk_, path, *contents);
    if (read) {
      found_.saved = std::move(contents);
    } else if (read.error().code == Errc::corrupt_file) {
      found_.checkpoint_problem = fmt::format("{}: damaged", path);
    } else if (read.error().code != Errc::not_found) {
      return read;
    }
    return {};
  }

  // Only the checkpoint could tell whether these count.
  Result<> list_undecided_swaps() {
    if (!found_.checkpoint_problem) return {};
    MILLRACE_TRY_VALUE(entries, disk_.list(found_.folder));
    for (const io::FolderEntry& entry : entries) {
      if (entry.name.ends_with(".swap") && entry.name.contains(kLogSuffix))
        found_.surplus.push_back(found_.folder + "/" + entry.name);
    }
    return {};
  }

  Result<> add_segment(Offset base, const Segment* saved) {
    MILLRACE_TRY_VALUE(file, SegmentFile::open(disk_, log_path(base)));
    found_.segments.push_back(
        {.base = base, .saved = saved, .missing = !disk_.exists(log_path(base)), .file_size = file.size()});
    return {};
  }

  Result<> check_saved(const Segment& segment) {
    for (const std::string_view suffix : kSegmentSuffixes) {
      const std::string swap = swap_path(found_.folder, segment, suffix);
      if (disk_.exists(swap)) disk_.pretend_renamed(swap, segment_path(found_.folder, segment.base, suffix));
    }
    MILLRACE_TRY(add_segment(segment.base, &segment));
    SegmentFindings& found = found_.segments.back();
    if (cutting_) {
      found.file_size = std::min<uint64_t>(found.file_size, segment.size);
      found.missing = found.missing && !segment.empty();
    }
    found.good_size = std::min<uint64_t>(found.file_size, segment.size);
    if (segment.empty()) return {};
    if (found.missing) {
      found.flaws.push_back({{segment.base, segment.end}});
      return {};
    }
    if (!index_matches(segment, IndexKind::offsets)) found.bad_indexes.push_back(IndexKind::offsets);
    if (!index_matches(segment, IndexKind::times)) found.bad_indexes.push_back(IndexKind::times);

    SegmentSource source = SegmentSource::of(*found_.saved, segment);
    MILLRACE_TRY_VALUE(surveyed, survey(disk_, source));
    std::vector<Hole> holes = surveyed.holes;
    for (const Hole& known : segment.holes) {
      const auto covers = [&](const Hole& hole) {
        return hole.position < known.end_position && known.position < hole.end_position;
      };
      if (std::ranges::none_of(surveyed.holes, covers)) holes.push_back(known);
    }
    std::ranges::sort(holes, {}, &Hole::position);
    for (const Hole& hole : holes) {
      found.flaws.push_back({hole, std::min<uint64_t>(hole.position, found.good_size),
                             std::min<uint64_t>(hole.end_position, found.good_size)});
    }
    return {};
  }

  bool index_matches(const Segment& segment, IndexKind kind) {
    const IndexStamp stamp = (kind == IndexKind::offsets ? segment.offsets : segment.times).stamp();
    const Bytes bytes = io::read_file(disk_, index_path(found_.folder, segment.base, kind)).value_or(Bytes());
    return bytes.size() >= stamp.size && IndexStamp().extended(ByteView(bytes).first(stamp.size)) == stamp;
  }

  Result<> check_unsaved(Offset base, std::span<const Offset> later_bases) {
    if (base < next_) {
      found_.surplus.push_back(log_path(base));
      return {};
    }
    if (base > next_) MILLRACE_TRY(note_gap_before(base));
    MILLRACE_TRY(add_segment(base, nullptr));
    return salvage_last(later_bases);
  }

  // Either the segment before has lost its end, or a whole one has gone.
  Result<> note_gap_before(Offset base) {
    const SegmentFindings& before = found_.segments.back();
    if (before.good_size == before.file_size && before.base < next_)
      found_.segments.push_back({.base = next_, .missing = true});
    SegmentFindings& found = found_.segments.back();
    if (base - found.base > kMaxSegmentSpan) {
      return fail(Errc::corrupt_file,
                  "{} cannot follow offset {}, where the segments before it end: move it, or them, away",
                  log_path(base), next_);
    }
    note_flaw(found, found.file_size, base);
    return {};
  }

  // For all between the last good batch and this position and offset.
  void note_flaw(SegmentFindings& found, uint64_t end_position, Offset to) {
    awaiting_epoch_.emplace_back(found_.segments.size() - 1, found.flaws.size());
    found.flaws.push_back({{next_, to}, found.good_size, end_position, epoch_});
    found.good_size = end_position;
    next_ = to;
  }

  // The bytes of the newest segment so far that the checkpoint does not cover.
  Result<> salvage_last(std::span<const Offset> later_bases) {
    SegmentFindings& found = found_.segments.back();
    MILLRACE_TRY_VALUE(salvager, Salvager::open(disk_, found_.folder,
                                                {found.base, found.good_size, next_, epoch_, later_bases}));
    while (const std::optional<Piece> piece = salvager.next()) {
      if (piece->batch) note_batch(found, *piece->batch, piece->position);
    }
    return {};
  }

  void note_batch(SegmentFindings& found, records::BatchView batch, uint64_t position) {
    if (position > found.good_size) note_flaw(found, position, batch.base_offset());
    // A log has no gap before its first checkpoint, unless it is a new copy of a compacted one.
    if (batch.base_offset() > next_ && !found_.saved && !found_.checkpoint_problem)
      found_.checkpoint_problem = fmt::format("{}: missing", checkpoint_path(found_.folder));
    if (batch.is_transactional()) found_.has_unsaved_transactions = true;
    epoch_ = batch.leader_epoch();
    for (const auto& [segment, flaw] : std::exchange(awaiting_epoch_, {}))
      found_.segments[segment].flaws[flaw].epoch_after = epoch_;
    next_ = batch.next_offset();
    found.good_size = position + batch.size();
    if (records::is_lost(batch))
      found.flaws.push_back({{batch.base_offset(), next_, true}, position, found.good_size, epoch_, epoch_});
  }

  ReadOnlyDisk disk_;
  Inspection found_;
  bool cutting_ = false;
  Offset next_;
  LeaderEpoch epoch_;
  std::vector<std::pair<size_t, size_t>> awaiting_epoch_;  // A segment and one of its flaws.
};

}  // namespace

bool Inspection::is_sound() const {
  return !checkpoint_problem && surplus.empty() && std::ranges::all_of(segments, &SegmentFindings::is_sound);
}

Result<std::vector<Offset>> list_segments(io::Disk& disk, const std::string& folder) {
  MILLRACE_TRY_VALUE(entries, disk.list(folder));
  std::vector<Offset> bases;
  for (const io::FolderEntry& entry : entries) {
    if (const auto base = parse_segment_name(entry.name, kLogSuffix)) bases.push_back(*base);
  }
  return bases;
}

Result<Inspection> inspect(io::Disk& disk, const std::string& folder) {
  return Inspector(disk, folder).run();
}

}  // namespace millrace::storage::offline
