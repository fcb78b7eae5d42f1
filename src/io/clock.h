#pragma once

#include <chrono>
#include <cstdint>

namespace millrace::io {

using Duration = std::chrono::nanoseconds;
using Millis = std::chrono::milliseconds;
using Instant = std::chrono::time_point<std::chrono::steady_clock, Duration>;

// Any thread.
class Clock {
 public:
  virtual ~Clock() = default;

  // Never goes back. For deadlines.
  virtual Instant now() const = 0;
  // Milliseconds since 1970. For timestamps that are stored or sent.
  virtual int64_t wall_ms() const = 0;
};

}  // namespace millrace::io
