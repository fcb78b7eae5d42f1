#pragma once

#include <optional>
#include <vector>

#include "controller/leader_link.h"
#include "metadata/state.h"
#include "replication/follower_clocks.h"

namespace millrace::replication {

struct FollowerLimits {
  io::Duration lag{};      // replica.lag.time.max.ms
  io::Duration silence{};  // Without any fetch.
};

// What a follower's fetch says of it, once its log is known not to fork from the leader's.
struct FollowerReport {
  BrokerId id;
  metadata::BrokerEpoch epoch;
  Offset end_offset;
  Offset start_offset;
  bool eligible = false;  // Live, not stopping, and `epoch` is that of its registration.
};

// One leader epoch of one partition: where the followers stand, how far the high watermark may go, and which
// ISR to ask for. No I/O.
class Leadership {
 public:
  struct Follower {
    BrokerId id;
    metadata::BrokerEpoch epoch;
    Offset end_offset;  // Not valid until it has fetched in this epoch.
    Offset start_offset;
    Offset leader_end_at_fetch;
    io::Instant fetched_at;
    io::Instant caught_up_at;
    bool closing_in = false;  // Outside the ISR, but keeping pace.
    bool may_join = false;
  };

  // `clocks` outlives it.
  Leadership(PartitionId id, metadata::Partition state, Offset epoch_start, const FollowerClocks& clocks,
             FollowerLimits limits);

  const metadata::Partition& state() const { return state_; }
  Offset epoch_start() const { return epoch_start_; }
  const std::vector<Follower>& followers() const { return followers_; }
  bool in_isr(BrokerId id) const;
  bool has_min_isr() const { return state_.isr.size() >= static_cast<size_t>(state_.min_isr); }
  bool hears_no_follower() const;

  // From an image or from the controller's reply. Older states, and those of other epochs, are ignored.
  void on_committed(const metadata::Partition& state);
  // Returns whether the follower has just become fit to join the ISR.
  bool on_fetch(const FollowerReport& report, Offset leader_end, Offset high_watermark);
  // The high watermark may rise to this; not valid while it may not rise at all.
  Offset commit_limit(Offset leader_end) const;

  // What to ask of the controller now, if anything. Call on_answer() before it asks for more.
  std::optional<controller::IsrChange> review(Offset leader_end, bool log_failed);
  void on_answer(const controller::IsrChange& asked, const Result<metadata::Partition>& answer);

 private:
  bool gates_commit(const Follower& follower) const;
  bool is_silent(const Follower& follower) const;
  bool is_lagging(const Follower& follower, Offset leader_end) const;
  bool wants_hand_over(bool log_failed) const;
  void track_replicas();

  const PartitionId id_;
  metadata::Partition state_;
  const Offset epoch_start_;
  const FollowerClocks& clocks_;
  const FollowerLimits limits_;
  std::vector<Follower> followers_;

  // These last until the partition epoch moves on, after which no request of ours can be granted.
  std::vector<BrokerId> proposed_;  // May be in the ISR without our knowing.
  bool asking_ = false;
  bool outcome_unknown_ = false;
  bool hand_over_refused_ = false;
};

}  // namespace millrace::replication
