#pragma once

// What makes each example a program. None of it is about Millrace.

#include <algorithm>
#include <csignal>
#include <iostream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace example {

using Arguments = std::vector<std::string>;

inline volatile std::sig_atomic_t stopping = 0;

// From now on Ctrl-C and SIGTERM only set `stopping`.
inline void stop_gently() {
  for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, [](int) { stopping = 1; });
}

// The examples' stand-in for real work. Records come from others, so only plain ASCII reaches the terminal.
inline void print_line(std::string_view text) {
  std::string line(text);
  std::ranges::replace_if(line, [](char c) { return c < ' ' || c > '~'; }, '?');
  if (!(std::cout << line + '\n' << std::flush)) throw std::runtime_error("cannot write the output");
}

// Calls `body` with one argument for each word of `usage`, and returns the exit code.
inline int run(int argc, char** argv, std::string_view usage, void (*body)(const Arguments&)) {
  if (argc != std::ranges::count(usage, ' ') + 2) {
    std::cerr << "usage: " << argv[0] << ' ' << usage << '\n';
    return 2;
  }
  try {
    body(Arguments(argv + 1, argv + argc));
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}

}  // namespace example
