#pragma once

#include <sys/random.h>

#include "base/check.h"
#include "io/clock.h"
#include "io/random.h"

namespace millrace::io {

class SystemClock final : public Clock {
 public:
  Instant now() const override { return std::chrono::steady_clock::now(); }
  int64_t wall_ms() const override {
    return std::chrono::duration_cast<Millis>(std::chrono::system_clock::now().time_since_epoch()).count();
  }
};

class SystemRandom final : public Random {
 public:
  uint64_t next() override {
    uint64_t value = 0;
    MILLRACE_CHECK(getrandom(&value, sizeof value, 0) == sizeof value);
    return value;
  }
};

}  // namespace millrace::io
