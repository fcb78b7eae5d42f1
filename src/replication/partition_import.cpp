// A partition that is, or was, copied from another cluster.
//
// Its batches carry this cluster's leader epochs, so replicas find forks as in any other log. Readers may
// still hold the source's.

#include <algorithm>

#include "base/log.h"
#include "replication/partition.h"
#include "storage/log_start.h"

namespace millrace::replication {

std::unexpected<Error> closed_for_import(std::string_view name) {
  return fail(
      Errc::policy_violation,
      "{} is being copied from another cluster, and takes no writes until `millrace migrate` cuts over",
      name);
}

Result<> Partition::check_not_importing() const {
  return is_importing() ? closed_for_import(name_) : Result<>();
}

void Partition::note_import(const std::optional<metadata::Import>& imported) {
  // One that was added after the cut-over has only ever been this cluster's.
  const bool applies = imported && (imported->is_open() || id_.index < imported->partitions);
  import_ = applies ? std::make_unique<metadata::Import>(*imported) : nullptr;
}

// The copy is to be compared with its source, whose start it follows.
storage::LogConfig Partition::rest_upkeep(storage::LogConfig log) {
  if (!is_importing()) return log;
  log.deletes = log.trims_by_time = log.trims_by_size = false;
  log.compacts = config_.compacts = config_.compacts && import_->compacts;
  return log;
}

// If retention has taken all that was imported, this is the start.
Offset Partition::imported_end() const {
  if (is_importing()) return end_offset();
  const Offset end = log_->end_of_epoch(import_->own_epoch - 1).end_offset;
  return end.valid() ? end : end_offset();
}

// An imported offset holds the source's record whichever leader wrote it, so no epoch, of either cluster,
// can have forked below the import's end.
storage::EpochEnd Partition::end_of_readers_epoch(LeaderEpoch epoch) const {
  if (import_ && epoch.valid() && (import_->is_open() || epoch < import_->own_epoch))
    return {epoch, imported_end()};
  return log_->end_of_epoch(epoch);
}

void Partition::take_over_import() {
  if (!import_ || import_->is_open()) return;
  log_->disown_producers(import_->shared_producers_below, imported_end());
  may_have_orphans_ = true;
}

// The source's open transactions have no coordinator here, and would hold back readers for ever.
void Partition::abort_orphans() {
  if (!may_have_orphans_ || !leadership_ || !staged_.empty()) return;
  may_have_orphans_ = false;
  const Offset end = imported_end();
  // Below the start, a transaction of this cluster's could not be told from the source's.
  if (end <= start_offset() && end < end_offset()) return;
  for (const storage::ProducerView& producer : log_->producers()) {
    if (!producer.transaction_start.valid() || producer.transaction_start >= end) continue;
    // The lowest epochs fence nobody here who has the same id.
    const records::Marker abort{.producer = producer.id, .producer_epoch = 0, .coordinator_epoch = 0};
    await_write(stage(records::marker_batch(abort, host_.clock().wall_ms())), Acks::leader, {});
    may_have_orphans_ = true;  // Until a later look finds that the markers were written.
  }
}

Result<> Partition::check_import(const ImportOrder& order) const {
  MILLRACE_TRY(check_leader({}));
  if (!is_importing())
    return fail(Errc::policy_violation, "{} is not being imported, or has been cut over", name_);
  MILLRACE_TRY(check_can_commit(Acks::all));
  if (order.run.highest_epoch >= leader_epoch_ || order.run.highest_producer >= import_->producer_ceiling) {
    return fail(Errc::unknown_leader_epoch,
                "the batches reach leader epoch {} and producer id {}, and {} takes those below {} and {}; "
                "raise them with SteerImport",
                order.run.highest_epoch, order.run.highest_producer, name_, leader_epoch_,
                import_->producer_ceiling);
  }
  return {};
}

Result<> Partition::store_imported(const records::ImportedRun& run) {
  if (run.batches.empty()) return {};
  const records::BatchView first(run.batches.view());
  if (first.base_offset() < end_offset() && start_offset() < end_offset()) {
    return fail(Errc::invalid_request, "{} ends at offset {}, inside the batch of offsets {} to {}", name_,
                end_offset(), first.base_offset(), first.last_offset());
  }
  MILLRACE_TRY(host_.admit_write(*this, run.batches.size()));
  for (const records::BatchView batch : records::Batches(run.batches.view()))
    records::stamp_leader_epoch(run.batches.slice(batch.bytes()).span(), leader_epoch_);
  const Result<> written = log_->append_imported(run.batches);
  note_activity();
  if (!written) {
    report(written.error());
    return fail(log_->failure() != nullptr ? Errc::timed_out : written.error().code, "{}",
                written.error().message);
  }
  reported_failure_ = false;
  append_watchers_.notify();
  after_write();
  return {};
}

// Followers then find themselves below the start, and begin afresh too.
io::Future<Result<>> Partition::skip_to(Offset start) {
  if (end_offset() > start_offset()) {
    log::warn("{}: its source now starts at offset {}, so offsets {} to {} will never be copied", name_,
              start, end_offset(), start - 1);
  }
  const Error overtaken{Errc::timed_out, fmt::format("{} starts afresh at offset {}", name_, start)};
  for (PendingAppend& pending : std::exchange(written_, {})) pending.promise.set(fail(overtaken));
  syncing_.cancel();
  must_sync_ = {};
  return repair(log_->restart_at(start, storage::encode_start_state({})));
}

// After a repair of the leader's own log, which has forgotten the epoch.
void Partition::lead_again() {
  log_->begin_epoch(leader_epoch_);
  commit_watchers_.notify();
  append_watchers_.notify();
  after_write();
}

io::Task<Result<>> Partition::commit_imported(Offset start, io::Duration timeout) {
  const LeaderEpoch epoch = leader_epoch_;
  const io::Instant deadline = host_.clock().now() + timeout;
  const Offset end = end_offset();
  const io::Future<Result<Appended>> committing =
      written_.emplace_back(Appended{start_offset(), end - 1}, Acks::all, deadline).promise.future();
  advance();
  if (const Result<Appended> committed = co_await committing; !committed) co_return fail(committed.error());

  if (start > start_offset()) {
    while (log_->is_paused()) co_await log_->resumed();
    if (const Result<> leads = check_leader(epoch); !leads)
      co_return fail(Errc::timed_out, "{}", leads.error().message);
    if (const Result<> moved = co_await log_->delete_before(start); !moved)
      co_return fail(Errc::timed_out, "{}", moved.error().message);
    note_activity();
  }
  if (start_offset() < end || end == Offset(0)) co_return Result<>();

  // A log without batches is at its high watermark at once, so that says nothing of the followers.
  if (!check_leader(epoch)) co_return fail(Errc::timed_out, "the leader of {} changed", name_);
  const io::Future<Result<Offset>> following = deletions_.emplace_back(end, deadline).promise.future();
  answer_deletions();
  if (const Result<Offset> followed = co_await following; !followed) co_return fail(followed.error());
  if (leadership_ && leadership_->has_min_isr()) co_return Result<>();
  co_return fail(Errc::not_enough_replicas_after_append, "the ISR of {} fell below min.insync.replicas",
                 name_);
}

io::Task<Result<Imported>> Partition::import_batches(ImportOrder order) {
  const std::shared_ptr<Partition> held = shared_from_this();
  const auto standing = [this](Offset end, bool matched) {
    return Imported{std::min(start_offset(), end), end, log_->stable_offset(end), matched};
  };
  while (true) {
    if (auto turn = log_->wait_for_descriptor()) co_await *turn;
    while (log_->is_paused()) co_await log_->resumed();
    if (const Result<> allowed = check_import(order); !allowed) co_return fail(allowed.error());
    if (order.expected_end.valid() && order.expected_end != end_offset())
      co_return standing(end_offset(), false);
    if (order.start <= end_offset()) break;
    if (const Result<> skipped = co_await skip_to(order.start); !skipped) co_return fail(skipped.error());
    order.expected_end = order.start;
  }
  if (const Result<> stored = store_imported(order.run); !stored) co_return fail(stored.error());
  const Offset end = end_offset();
  if (const Result<> committed = co_await commit_imported(order.start, order.timeout); !committed)
    co_return fail(committed.error());
  co_return standing(end, true);
}

}  // namespace millrace::replication
