#include "controller/sequencer.h"

#include <algorithm>

#include "base/log.h"
#include "controller/access.h"
#include "controller/reconcile.h"

namespace millrace::controller {
namespace {

// A snapshot is due when the entries after the last one outweigh both it and this, so the bytes written
// stay in proportion to the changes made.
constexpr size_t kSnapshotAfterBytes = size_t{256} * 1024;

Error role_lost() { return {Errc::not_controller, "The controller is changing: try again."}; }

Error store_away() {
  return {Errc::not_controller, "Metadata cannot change while ZooKeeper is out of reach: try again."};
}

bool changed_nothing(const Error& error) {
  return error.code == Errc::not_controller || error.code == Errc::invalid_request ||
         error.code == Errc::no_space;
}

}  // namespace

bool Sequencer::active() const {
  return epoch_.valid() && follower_.claim() == metadata::Claim{epoch_, config_.node_id} &&
         follower_.view().epoch <= epoch_ && !follower_.diverged();
}

io::Task<Result<>> Sequencer::take_over(metadata::ControllerEpoch seen) {
  claiming_ = true;
  co_await settle();
  const Result<metadata::ControllerEpoch> claimed = co_await store_.claim(config_.node_id, seen);
  // The previous controller could write until the claim; and a loser learns who won.
  const Result<> read = co_await follower_.read_store();
  claiming_ = false;
  follower_.changes().notify();
  if (!claimed) co_return fail(claimed.error());
  if (!read) co_return read;
  epoch_ = *claimed;
  positions_ = {};
  if (shared()) positions_.health().await_word(follower_.image());
  // The next batch finishes what the previous controller left.
  reconcile_due_ = true;
  if (shared()) scope_.spawn(hold_office(epoch_));
  if (!active()) co_return fail(role_lost());
  co_return Result<>();
}

io::Task<> Sequencer::hold_office(metadata::ControllerEpoch term) {
  while (epoch_ == term && active()) co_await follower_.changes().wait();
  if (epoch_ == term) resign(role_lost());
}

void Sequencer::resign(Error why) {
  if (epoch_.valid() && shared()) log::info("no longer the controller (epoch {})", epoch_);
  epoch_ = {};
  refusal_ = std::move(why);
  refuse_waiting(refusal_);
  follower_.changes().notify();
}

void Sequencer::refuse_waiting(const Error& why) {
  for (Waiting& waiting : std::exchange(waiting_, {})) waiting.committed.set(fail(why));
}

io::Task<> Sequencer::settle() {
  while (busy_) co_await idle_.wait();
}

io::Task<Result<>> Sequencer::submit(Step step, Priority priority) {
  if (!active()) co_return fail(refusal_);
  if (shared() && !follower_.reads_store()) co_return fail(store_away());
  const bool urgent = priority == Priority::urgent;
  if (!urgent && waiting_.size() >= kMaxWaiting) {
    co_return fail(Errc::timed_out, "The controller has {} requests waiting: try again.", waiting_.size());
  }
  const io::Future<Result<>> committed =
      waiting_.emplace(urgent ? waiting_.begin() : waiting_.end(), std::move(step))->committed.future();
  wake();
  if (!shared()) co_return co_await committed;
  std::optional<Result<>> outcome = co_await within(timing_.patience(), committed);
  if (!outcome)
    co_return fail(Errc::timed_out, "ZooKeeper did not answer in time; the change may yet be made.");
  co_return std::move(*outcome);
}

void Sequencer::reconcile_soon() {
  reconcile_due_ = true;
  wake();
}

void Sequencer::wake() {
  if (!std::exchange(busy_, true)) scope_.spawn(drain());
}

io::Task<> Sequencer::drain() {
  while (active() && (!waiting_.empty() || reconcile_due_)) {
    co_await write_batch();
    // A snapshot takes a while, so it waits for the end of a failover.
    if (!reconcile_due_) co_await snapshot_if_due();
  }
  refuse_waiting(role_lost());
  busy_ = false;
  idle_.notify();
}

io::Task<> Sequencer::write_batch() {
  Draft draft(follower_.image());
  std::vector<io::Promise<Result<>>> batch;
  while (!waiting_.empty() && draft.encoded_records().size() < kBatchBytes) {
    Waiting next = std::move(waiting_.front());
    waiting_.pop_front();
    next.step(draft);
    batch.push_back(std::move(next.committed));
  }
  const bool was_due = reconcile_due_;
  if (was_due || draft.needs_reconcile()) {
    reconcile_due_ = reconcile(draft, config_, positions_) == Progress::more;
    // After reconcile(), which may have raised the level.
    create_first_users(draft, config_, runtime_.random);
  }
  const Result<> committed = co_await commit(draft);
  for (auto& promise : batch) promise.set(committed);
  if (committed || !active()) co_return;
  log::error("cannot store a change to the metadata: {}", committed.error().message);
  // Only a full disk leaves the role in place. What is left to reconcile must not spin on it.
  reconcile_due_ = was_due;
  if (was_due) co_await io::sleep(timing_.session);
}

io::Task<Result<>> Sequencer::commit(const Draft& draft) {
  if (draft.encoded_records().empty()) co_return Result<>();
  metadata::Entry entry = metadata::next_entry(follower_.view().position, epoch_, draft.encoded_records());
  Result<> appended = co_await store_.append(entry);
  // Sending the same bytes again settles an unknown outcome.
  while (!appended && shared() && !changed_nothing(appended.error()) && active()) {
    refuse_waiting(store_away());
    co_await io::sleep(timing_.heartbeat);
    appended = co_await store_.append(entry);
  }
  if (!appended) {
    if (appended.error().code == Errc::no_space) co_return appended;
    if (epoch_.valid()) log::warn("cannot store a change to the metadata: {}", appended.error().message);
    resign(shared() ? role_lost() : appended.error());
    co_return fail(refusal_);
  }
  follower_.commit(std::move(entry), draft.image());
  for (const std::string& event : draft.events()) log::info("{}", event);
  for (const std::string& warning : draft.warnings()) log::warn("{}", warning);
  co_return Result<>();
}

io::Task<> Sequencer::snapshot_if_due() {
  if (!active() ||
      follower_.bytes_since_snapshot() < std::max(kSnapshotAfterBytes, follower_.snapshot_bytes())) {
    co_return;
  }
  metadata::Snapshot snapshot =
      co_await io::run_on(runtime_.pool, [view = follower_.view()] { return metadata::snapshot_of(view); });
  follower_.note_snapshot(snapshot.records.size());
  const Result<> saved = co_await store_.save_snapshot(std::move(snapshot));
  if (!saved) log::warn("cannot save a snapshot of the metadata: {}", saved.error().message);
}

}  // namespace millrace::controller
