#include <algorithm>

#include "base/log.h"
#include "records/batch.h"
#include "replication/partition.h"

namespace millrace::replication {
namespace {

// The size of the whole batches at the front; a reply may end in part of one. The leader's file can change
// while it is being sent, so nothing in it is taken on trust.
Result<size_t> checked_size(ByteView bytes, LeaderEpoch asked_in) {
  size_t size = 0;
  while (bytes.size() - size >= records::kBatchHeaderSize) {
    MILLRACE_TRY_VALUE(batch, records::BatchView::parse_header(bytes.subspan(size)));
    if (!batch.complete()) break;
    if (!batch.crc_ok())
      return fail(Errc::corrupt_batch, "the batch at offset {} fails its checksum", batch.base_offset());
    if (batch.leader_epoch() > asked_in) {
      return fail(Errc::corrupt_batch, "the batch at offset {} is of epoch {}, past {}", batch.base_offset(),
                  batch.leader_epoch(), asked_in);
    }
    size += batch.size();
  }
  return size;
}

}  // namespace

Result<> Partition::replicate(const SharedBytes& batches, Offset leader_high_watermark, Offset leader_start) {
  MILLRACE_TRY_VALUE(size, checked_size(batches.view(), leader_epoch_));
  // A full disk still takes the start, which is how it gets room again.
  Result<> stored = size > 0 ? host_.admit_write(*this, size) : Result<>();
  if (stored && size > 0) {
    stored = is_importing() ? log_->append_imported(batches.slice(0, size), leader_high_watermark)
                            : log_->append_replicated(batches.slice(0, size), leader_high_watermark);
  }
  // An imported batch may begin below the leader's start, and fits only once this log has that start too.
  if (!stored && stored.error().code != Errc::no_space && !import_) return stored;
  leader_high_watermark_ = leader_high_watermark;
  set_high_watermark(std::min(leader_high_watermark, end_offset()));
  if (const Offset start = std::min(leader_start, high_watermark_);
      start > std::max(start_offset(), start_asked_)) {
    start_asked_ = start;
    log_->delete_before(start);
  }
  note_activity();
  return stored;
}

std::optional<io::Future<Result<>>> Partition::sync_if_wanted() {
  // A replica that is still behind the high watermark cannot join the ISR, so it has promised nothing yet.
  const bool gap_counts = log_->has_unsaved_gap() && end_offset() >= leader_high_watermark_;
  if (repairing_ || !(wants_sync() || gap_counts)) return std::nullopt;
  return log_->sync();
}

// Never the high watermark: a follower's runs behind, and what lies above it may have been acknowledged.
Offset Partition::end_of_common_prefix(const storage::EpochEnd& leaders) const {
  const storage::EpochEnd own = log_->end_of_epoch(leaders.epoch);
  return std::min(leaders.end_offset, own.end_offset.valid() ? own.end_offset : end_offset());
}

io::Future<Result<>> Partition::truncate(Offset end) {
  if (end < high_watermark_) {
    log::warn("{} loses committed offsets {} to {}, which its leader lacks", name_, end, high_watermark_ - 1);
  }
  log::info("{}: cutting back from offset {} to {}, where it forks from its leader's log", name_,
            end_offset(), end);
  high_watermark_ = std::min(high_watermark_, end);
  return repair(log_->truncate(end));
}

io::Future<Result<>> Partition::restart_at(Offset start, Bytes leaders_state) {
  log::info("{}: starting afresh at offset {}, where its leader's log starts", name_, start);
  return repair(log_->restart_at(start, std::move(leaders_state)));
}

io::Future<Result<>> Partition::repair(io::Future<Result<>> work) {
  repairing_ = true;
  start_asked_ = {};
  flush_timer_.cancel();
  io::Promise<Result<>> promise;
  auto future = promise.future();
  scope_.spawn(finish_repair(std::move(work)), std::move(promise));
  return future;
}

io::Task<Result<>> Partition::finish_repair(io::Future<Result<>> work) {
  Result<> outcome = co_await work;
  repairing_ = false;
  high_watermark_ = std::clamp(high_watermark_, start_offset(), end_offset());
  if (leadership_) lead_again();
  for (io::Promise<io::Done>& waiter : std::exchange(awaiting_repair_, {})) waiter.set({});
  note_activity();
  co_return outcome;
}

io::Future<io::Done> Partition::repaired() {
  return repairing_ ? awaiting_repair_.emplace_back().future() : io::ready(io::Done());
}

}  // namespace millrace::replication
