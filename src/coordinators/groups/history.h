#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "coordinators/state_machine.h"
#include "protocol/rebalance_kind.h"

namespace millrace::coordinators {

using protocol::RebalanceKind;

struct RebalanceCause {
  std::string member;  // Empty if it was no member's doing.
  std::string event;
  RebalanceKind kind = RebalanceKind::other;
};

// `event`, with the reason that the client gave, if any.
RebalanceCause member_event(const std::string& member, RebalanceKind kind, std::string_view event,
                            const std::optional<std::string>& reason = std::nullopt);

struct Rebalance {
  RebalanceCause cause;
  int64_t started_ms = 0;
  io::Millis took{};
  int32_t epoch = 0;  // Or generation.
  size_t members = 0;
  std::string held_by{};  // The member that the group waited for longest, if it waited.
  io::Millis held_for{};
};

// A group's newest rebalances since it was loaded. Each is also written to the broker's log.
class RebalanceHistory {
 public:
  static constexpr size_t kLength = 8;

  // Does nothing while one is under way, which then serves this cause too.
  void begin(const Step& step, RebalanceCause cause);
  // The wait for `member` has ended. It began at `since`, or with the rebalance if that is later.
  void waited_for(const Step& step, const std::string& member, io::Instant since = io::Instant::min());
  // `unit` is what the group's protocol calls an epoch.
  void finish(Step& step, const std::string& group, std::string_view unit, int32_t epoch, size_t members);
  // Adds the time that a classic group's leader has taken over its assignment.
  void on_assigned(Step& step, const std::string& group, const std::string& leader);

  // Oldest first.
  const std::vector<Rebalance>& finished() const { return finished_; }
  // With the time that it has taken so far.
  std::optional<Rebalance> running(const Step& step) const;

 private:
  std::optional<Rebalance> running_;
  io::Instant changed_at_;  // When the newest began or finished.
  std::vector<Rebalance> finished_;
};

}  // namespace millrace::coordinators
