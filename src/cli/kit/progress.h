#pragma once

#include <chrono>
#include <string_view>

namespace millrace::cli::kit {

// One line of standard error that is drawn over and over, and wiped at the end. It shows only on a terminal,
// and only once the work has lasted half a second.
class Progress {
 public:
  Progress();
  Progress(const Progress&) = delete;
  ~Progress() { clear(); }

  // Whether show() would draw now. It reads the clock: ask before building a line, not for every record.
  bool due() const;
  void show(std::string_view line);
  // Wipes the line, so that something else can be printed.
  static void clear();

 private:
  bool on_terminal_;
  std::chrono::steady_clock::time_point next_;
};

}  // namespace millrace::cli::kit
