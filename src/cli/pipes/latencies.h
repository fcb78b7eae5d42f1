#pragma once

#include <array>
#include <chrono>
#include <cstdint>

namespace millrace::cli {

// A histogram of fixed size, whose percentiles are at most 1% too high.
class Latencies {
 public:
  void add(std::chrono::nanoseconds latency);

  int64_t count() const { return count_; }
  // The least that `share` of them do not exceed. A share of 1 gives the exact maximum.
  std::chrono::nanoseconds percentile(double share) const;

 private:
  // Each doubling is split into 2 to the power of this many buckets.
  static constexpr int kFineBits = 7;

  std::array<int64_t, (64 - kFineBits) << kFineBits> buckets_{};
  int64_t count_ = 0;
  uint64_t longest_ = 0;
};

}  // namespace millrace::cli
