#pragma once

#include <algorithm>
#include <vector>

#include "io/future.h"
#include "io/runtime.h"

namespace millrace::controller {

// Finds out whether the data loops still run, by giving each something to do. On the control loop.
class LoopPulse {
 public:
  explicit LoopPulse(io::Runtime& runtime) : runtime_(runtime) {}

  // For how long the slowest loop has not answered. Only time in which the caller itself ran is counted:
  // at most `step` for each call.
  io::Duration stuck_for(io::Duration step) {
    const io::Instant now = runtime_.clock.now();
    const io::Duration passed = std::min(now - std::exchange(last_call_, now), step);
    if (!std::ranges::all_of(pings_, &io::Future<io::Done>::ready)) return stuck_for_ += passed;
    pings_.clear();
    for (io::Loop* loop : runtime_.loops) pings_.push_back(io::run_on(*loop, [] {}));
    return stuck_for_ = {};
  }

 private:
  io::Runtime& runtime_;
  std::vector<io::Future<io::Done>> pings_;
  io::Instant last_call_;
  io::Duration stuck_for_{};
};

}  // namespace millrace::controller
