#pragma once

#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "base/ids.h"
#include "controller/member/timing.h"

namespace millrace::controller {

// The controller's rules for when to fence a broker. Events and the time go in; it does no I/O.
class Liveness {
 public:
  enum class Cause { refused, silent, stalled };

  struct Verdict {
    BrokerId broker;
    Cause cause;

    bool operator==(const Verdict&) const = default;
  };

  Liveness(Timing timing, io::Instant now) : timing_(timing), last_tick_(now) {}

  // The unfenced brokers, the controller's own among them. Each newcomer gets a fresh timer.
  void watch(const std::vector<BrokerId>& brokers, io::Instant now);
  // `stuck_for` is how long one of its loops has made no progress.
  void heard(BrokerId broker, io::Duration stuck_for, io::Instant now);
  // A connection that was begun at `asked` found nothing listening.
  void refused(BrokerId broker, io::Instant asked);
  void set_store_reachable(bool reachable, io::Instant now);

  // Whom to fence now. Call it every heartbeat interval, and after refused().
  std::vector<Verdict> tick(io::Instant now);

  // Brokers that have missed a heartbeat, and are worth a probe.
  std::vector<BrokerId> overdue(io::Instant now) const;
  bool heard_since(BrokerId broker, io::Instant when) const;
  // The fault may well be the controller's own.
  bool invites_takeover(io::Instant now) const { return !store_reachable_ || has_lost_most(now); }
  bool is_stuck(io::Duration stuck_for) const { return stuck_for >= 2 * timing_.session; }

 private:
  struct Watched {
    io::Instant timer_start;
    std::optional<io::Instant> last_heard;
    bool refused = false;
    bool stuck = false;
  };

  bool has_lost_most(io::Instant now) const;
  void restart_timers(io::Instant now);

  const Timing timing_;
  std::map<BrokerId, Watched> watched_;
  io::Instant last_tick_;
  bool store_reachable_ = true;
};

std::string_view describe(Liveness::Cause cause);

}  // namespace millrace::controller
