#include "cli/pipes/latencies.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace millrace::cli {

void Latencies::add(std::chrono::nanoseconds latency) {
  const auto nanos = static_cast<uint64_t>(std::max<int64_t>(latency.count(), 0));
  const int dropped_bits = std::max(static_cast<int>(std::bit_width(nanos)) - kFineBits - 1, 0);
  ++buckets_[(static_cast<size_t>(dropped_bits) << kFineBits) + (nanos >> dropped_bits)];
  ++count_;
  longest_ = std::max(longest_, nanos);
}

std::chrono::nanoseconds Latencies::percentile(double share) const {
  const auto rank = static_cast<int64_t>(std::ceil(share * static_cast<double>(count_)));
  size_t index = 0;
  for (int64_t seen = buckets_[0]; seen < rank;) seen += buckets_[++index];
  const size_t dropped_bits = std::max<size_t>(index >> kFineBits, 1) - 1;
  const uint64_t top = ((index - (dropped_bits << kFineBits) + 1) << dropped_bits) - 1;
  return std::chrono::nanoseconds(std::min(top, longest_));
}

}  // namespace millrace::cli
