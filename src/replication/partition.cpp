#include "replication/partition.h"

#include <algorithm>

#include "base/log.h"

namespace millrace::replication {
namespace {

// The log's own upkeep, once a second, is close enough for a longer flush.ms.
constexpr int64_t kLongestFlushTimerMs = 60'000;

}  // namespace

Partition::Partition(PartitionId id, std::string name, std::unique_ptr<storage::Log> log, PartitionHost& host)
    : id_(id),
      name_(std::move(name)),
      log_(std::move(log)),
      host_(host),
      high_watermark_(log_->stored_high_watermark()) {
  log_->on_trouble([this] { on_trouble(); });
}

void Partition::apply(const metadata::Partition& state, const config::TopicConfig& config,
                      const storage::LogConfig& log, const std::optional<metadata::Import>& imported) {
  MILLRACE_CHECK(!repairing_);
  write_staged();
  config_ = config;
  note_import(imported);
  log_->configure(rest_upkeep(log));
  if (state.leader_epoch != leader_epoch_ || state.leader != leader_) {
    step_down();
    leader_ = state.leader;
    leader_epoch_ = state.leader_epoch;
    if (leader_ == host_.self()) {
      log_->begin_epoch(leader_epoch_);
      // All that it holds may be about to count as committed, so the flush settings apply to that too.
      stored_ = high_watermark_;
      leadership_ = std::make_unique<Leadership>(id_, state, end_offset(), host_.follower_clocks(),
                                                 host_.follower_limits());
      after_write();
      take_over_import();
    }
  }
  if (leadership_) {
    leadership_->on_committed(state);
    advance();
    abort_orphans();
  }
  note_activity();
}

// What waits was promised under this epoch. Under another, other records may come to stand at its offsets.
void Partition::step_down() {
  const Error unknown{Errc::timed_out,
                      fmt::format("the leader of {} changed; the request may have taken effect", name_)};
  for (PendingAppend& pending : std::exchange(written_, {})) pending.promise.set(fail(unknown));
  for (PendingDeletion& pending : std::exchange(deletions_, {})) pending.promise.set(fail(unknown));
  leadership_.reset();
  isolated_ = giving_way_ = may_have_orphans_ = false;
  syncing_.cancel();
  must_sync_ = start_asked_ = {};
  commit_watchers_.notify();
  append_watchers_.notify();
}

void Partition::stop(Error why) {
  if (stopped_) return;
  write_staged();
  stopped_ = std::move(why);
  flush_timer_.cancel();
  step_down();
}

Result<> Partition::check_replica(LeaderEpoch epoch) const {
  if (stopped_) return fail(*stopped_);
  if (epoch.valid() && epoch != leader_epoch_) {
    return fail(epoch < leader_epoch_ ? Errc::fenced_leader_epoch : Errc::unknown_leader_epoch,
                "{} is in leader epoch {}, not {}", name_, leader_epoch_, epoch);
  }
  if (repairing_) return fail(Errc::not_leader, "this replica of {} is being matched to its leader", name_);
  return {};
}

Result<> Partition::check_leader(LeaderEpoch epoch) const {
  MILLRACE_TRY(check_replica(epoch));
  if (!leadership_) return fail(Errc::not_leader, "this broker does not lead {}", name_);
  return {};
}

void Partition::set_high_watermark(Offset offset) {
  if (offset <= high_watermark_) return;
  high_watermark_ = offset;
  commit_watchers_.notify();
}

// After a write: whether the flush settings ask for a sync before it is acknowledged.
bool Partition::wants_sync() {
  const int64_t unsynced = end_offset() - std::max(log_->synced_offset(), must_sync_);
  if (unsynced <= 0) return false;
  if (unsynced >= config_.flush_messages || config_.flush_ms == 0) return true;
  if (config_.flush_ms <= kLongestFlushTimerMs && !flush_timer_.pending()) {
    flush_timer_.start(io::Millis(config_.flush_ms), [this] { log_->sync(); });
  }
  return false;
}

Result<std::optional<storage::Fetched>> Partition::try_read(Offset from, size_t max_bytes, bool at_least_one,
                                                            bool to_end) {
  return try_read({from, to_end ? end_offset() : high_watermark_, max_bytes, at_least_one, to_end});
}

io::Future<Result<storage::Fetched>> Partition::read(Offset from, size_t max_bytes, bool at_least_one,
                                                     bool to_end) {
  return read({from, to_end ? end_offset() : high_watermark_, max_bytes, at_least_one, to_end});
}

Result<std::optional<storage::Fetched>> Partition::try_read(const storage::ReadRequest& request) {
  MILLRACE_TRY(check_replica({}));
  auto fetched = log_->try_read(request);
  note_activity();
  return fetched;
}

io::Future<Result<storage::Fetched>> Partition::read(const storage::ReadRequest& request) {
  if (const Result<> serving = check_replica({}); !serving)
    return io::ready<Result<storage::Fetched>>(fail(serving.error()));
  auto fetched = log_->read(request);
  note_activity();
  return fetched;
}

void Partition::note_activity() {
  if (active_ || !log_->needs_maintenance()) return;
  active_ = true;
  host_.maintain_soon(id_);
}

bool Partition::maintain(int64_t now_wall_ms) {
  if (stopped_) return false;
  if (repairing_) return true;
  if (!awaits_descriptor_) write_staged();
  abort_orphans();
  log_->maintain(now_wall_ms, high_watermark_);
  active_ = log_->needs_maintenance() || may_have_orphans_;
  if (!active_) {
    staged_.shrink_to_fit();
    written_.shrink_to_fit();
  }
  return active_;
}

void Partition::report(const Error& error) {
  if (!std::exchange(reported_failure_, true)) log::error("{} refuses writes: {}", name_, error.message);
}

}  // namespace millrace::replication
