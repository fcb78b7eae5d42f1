#include <algorithm>

#include "replication/partition.h"

namespace millrace::replication {
namespace {

// Answers and drops each pending request for which `answer_of` has an answer.
template <typename Pending, typename AnswerOf>
void answer_where(std::vector<Pending>& requests, AnswerOf answer_of) {
  std::erase_if(requests, [&](Pending& pending) {
    auto answer = answer_of(pending);
    if (answer) pending.promise.set(std::move(*answer));
    return answer.has_value();
  });
}

}  // namespace

io::Future<Result<Appended>> Partition::append(SharedBytes batch, Acks acks, io::Duration timeout,
                                               std::optional<TransactionGuard> guard) {
  Result<> allowed = check_writable(acks);
  if (allowed) allowed = host_.admit_write(*this, batch.size());
  if (allowed && batch.size() >= records::kBatchHeaderSize)
    allowed = check_transaction(records::BatchView(batch.view()), guard);
  return await_write(allowed ? stage(std::move(batch)) : fail(allowed.error()), acks, timeout);
}

// A nearly full disk still takes it: an open transaction would hold back readers and compaction.
io::Future<Result<Appended>> Partition::append_marker(const records::Marker& marker, bool bumps_epoch,
                                                      io::Duration timeout) {
  Result<> allowed = check_writable(Acks::all);
  if (allowed) allowed = check_marker(marker, bumps_epoch);
  if (!allowed) return io::ready<Result<Appended>>(fail(allowed.error()));
  return await_write(stage(records::marker_batch(marker, host_.clock().wall_ms())), Acks::all, timeout);
}

Result<> Partition::check_writable(Acks acks) const {
  MILLRACE_TRY(check_leader({}));
  if (import_) MILLRACE_TRY(check_not_importing());
  return check_can_commit(acks);
}

Result<> Partition::check_can_commit(Acks acks) const {
  if (is_cut_off()) {
    return fail(Errc::not_leader, "this broker hears from neither the controller nor the followers of {}",
                name_);
  }
  if (acks == Acks::all && !leadership_->has_min_isr()) {
    return fail(Errc::not_enough_replicas, "{} has {} in sync, and min.insync.replicas is {}", name_,
                leadership_->state().isr.size(), leadership_->state().min_isr);
  }
  return {};
}

Result<Appended> Partition::stage(SharedBytes batch) {
  MILLRACE_TRY_VALUE(staged, log_->stage(std::move(batch), leader_epoch_));
  const bool stamped = config_.message_timestamp_type == config::TimestampType::log_append_time;
  const Appended appended{staged.base_offset, staged.last_offset, start_offset(),
                          stamped ? staged.max_timestamp : -1};
  if (staged.duplicate && is_damaged(appended))
    return fail(Errc::corrupt_file, "the first copy of this batch, at offset {} of {}, is damaged",
                staged.base_offset, name_);
  return appended;
}

io::Future<Result<Appended>> Partition::await_write(const Result<Appended>& staged, Acks acks,
                                                    io::Duration timeout) {
  if (!staged) return io::ready(staged);
  if (staged_.empty()) {
    io::Loop::current()->post([self = weak_from_this()] {
      if (const auto partition = self.lock()) partition->write_when_possible();
    });
  }
  const bool waits_for_others = acks == Acks::all && !leadership_->followers().empty();
  const io::Instant deadline = waits_for_others ? host_.clock().now() + timeout : io::Instant::max();
  return staged_.emplace_back(*staged, acks, deadline).promise.future();
}

void Partition::write_when_possible() {
  if (staged_.empty() || awaits_descriptor_) return;
  if (auto turn = log_->wait_for_descriptor()) return scope_.spawn(write_after(std::move(*turn)));
  write_staged();
}

io::Task<> Partition::write_after(io::Future<io::Done> turn) {
  awaits_descriptor_ = true;
  co_await turn;
  awaits_descriptor_ = false;
  write_staged();
}

bool Partition::is_damaged(const Appended& appended) const {
  return std::ranges::any_of(log_->damage(), [&](const storage::Damage& damage) {
    return damage.from <= appended.last_offset && appended.base_offset < damage.to;
  });
}

// Were such offsets given up, the high watermark would pass them with their records gone.
void Partition::on_trouble() {
  if (stopped_) return;
  answer_where(written_, [this](const PendingAppend& pending) -> std::optional<Result<Appended>> {
    if (!is_damaged(pending.appended)) return std::nullopt;
    return fail(Errc::timed_out, "the batch was damaged on the disk of the leader of {}", name_);
  });
  host_.on_trouble(id_);
}

void Partition::write_staged() {
  if (staged_.empty()) return;
  if (log_->is_paused()) return write_when_possible();
  const Result<> written = log_->write_staged();
  note_activity();
  if (!written) {
    report(written.error());
    // A full disk is rolled back. After any other failure, recovery may find some of the bytes.
    const Error error{log_->failure() != nullptr ? Errc::timed_out : written.error().code,
                      written.error().message};
    for (PendingAppend& pending : std::exchange(staged_, {})) pending.promise.set(fail(error));
    return;
  }
  reported_failure_ = false;
  std::move(staged_.begin(), staged_.end(), std::back_inserter(written_));
  staged_.clear();
  append_watchers_.notify();
  after_write();
}

void Partition::after_write() {
  if (wants_sync()) {
    must_sync_ = end_offset();
    if (syncing_.empty()) syncing_.spawn(sync_until_caught_up());
  }
  if (log_->synced_offset() >= must_sync_) stored_ = end_offset();
  advance();
}

// Whatever is written during one sync shares the next.
io::Task<> Partition::sync_until_caught_up() {
  while (log_->synced_offset() < must_sync_) {
    if (const Result<> synced = co_await log_->sync(); !synced) {
      report(synced.error());
      const Error unknown{Errc::timed_out, synced.error().message};
      for (PendingAppend& pending : std::exchange(written_, {})) pending.promise.set(fail(unknown));
      co_return;
    }
    stored_ = log_->synced_offset() >= must_sync_ ? end_offset() : std::max(stored_, log_->synced_offset());
    advance();
  }
}

// A retry waits as its original would, so answers come from anywhere in the line.
void Partition::advance() {
  set_high_watermark(leadership_->commit_limit(stored_));
  answer_where(written_, [this](const PendingAppend& pending) -> std::optional<Result<Appended>> {
    const bool all = pending.acks == Acks::all;
    if (pending.appended.last_offset < (all ? high_watermark_ : stored_)) return pending.appended;
    if (!all || leadership_->has_min_isr()) return std::nullopt;
    return fail(Errc::not_enough_replicas_after_append, "the ISR of {} fell below min.insync.replicas",
                name_);
  });
  if (!deletions_.empty()) answer_deletions();
}

io::Future<Result<Offset>> Partition::delete_records(Offset start, io::Duration timeout) {
  Result<> allowed = check_leader({});
  if (allowed) allowed = check_not_importing();
  if (allowed && !config_.deletes) {
    allowed = fail(Errc::policy_violation, "the cleanup.policy of {} does not include delete", name_);
  } else if (allowed && (!start.valid() || start > high_watermark_)) {
    allowed = fail(Errc::offset_out_of_range, "{} is committed up to offset {}", name_, high_watermark_);
  }
  if (!allowed) return io::ready<Result<Offset>>(fail(allowed.error()));
  PendingDeletion deletion{start, host_.clock().now() + timeout};
  auto future = deletion.promise.future();
  scope_.spawn(move_start(std::move(deletion)));
  return future;
}

io::Task<> Partition::move_start(PendingDeletion deletion) {
  const LeaderEpoch epoch = leader_epoch_;
  while (log_->is_paused()) co_await log_->resumed();
  write_staged();
  Result<> moved = co_await log_->delete_before(deletion.start);
  if (moved && !check_leader(epoch)) moved = fail(Errc::timed_out, "the leader of {} changed", name_);
  if (moved) {
    deletions_.push_back(std::move(deletion));
    answer_deletions();
  } else {
    deletion.promise.set(fail(moved.error()));
  }
}

void Partition::answer_deletions() {
  Offset lowest = start_offset();
  for (const Leadership::Follower& follower : leadership_->followers()) {
    if (leadership_->in_isr(follower.id)) lowest = std::min(lowest, follower.start_offset);
  }
  answer_where(deletions_, [&](const PendingDeletion& pending) {
    return lowest >= pending.start ? std::optional<Result<Offset>>(lowest) : std::nullopt;
  });
}

Result<> Partition::check_high_watermark_is_current() const {
  if (high_watermark_ >= leadership_->epoch_start()) return {};
  return fail(Errc::offset_not_available, "the new leader of {} has yet to commit what it holds", name_);
}

void Partition::on_follower_fetch(const FollowerReport& report) {
  isolated_ = false;
  if (leadership_->on_fetch(report, end_offset(), high_watermark_)) host_.review_soon(id_);
  advance();
}

std::optional<controller::IsrChange> Partition::review(bool controller_silent) {
  if (!leadership_) return {};
  isolated_ = controller_silent && leadership_->hears_no_follower();
  std::optional<controller::IsrChange> change =
      leadership_->review(end_offset(), giving_way_ || log_->failure() != nullptr);
  advance();
  expire_requests();
  return change;
}

void Partition::expire_requests() {
  const io::Instant now = host_.clock().now();
  const auto expired = [&](const auto& pending) -> std::optional<std::unexpected<Error>> {
    if (now < pending.deadline) return std::nullopt;
    return fail(Errc::timed_out, "the followers of {} did not keep up within the request's timeout", name_);
  };
  answer_where(written_, expired);
  answer_where(deletions_, expired);
}

void Partition::on_isr_answer(const controller::IsrChange& asked, const Result<metadata::Partition>& answer) {
  if (!leadership_) return;
  leadership_->on_answer(asked, answer);
  advance();
}

}  // namespace millrace::replication
