#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "base/log.h"
#include "io/clock.h"

namespace millrace::io {

// For log lines that a peer can cause. It passes a burst, then one line a second, and the next line that
// passes says how many were left out. Give each kind of line its own, so that no flood hides another kind.
// Any thread.
class LogLimiter {
 public:
  static constexpr int kBurst = 100;
  static constexpr size_t kLongestLine = 1000;

  explicit LogLimiter(const Clock& clock) : clock_(clock) {}

  template <typename... Args>
  void info(fmt::format_string<Args...> format, Args&&... args) {
    write(log::Level::info, format, fmt::make_format_args(args...));
  }

  template <typename... Args>
  void warn(fmt::format_string<Args...> format, Args&&... args) {
    write(log::Level::warn, format, fmt::make_format_args(args...));
  }

  // How many lines it was given, logged or not.
  int64_t count() const { return count_.load(std::memory_order_relaxed); }

 private:
  void write(log::Level level, fmt::string_view format, fmt::format_args args);
  bool take_turn();

  const Clock& clock_;
  std::atomic<Instant> paid_until_{Instant::min()};  // Each line moves it on by a second.
  std::atomic<uint64_t> left_out_ = 0;
  std::atomic<int64_t> count_ = 0;
};

}  // namespace millrace::io
