#include "replication/partition.h"

#include <algorithm>

#include "base/log.h"

namespace millrace::replication {
namespace {

// The log's own upkeep, once a second, is close enough for a longer flush.ms.
constexpr int64_t kLongestFlushTimerMs = 60'000;

}  // namespace

Partition::Partition(PartitionId id, std::string name, std::unique_ptr<storage::Log> log, OnActive on_active)
    : id_(id),
      name_(std::move(name)),
      log_(std::move(log)),
      on_active_(std::move(on_active)),
      high_watermark_(log_->end_offset()) {}

void Partition::lead(const metadata::Partition& state, const config::TopicConfig& config,
                     const storage::LogConfig& log) {
  write_staged();
  config_ = config;
  log_->configure(log);
  // A topic with fewer replicas than min.insync.replicas needs all that it has.
  enough_replicas_ =
      state.isr.size() >= std::min(static_cast<size_t>(config.min_insync_replicas), state.replicas.size());
  if (state.leader_epoch != leader_epoch_) {
    leader_epoch_ = state.leader_epoch;
    log_->begin_epoch(leader_epoch_);
  }
  note_activity();
}

void Partition::stop(Error why) {
  if (stopped_) return;
  write_staged();
  stopped_ = std::move(why);
  syncing_.cancel();
  flush_timer_.cancel();
  for (Pending& pending : std::exchange(written_, {})) pending.promise.set(fail(*stopped_));
  notify_watchers();
}

Result<> Partition::check_epoch(LeaderEpoch epoch) const {
  if (stopped_) return fail(*stopped_);
  if (!epoch.valid() || epoch == leader_epoch_) return {};
  return fail(epoch < leader_epoch_ ? Errc::fenced_leader_epoch : Errc::unknown_leader_epoch,
              "{} is in leader epoch {}, not {}", name_, leader_epoch_, epoch);
}

io::Future<Result<Appended>> Partition::append(SharedBytes batch, Acks acks) {
  const Result<Appended> appended = stage(std::move(batch), acks);
  if (!appended) return io::ready(appended);
  if (staged_.empty()) {
    io::Loop::current()->post([self = weak_from_this()] {
      if (const auto partition = self.lock()) partition->write_staged();
    });
  }
  return staged_.emplace_back(*appended).promise.future();
}

Result<Appended> Partition::stage(SharedBytes batch, Acks acks) {
  if (stopped_) return fail(*stopped_);
  if (acks == Acks::all && !enough_replicas_) {
    return fail(Errc::not_enough_replicas, "{} has fewer replicas in sync than min.insync.replicas", name_);
  }
  MILLRACE_TRY_VALUE(staged, log_->stage(std::move(batch), leader_epoch_));
  const bool stamped = config_.message_timestamp_type == config::TimestampType::log_append_time;
  return Appended{staged.base_offset, staged.last_offset, start_offset(),
                  stamped ? staged.max_timestamp : -1};
}

void Partition::write_staged() {
  if (staged_.empty()) return;
  note_activity();
  if (const Result<> written = log_->write_staged(); !written) {
    report(written.error());
    for (Pending& pending : staged_) pending.promise.set(fail(written.error()));
    staged_.clear();
    return;
  }
  reported_failure_ = false;
  std::move(staged_.begin(), staged_.end(), std::back_inserter(written_));
  staged_.clear();
  apply_flush_policy();
  commit(log_->synced_offset() >= must_sync_ ? end_offset() : high_watermark_);
}

void Partition::apply_flush_policy() {
  const int64_t unsynced = end_offset() - std::max(log_->synced_offset(), must_sync_);
  if (unsynced == 0) return;
  if (unsynced >= config_.flush_messages || config_.flush_ms == 0) {
    require_sync();
  } else if (config_.flush_ms <= kLongestFlushTimerMs && !flush_timer_.pending()) {
    flush_timer_.start(io::Millis(config_.flush_ms), [this] { log_->sync(); });
  }
}

void Partition::require_sync() {
  must_sync_ = end_offset();
  if (syncing_.empty()) syncing_.spawn(sync_until_caught_up());
}

// Whatever is written during one sync shares the next.
io::Task<> Partition::sync_until_caught_up() {
  while (log_->synced_offset() < must_sync_) {
    if (const Result<> synced = co_await log_->sync(); !synced) {
      report(synced.error());
      for (Pending& pending : std::exchange(written_, {})) pending.promise.set(fail(synced.error()));
      co_return;
    }
    commit(log_->synced_offset() >= must_sync_ ? end_offset() : log_->synced_offset());
  }
}

void Partition::commit(Offset end) {
  if (end > high_watermark_) {
    high_watermark_ = end;
    notify_watchers();
  }
  // A retry waits for its original, which may be anywhere in the line.
  std::erase_if(written_, [this](Pending& pending) {
    if (pending.appended.last_offset >= high_watermark_) return false;
    pending.promise.set(pending.appended);
    return true;
  });
}

Result<std::optional<storage::Fetched>> Partition::try_read(Offset from, size_t max_bytes,
                                                            bool at_least_one) {
  if (stopped_) return fail(*stopped_);
  auto fetched = log_->try_read({from, high_watermark_, max_bytes, at_least_one});
  note_activity();
  return fetched;
}

io::Future<Result<storage::Fetched>> Partition::read(Offset from, size_t max_bytes, bool at_least_one) {
  if (stopped_) return io::ready<Result<storage::Fetched>>(fail(*stopped_));
  auto fetched = log_->read({from, high_watermark_, max_bytes, at_least_one});
  note_activity();
  return fetched;
}

void Partition::watch(std::weak_ptr<Watcher> watcher) {
  // A watcher that gives up makes no hop to say so; it is swept out here, before the list grows.
  if (watchers_.size() == watchers_.capacity()) {
    std::erase_if(watchers_, [](const std::weak_ptr<Watcher>& old) { return old.expired(); });
    watchers_.reserve(2 * watchers_.size());
  }
  watchers_.push_back(std::move(watcher));
}

void Partition::notify_watchers() {
  for (const std::weak_ptr<Watcher>& weak : watchers_) {
    if (const auto watcher = weak.lock()) watcher->on_change();
  }
  watchers_.clear();
}

void Partition::note_activity() {
  if (!active_ && (!staged_.empty() || log_->needs_maintenance())) {
    active_ = true;
    on_active_(id_);
  }
}

bool Partition::maintain(int64_t now_wall_ms) {
  if (!stopped_) {
    write_staged();
    log_->maintain(now_wall_ms, high_watermark_);
  }
  active_ = !stopped_ && log_->needs_maintenance();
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
