#pragma once

#include <cerrno>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string_view>

#include <fmt/core.h>

namespace millrace::bench {

// A run that went wrong has no figures worth keeping, so any thread may end the process.
template <typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  fmt::print(stderr, "{}\n", fmt::format(format, std::forward<Args>(args)...));
  std::_Exit(EXIT_FAILURE);
}

// Passes on the result of a system call that succeeded.
template <typename T>
T checked(T result, std::string_view call) {
  if (result < 0) fail("{}: {}", call, std::strerror(errno));
  return result;
}

template <typename T>
T parse_number(std::string_view text) {
  T value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc{} || end != text.end()) fail("'{}' is not a number in range", text);
  return value;
}

inline void answer(std::string_view json) {
  fmt::print("{}\n", json);
  checked(std::fflush(stdout), "writing the answer");
}

}  // namespace millrace::bench
