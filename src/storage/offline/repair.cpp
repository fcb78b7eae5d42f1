#include "storage/offline/repair.h"

#include <algorithm>
#include <functional>

#include "io/files.h"
#include "records/control.h"
#include "storage/checkpoint.h"
#include "storage/cut.h"
#include "storage/file_names.h"
#include "storage/offline/known_markers.h"
#include "storage/offline/segment_file.h"
#include "storage/offline/shelf.h"
#include "storage/retention.h"
#include "storage/segment_writer.h"
#include "storage/swap.h"

namespace millrace::storage::offline {
namespace {

using records::BatchView;

class Repair {
 public:
  Repair(io::Disk& disk, const RepairPlan& plan, int64_t now_ms)
      : disk_(disk), plan_(plan), found_(plan.found()), shelf_(disk, found_.folder), now_ms_(now_ms) {}

  Result<std::vector<std::string>> run() {
    if (found_.segments.empty()) return shelf_.paths();
    MILLRACE_TRY(load_state());
    if (found_.checkpoint_problem) MILLRACE_TRY(shelf_.copy(found_.checkpoint_path));
    for (const std::string& path : found_.surplus) MILLRACE_TRY(shelf_.move(path));
    MILLRACE_TRY(settle(log_.segments));

    saved_ = std::exchange(log_.segments, {});
    for (const SegmentFindings& segment : found_.segments) MILLRACE_TRY(take_over(segment));
    // A file that was written anew has finished indexes, so appends go to another.
    if (plan_.needs_new_file(found_.segments.back())) MILLRACE_TRY(take_over({.base = log_.end_offset()}));
    MILLRACE_TRY(commit());
    return shelf_.paths();
  }

 private:
  using Take = std::function<Result<>(BatchView)>;

  std::string log_path(Offset base) const { return segment_path(found_.folder, base, kLogSuffix); }

  Result<> load_state() {
    log_.folder = found_.folder;
    log_.start.offset = saved_end_ = found_.segments.front().base;
    if (!found_.saved) return {};
    if (cut_is_pending(disk_, found_.folder)) MILLRACE_TRY(finish_cut(disk_, found_.folder));
    MILLRACE_TRY(read_checkpoint(disk_, checkpoint_path(found_.folder), log_));
    saved_end_ = log_.end_offset();
    return {};
  }

  Result<> settle(LogContents::Segments segments) {
    MILLRACE_TRY_VALUE(entries, disk_.list(found_.folder));
    return settle_swaps(disk_, found_.folder, segments, entries);
  }

  Result<> take_over(const SegmentFindings& found) {
    const std::string path = log_path(found.base);
    for (const Flaw& flaw : found.flaws) {
      if (!flaw.given_up) MILLRACE_TRY(shelf_.copy(path, flaw.position, flaw.end_position));
    }
    MILLRACE_TRY(shelf_.copy(path, found.good_size));
    if (plan_.needs_new_file(found)) return rewrite(found);

    const size_t index = log_.segments.size();
    const bool is_last = index + 1 >= found_.segments.size();
    const bool as_saved = found.saved != nullptr && found.good_size == found.saved->size &&
                          found.bad_indexes.empty() && (is_last || index + 1 < saved_.size());
    if (!as_saved || found.missing || found.good_size < found.file_size) {
      MILLRACE_TRY_VALUE(file, disk_.open(path, io::OpenMode::write));
      MILLRACE_TRY(file->truncate(found.good_size));
      MILLRACE_TRY(file->sync());
    }
    if (!as_saved) return reindex(found, is_last);
    log_.segments.push_back(std::move(saved_[index]));
    return {};
  }

  SegmentSummary summary_of(const SegmentFindings& found) const {
    if (found.saved != nullptr && !found.saved->empty()) return *found.saved;
    // Without a checkpoint it may be a compacted one, whose index has to vouch for its first batch too.
    const uint32_t generation = found.saved != nullptr ? found.saved->generation : found_.saved ? 0 : 1;
    return {.base = found.base,
            .index_interval =
                found.saved != nullptr ? found.saved->index_interval : log_.config.index_interval_bytes,
            .first_append_ms = now_ms_,
            .last_append_ms = now_ms_,
            .generation = generation};
  }

  Result<> rewrite(const SegmentFindings& found) {
    SegmentWriter writer(disk_, found_.folder, summary_of(found));
    Result<> written = walk(found, [&](BatchView batch) { return writer.add(batch); });
    if (plan_.replicas() == Replicas::several && !found.flaws.empty())
      writer.hide_timestamps(newest_ms(summary_of(found)));
    if (written) written = writer.finish();
    if (written) written = disk_.sync_folder(found_.folder);
    if (!written) writer.abandon();
    MILLRACE_TRY(written);
    log_.segments.push_back(std::make_unique<Segment>(writer.segment()));
    return {};
  }

  Result<> reindex(const SegmentFindings& found, bool is_last) {
    const SegmentSummary old = summary_of(found);
    auto segment = std::make_unique<Segment>(found.base, old.index_interval);
    segment->generation = old.generation;
    MILLRACE_TRY(walk(found, [&](BatchView batch) {
      segment->add(batch, old.last_append_ms);
      segment->first_append_ms = old.first_append_ms;
      return Result<>();
    }));
    if (!is_last) segment->finish_indexes();
    for (const IndexKind kind : {IndexKind::offsets, IndexKind::times}) {
      const IndexFile& index = kind == IndexKind::offsets ? segment->offsets : segment->times;
      MILLRACE_TRY(io::replace_file(disk_, index_path(found_.folder, found.base, kind), index.held()));
    }
    log_.segments.push_back(std::move(segment));
    return {};
  }

  // Gives `take` the batches that the segment is to hold.
  Result<> walk(const SegmentFindings& found, const Take& take) {
    MILLRACE_TRY_VALUE(file, SegmentFile::open(disk_, log_path(found.base)));
    const Take account_and_take = [&](BatchView batch) {
      account_for(batch);
      return take(batch);
    };
    uint64_t position = 0;
    const auto copy_until = [&](uint64_t end) -> Result<> {
      while (position < end) {
        const auto batch = file.batch_at(position);
        if (!batch) {
          return fail(Errc::io_failure, "{} no longer reads at position {} as it just did: check the disk",
                      log_path(found.base), position);
        }
        position += batch->size();
        MILLRACE_TRY(account_and_take(*batch));
      }
      return {};
    };
    for (const Flaw& flaw : found.flaws) {
      if (flaw.given_up && plan_.replicas() == Replicas::several) continue;
      MILLRACE_TRY(copy_until(flaw.position));
      MILLRACE_TRY(stand_in_for(flaw, summary_of(found).max_timestamp, account_and_take));
      position = flaw.end_position;
    }
    return copy_until(found.good_size);
  }

  // Without its abort marker, a consumer would take the producer's later transactions as aborted too.
  Result<> stand_in_for(Flaw flaw, int64_t timestamp, const Take& take) const {
    const Offset end = flaw.to;
    if (found_.saved && plan_.replicas() == Replicas::only_this) {
      const Offset from = std::max(flaw.from, log_.start.offset);
      for (const auto& [offset, marker] :
           known_markers(found_.saved->producers.transactions, from, end, timestamp)) {
        flaw.to = offset;
        MILLRACE_TRY(fill(flaw, take));
        records::stamp_leader_epoch(marker.span(), log_.epochs.epoch_of(offset));
        MILLRACE_TRY(take(BatchView(marker.view())));
        flaw.from = offset + 1;
      }
    }
    flaw.to = end;
    return fill(flaw, take);
  }

  // One batch without records for each epoch of the flaw's offsets.
  Result<> fill(const Flaw& flaw, const Take& take) const {
    const bool says_lost = plan_.replicas() == Replicas::several && flaw.to > log_.start.offset;
    for (Offset from = flaw.from; from < flaw.to;) {
      LeaderEpoch epoch = flaw.epoch_before.valid() ? flaw.epoch_before : flaw.epoch_after;
      Offset to = Offset(from.value + std::min(flaw.to - from, kMaxSegmentSpan));
      if (from < saved_end_) {
        epoch = log_.epochs.epoch_of(std::max(from, log_.start.offset));
        if (const Offset end = log_.epochs.end_of(epoch, saved_end_).end_offset; end > from)
          to = std::min(to, end);
      }
      epoch = std::max(epoch, LeaderEpoch(0));
      const SharedBytes batch = says_lost ? log_.producers.transactions.lost_batch(from, to, epoch)
                                          : records::empty_batch(from, to, epoch);
      MILLRACE_TRY(take(BatchView(batch.view())));
      from = to;
    }
    return {};
  }

  // As recovery does for the batches that the checkpoint does not cover.
  void account_for(BatchView batch) {
    if (batch.next_offset() <= saved_end_) return;
    log_.epochs.follow(batch.leader_epoch(), std::max(saved_end_, accounted_end_), batch.base_offset());
    accounted_end_ = batch.next_offset();
    log_.producers.stage(batch);
    log_.producers.commit(now_ms_);
  }

  Result<> commit() {
    const std::string path = checkpoint_path(found_.folder);
    MILLRACE_TRY(disk_.sync_folder(found_.folder));
    MILLRACE_TRY(io::replace_file(disk_, path, encode_checkpoint(log_, log_.start)));
    // That of a cut, if it was damaged.
    if (found_.checkpoint_path != path) MILLRACE_TRY(disk_.remove(found_.checkpoint_path));
    MILLRACE_TRY(settle(log_.segments));
    return disk_.sync_folder(found_.folder);
  }

  io::Disk& disk_;
  const RepairPlan& plan_;
  const Inspection& found_;
  Shelf shelf_;
  int64_t now_ms_;
  LogContents log_;  // As it is to be.
  std::vector<std::unique_ptr<Segment>> saved_;
  Offset saved_end_;
  Offset accounted_end_;
};

}  // namespace

Result<std::vector<std::string>> repair(io::Disk& disk, const RepairPlan& plan, int64_t now_ms) {
  return Repair(disk, plan, now_ms).run();
}

}  // namespace millrace::storage::offline
