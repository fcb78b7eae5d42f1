#include "io/real/secret_prompt.h"

#include <array>
#include <csignal>
#include <cstdio>

#include <termios.h>
#include <unistd.h>

namespace millrace::io {
namespace {

constexpr std::array kEndingSignals{SIGINT, SIGTERM, SIGHUP, SIGQUIT};

termios echoing;

void restore_and_end(int number) {
  tcsetattr(STDIN_FILENO, TCSANOW, &echoing);
  std::signal(number, SIG_DFL);
  std::raise(number);
}

}  // namespace

Result<std::string> ask_secret(std::string_view prompt) {
  if (tcgetattr(STDIN_FILENO, &echoing) != 0)
    return fail(Errc::io_failure, "standard input is not a terminal");
  std::array<void (*)(int), kEndingSignals.size()> handlers{};
  for (size_t i = 0; i < handlers.size(); ++i) handlers[i] = std::signal(kEndingSignals[i], restore_and_end);
  termios silent = echoing;
  silent.c_lflag &= ~static_cast<tcflag_t>(ECHO);
  // What was typed ahead has been shown, so it is dropped.
  const bool is_silent = tcsetattr(STDIN_FILENO, TCSAFLUSH, &silent) == 0;

  std::string line;
  int letter = EOF;
  if (is_silent) {
    fmt::print(stderr, "{}", prompt);
    while ((letter = std::getchar()) != EOF && letter != '\n') line += static_cast<char>(letter);
    fmt::print(stderr, "\n");
  }
  tcsetattr(STDIN_FILENO, TCSANOW, &echoing);
  for (size_t i = 0; i < handlers.size(); ++i) std::signal(kEndingSignals[i], handlers[i]);
  if (!is_silent) return fail(Errc::io_failure, "the terminal cannot hide what is typed");
  if (letter == EOF) return fail(Errc::io_failure, "the input ended before the end of the line");
  return line;
}

}  // namespace millrace::io
