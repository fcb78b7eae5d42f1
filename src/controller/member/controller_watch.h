#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "base/ids.h"
#include "controller/member/timing.h"

namespace millrace::controller {

enum class Suspicion {
  none,
  unreachable,  // Its successor fences it at once.
  unwilling,    // It answers, but has given up the role or asks to be relieved.
};

// A broker's rules for when to replace the controller. Events and the time go in; it does no I/O.
class ControllerWatch {
 public:
  enum class Move { wait, poll, claim };

  // What the broker knows from the metadata and the store.
  struct View {
    BrokerId controller;              // Not valid if there never was one.
    std::vector<BrokerId> witnesses;  // The unfenced brokers other than the controller, in order of id.
    bool store_reachable = true;
    bool controller_present = true;  // Its session with ZooKeeper lives.
    bool own_claim = false;          // The claim is of this broker's own folder, and nobody acts on it.
  };

  ControllerWatch(BrokerId self, Timing timing, io::Instant now)
      : self_(self), timing_(timing), timer_start_(now), last_tick_(now), claimed_(now) {}

  // There is a new controller, or this broker first learns of one.
  void new_claim(io::Instant now);
  void answered(bool invites_takeover, io::Instant now);
  // Nothing listens at its address.
  void refused() { refused_ = true; }
  // It answered that it is not the controller.
  void disowned(io::Instant now);

  Suspicion suspicion(io::Instant now) const;
  // Whether next_move() may soon have something to say.
  bool uneasy(io::Instant now) const;
  // Call it at least every heartbeat interval. After Move::poll, claim if is_majority().
  Move next_move(const View& view, io::Instant now);

  // `agreeing` counts the challenger.
  static bool is_majority(size_t agreeing, size_t witnesses) { return 2 * agreeing > witnesses; }

 private:
  const BrokerId self_;
  const Timing timing_;
  io::Instant timer_start_;
  io::Instant last_tick_;
  io::Instant claimed_;
  io::Instant lenient_until_;
  std::optional<io::Instant> suspected_since_;
  bool ever_answered_ = false;
  bool refused_ = false;
  bool unwilling_ = false;
  bool store_reachable_ = true;
};

}  // namespace millrace::controller
