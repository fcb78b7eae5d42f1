#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <vector>

#include "shape.h"

namespace millrace::bench {

// How long the generator waits for any progress before it gives up.
inline constexpr std::chrono::seconds kPatience{30};

// A vector would stall a long run each time that it grew.
using Latencies = std::deque<Clock::duration>;

// What is in flight, and how long it took. The sending thread waits; the clients' threads report.
class Tally {
 public:
  explicit Tally(const Shape& shape)
      : shape_(shape), in_flight_(shape.connections), acknowledged_(shape.connections) {}

  // Waits until the connection has fewer than `window` batches in flight, and counts one more.
  void admit(std::uint32_t connection, std::uint32_t window);
  // Waits for everything admitted, and returns the latencies since the last call.
  Latencies drain();
  // In batches, since the start.
  std::uint64_t acknowledged(std::uint32_t connection);

  void batch_acknowledged(std::uint32_t connection, Clock::time_point intended);
  void record_consumed(Clock::time_point intended);

 private:
  const Shape shape_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::uint32_t> in_flight_;
  std::vector<std::uint64_t> acknowledged_;
  std::uint64_t unacknowledged_ = 0;
  std::uint64_t unconsumed_ = 0;
  Latencies latencies_;
};

}  // namespace millrace::bench
