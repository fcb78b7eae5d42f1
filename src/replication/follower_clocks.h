#pragma once

#include <map>

#include "base/ids.h"
#include "io/clock.h"

namespace millrace::replication {

// The time by which a leader judges each follower. It stands still while the delay is the leader's own, so
// that a sick leader does not end up as the only replica in sync. One loop.
class FollowerClocks {
 public:
  explicit FollowerClocks(const io::Clock& clock) : clock_(clock) {}

  io::Instant now_for(BrokerId follower) const {
    const auto found = stalls_.find(follower);
    if (found == stalls_.end()) return now();
    const Stall& stall = found->second;
    return (stall.reads > 0 ? stall.since : now()) - stall.total;
  }

  // Around a read of the leader's disk that holds up this follower's fetch.
  void begin_slow_read(BrokerId follower) {
    Stall& stall = stalls_[follower];
    if (stall.reads++ == 0) stall.since = now();
  }

  void end_slow_read(BrokerId follower) {
    Stall& stall = stalls_[follower];
    if (--stall.reads == 0) stall.total += now() - stall.since;
  }

  // The loop promises to call again by `next`. If it does not, it has stalled, and the clocks stop there.
  void keep_running_until(io::Instant next) {
    const io::Instant real = clock_.now();
    if (real > running_until_) lost_ += real - running_until_;
    running_until_ = next;
  }

 private:
  struct Stall {
    int reads = 0;
    io::Instant since;
    io::Duration total{};
  };

  io::Instant now() const { return std::min(clock_.now(), running_until_) - lost_; }

  const io::Clock& clock_;
  io::Instant running_until_ = io::Instant::max();
  io::Duration lost_{};
  std::map<BrokerId, Stall> stalls_;
};

}  // namespace millrace::replication
