#pragma once

#include <optional>
#include <vector>

#include "io/clock.h"
#include "storage/log_types.h"

namespace millrace::replication {

// One replica's damage, from its discovery until none is left: when to try mending it, and when its leader
// should give way or give it up. No I/O.
class DamageCase {
 public:
  // What the replica knows as a leader.
  struct Leading {
    LeaderEpoch epoch;
    bool has_successor = false;     // Another replica is in the ISR.
    Offset in_sync_end{INT64_MAX};  // The lowest in the ISR that is known. A new leader's watermark may lag.
    std::vector<Offset> follower_ends;  // Of the live followers that have fetched in this epoch.
  };

  enum class Outcome : uint8_t {
    later,         // The log was busy.
    failed_here,   // For a reason of this broker's, such as a full disk.
    some_unheard,  // No replica that answered has what is left.
    nobody_has_it,
  };

  static constexpr std::chrono::seconds kOwnFailureLimit{3};
  static constexpr std::chrono::seconds kWaitIfNobodyHasIt{30};
  static constexpr std::chrono::seconds kWaitForUnheard{300};
  // Replicas with the same trouble must not pass the partition back and forth for ever.
  static constexpr std::chrono::seconds kBetweenHandOvers{600};

  const std::vector<storage::Damage>& damage() const { return damage_; }
  // Returns those that are news, which make a try due at once.
  std::vector<storage::Damage> on_damage(std::vector<storage::Damage> damage);
  void on_replica_back();

  // Often, with nothing unless it leads. Returns whether to give way now.
  bool review(const std::optional<Leading>& leading, io::Instant now);

  io::Instant next_try() const { return next_try_; }
  // Whether the next try has a better chance than the last, and so is worth calling a compaction off.
  bool is_urgent() const { return urgent_; }
  // Starts a try in this leader epoch, and returns its `give_up_from`.
  Offset begin_try(LeaderEpoch epoch, io::Instant now);
  void end_try(Outcome outcome, io::Instant now);

 private:
  struct Blockage {
    LeaderEpoch epoch;
    Offset at;
    io::Instant since;
    bool tried_giving_up = false;
  };

  void hurry();
  void track_blockage(const std::optional<Leading>& leading, io::Instant now);
  bool should_give_way(const Leading& leading, io::Instant now) const;
  bool may_give_up(io::Instant now) const;

  std::vector<storage::Damage> damage_;
  io::Instant next_try_;
  bool urgent_ = true;
  int failures_ = 0;
  std::optional<Outcome>
      outcome_;  // Of the last try that got anywhere; nothing if there has been news since.
  std::optional<io::Instant> hindered_since_;
  std::optional<io::Instant> gave_way_at_;
  std::optional<Blockage> blockage_;  // The first damage at which a follower is stuck.
};

}  // namespace millrace::replication
