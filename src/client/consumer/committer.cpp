#include "client/consumer/committer.h"

namespace millrace::client {

Committer::Committer(Desk& desk) : desk_(desk) {
  if (desk.options.commits_automatically) tasks_.spawn(commit_now_and_then());
}

io::Future<Outcome<>> Committer::commit(Positions positions) {
  if (positions.empty()) return io::ready(Outcome<>());
  ++submitted_;
  auto future = queue_.emplace_back(std::move(positions), Attempts(desk_.context)).promise.future();
  if (queue_.size() == 1) tasks_.spawn(work());
  return future;
}

io::Future<Outcome<>> Committer::commit_handled() {
  const bool has_group = desk_.is_subscribed() ? !desk_.is_lost : desk_.options.assigns_with_group;
  return commit(desk_.options.commits_automatically && has_group ? desk_.feeds.handled_positions()
                                                                 : Positions());
}

io::Task<> Committer::drain() {
  for (const uint64_t last = submitted_; finished() < last;) co_await desk_.group_changed.wait();
}

io::Task<> Committer::work() {
  while (!queue_.empty()) {
    Outcome<> outcome = co_await send(queue_.front());
    queue_.front().promise.set(std::move(outcome));
    queue_.pop_front();
    desk_.group_changed.notify();
  }
}

// In the consumer protocol a heartbeat may raise the member's epoch while a commit is on its way.
io::Task<Outcome<>> Committer::send(Entry& entry) {
  while (true) {
    const Outcome<> outcome =
        co_await commit_offsets(desk_.cluster, desk_.identity, entry.positions, entry.attempts);
    const bool is_stale =
        !outcome && outcome.error().broker_code() == std::to_underlying(ErrorCode::stale_member_epoch);
    if (!is_stale || desk_.is_lost || !co_await entry.attempts.pause(outcome.error())) co_return outcome;
  }
}

io::Task<> Committer::commit_now_and_then() {
  const ClientSettings& settings = desk_.context.settings;
  const io::Millis interval =
      std::max(settings.millis("auto.commit.interval.ms"), settings.millis("retry.backoff.ms"));
  while (true) {
    co_await io::sleep(interval);
    const Outcome<> outcome = co_await commit_handled();
    if (outcome) continue;
    // The next commit makes up for the other failures. Outside a group, `rebalanced` means that it has
    // members.
    const Kind kind = outcome.error().kind();
    if (kind == Kind::refused || (kind == Kind::rebalanced && !desk_.is_subscribed())) {
      desk_.report(outcome.error());
    }
  }
}

}  // namespace millrace::client
