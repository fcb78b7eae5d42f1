#include "io/log_limiter.h"

#include <algorithm>
#include <string>

namespace millrace::io {

bool LogLimiter::take_turn() {
  constexpr std::chrono::seconds kInterval{1};
  const Instant now = clock_.now();
  Instant paid = paid_until_.load();
  while (paid <= now + (kBurst - 1) * kInterval) {
    if (paid_until_.compare_exchange_weak(paid, std::max(paid, now) + kInterval)) return true;
  }
  return false;
}

void LogLimiter::write(log::Level level, fmt::string_view format, fmt::format_args args) {
  count_.fetch_add(1, std::memory_order_relaxed);
  if (!take_turn()) {
    ++left_out_;
    return;
  }
  std::string line = fmt::vformat(format, args);
  if (line.size() > kLongestLine) line.replace(kLongestLine, std::string::npos, "...");
  if (const uint64_t left_out = left_out_.exchange(0); left_out > 0)
    line += fmt::format(" ({} more like this were not logged)", left_out);
  log::write(level, "{}", fmt::make_format_args(line));
}

}  // namespace millrace::io
