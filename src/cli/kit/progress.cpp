#include "cli/kit/progress.h"

#include <atomic>
#include <cstdio>

#include <fmt/format.h>

#include "base/log.h"
#include "io/real/terminal.h"

namespace millrace::cli::kit {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr const char* kWipeLine = "\r\x1b[K";

std::atomic<bool> drawn = false;

}  // namespace

Progress::Progress() : on_terminal_(io::is_terminal(stderr)), next_(Clock::now() + 500ms) {}

bool Progress::due() const { return on_terminal_ && Clock::now() >= next_; }

void Progress::show(std::string_view line) {
  if (!due()) return;
  next_ = Clock::now() + 100ms;
  drawn = true;
  // A line that wraps could not be wiped.
  const std::string fitted =
      fmt::format("{}{:.{}}", kWipeLine, log::printable(line), io::terminal_width(stderr) - 1);
  std::fputs(fitted.c_str(), stderr);
}

void Progress::clear() {
  if (drawn && drawn.exchange(false)) std::fputs(kWipeLine, stderr);
}

}  // namespace millrace::cli::kit
