#include "tally.h"

#include <utility>

#include "support.h"

namespace millrace::bench {

void Tally::admit(std::uint32_t connection, std::uint32_t window) {
  std::unique_lock lock(mutex_);
  if (!changed_.wait_for(lock, kPatience, [&] { return in_flight_[connection] < window; })) {
    fail("connection {} got no acknowledgement for {} s", connection, kPatience.count());
  }
  ++in_flight_[connection];
  ++unacknowledged_;
  if (shape_.followed) unconsumed_ += shape_.batch_records;
}

Latencies Tally::drain() {
  std::unique_lock lock(mutex_);
  if (!changed_.wait_for(lock, kPatience, [&] { return unacknowledged_ == 0 && unconsumed_ == 0; })) {
    fail("{} batches were never acknowledged, and {} records never consumed", unacknowledged_, unconsumed_);
  }
  return std::exchange(latencies_, {});
}

std::uint64_t Tally::acknowledged(std::uint32_t connection) {
  const std::lock_guard lock(mutex_);
  return acknowledged_[connection];
}

void Tally::batch_acknowledged(std::uint32_t connection, Clock::time_point intended) {
  const auto now = Clock::now();
  {
    const std::lock_guard lock(mutex_);
    --in_flight_[connection];
    ++acknowledged_[connection];
    --unacknowledged_;
    if (!shape_.followed) latencies_.push_back(now - intended);
  }
  changed_.notify_one();
}

void Tally::record_consumed(Clock::time_point intended) {
  const auto now = Clock::now();
  {
    const std::lock_guard lock(mutex_);
    --unconsumed_;
    latencies_.push_back(now - intended);
  }
  changed_.notify_one();
}

}  // namespace millrace::bench
