#pragma once

#include <string>
#include <utility>
#include <vector>

#include "base/log.h"

namespace millrace::sim {

// Broken promises, in the order in which they were seen. Each starts with the name of its check.
class Violations {
 public:
  template <typename... Args>
  void add(std::string_view check, fmt::format_string<Args...> format, Args&&... args) {
    constexpr size_t kKept = 10;  // One cause soon has hundreds of effects.
    if (all_.size() == kKept) return;
    all_.push_back(fmt::format("{}: {}", check, fmt::format(format, std::forward<Args>(args)...)));
    log::error("VIOLATION {}", all_.back());
  }

  const std::vector<std::string>& all() const { return all_; }
  bool empty() const { return all_.empty(); }
  std::vector<std::string> take() { return std::exchange(all_, {}); }

 private:
  std::vector<std::string> all_;
};

}  // namespace millrace::sim
