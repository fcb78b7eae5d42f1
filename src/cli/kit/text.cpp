#include "cli/kit/text.h"

#include <cstdio>

#include "base/log.h"
#include "cli/kit/progress.h"
#include "io/real/terminal.h"

namespace millrace::cli::kit {

void say(std::string_view line) {
  Progress::clear();
  std::puts(log::printable(line).c_str());
}

void note(std::string_view line) {
  Progress::clear();
  std::fflush(stdout);
  std::fputs((log::printable(line) + '\n').c_str(), stderr);
}

void complain(std::string_view cause) { note(fmt::format("millrace: {}", cause)); }

std::string counted(int64_t count, std::string_view noun, std::string_view plural) {
  if (count == 1) return fmt::format("1 {}", noun);
  return plural.empty() ? fmt::format("{} {}s", count, noun) : fmt::format("{} {}", count, plural);
}

bool input_is_terminal() { return io::is_terminal(stdin); }

bool output_is_terminal() { return io::is_terminal(stdout); }

}  // namespace millrace::cli::kit
