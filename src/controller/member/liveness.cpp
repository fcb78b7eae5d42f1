#include "controller/member/liveness.h"

#include <algorithm>

namespace millrace::controller {

void Liveness::watch(const std::vector<BrokerId>& brokers, io::Instant now) {
  std::map<BrokerId, Watched> next;
  for (const BrokerId broker : brokers) {
    const auto known = watched_.find(broker);
    next.emplace(broker, known != watched_.end() ? known->second : Watched{now});
  }
  watched_ = std::move(next);
}

void Liveness::heard(BrokerId broker, io::Duration stuck_for, io::Instant now) {
  if (const auto found = watched_.find(broker); found != watched_.end()) {
    found->second = {.timer_start = now, .last_heard = now, .stuck = is_stuck(stuck_for)};
  }
}

void Liveness::refused(BrokerId broker, io::Instant asked) {
  if (!heard_since(broker, asked)) watched_.at(broker).refused = true;
}

// A broker that is not watched needs no further news.
bool Liveness::heard_since(BrokerId broker, io::Instant when) const {
  const auto found = watched_.find(broker);
  return found == watched_.end() || found->second.last_heard > when;
}

void Liveness::set_store_reachable(bool reachable, io::Instant now) {
  if (reachable && !store_reachable_) restart_timers(now);
  store_reachable_ = reachable;
}

void Liveness::restart_timers(io::Instant now) {
  for (auto& [broker, watched] : watched_) watched = {.timer_start = now, .last_heard = watched.last_heard};
}

std::vector<Liveness::Verdict> Liveness::tick(io::Instant now) {
  if (now - std::exchange(last_tick_, now) > timing_.own_stall()) restart_timers(now);
  if (!store_reachable_) return {};
  // If the others are well, they replace this controller within the extra time.
  const io::Duration limit = has_lost_most(now) ? 2 * timing_.session : timing_.session;
  std::vector<Verdict> verdicts;
  for (const auto& [broker, watched] : watched_) {
    if (watched.refused) {
      verdicts.push_back({broker, Cause::refused});
    } else if (watched.stuck) {
      verdicts.push_back({broker, Cause::stalled});
    } else if (now - watched.timer_start >= limit) {
      verdicts.push_back({broker, Cause::silent});
    }
  }
  return verdicts;
}

bool Liveness::has_lost_most(io::Instant now) const {
  const auto quiet = std::ranges::count_if(watched_, [&](const auto& entry) {
    return !entry.second.refused && now - entry.second.timer_start > timing_.session / 2;
  });
  return 2 * quiet > std::ssize(watched_);
}

std::vector<BrokerId> Liveness::overdue(io::Instant now) const {
  std::vector<BrokerId> brokers;
  for (const auto& [broker, watched] : watched_) {
    if (!watched.last_heard || now - *watched.last_heard > timing_.overdue()) brokers.push_back(broker);
  }
  return brokers;
}

std::string_view describe(Liveness::Cause cause) {
  if (cause == Liveness::Cause::refused) return "nothing listens on its port";
  return cause == Liveness::Cause::silent ? "its heartbeats stopped"
                                          : "one of its loops is stuck, or one of its disks";
}

}  // namespace millrace::controller
