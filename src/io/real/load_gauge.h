#pragma once

#include <chrono>

#include "io/clock.h"

namespace millrace::io {

// Whether a thread has time to spare, from how much of the latest period it spent waiting.
class LoadGauge {
 public:
  static constexpr Duration kPeriod = std::chrono::milliseconds(20);

  explicit LoadGauge(Instant now) : period_start_(now) {}

  // The two bounds lie apart, so that shedding work does not at once make it take the work back.
  void note_wait(Instant from, Instant to) {
    waited_ += to - from;
    const Duration elapsed = to - period_start_;
    if (elapsed < kPeriod) return;
    has_time_ = has_time_ ? waited_ * 4 > elapsed : waited_ * 5 > elapsed * 3;
    period_start_ = to;
    waited_ = {};
  }

  bool has_time() const { return has_time_; }

 private:
  Instant period_start_;
  Duration waited_{};
  bool has_time_ = true;
};

}  // namespace millrace::io
