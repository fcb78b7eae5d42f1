#pragma once

#include <string>
#include <string_view>

#include <fmt/core.h>

// The process's log, on standard error. Any thread. A message is always one line of plain text.
namespace millrace::log {

enum class Level { debug, info, warn, error, off };

void set_level(Level level);
void write(Level level, fmt::string_view format, fmt::format_args args);

// `text` with control characters and invalid UTF-8 spelled as \xNN.
std::string printable(std::string_view text);

template <typename... Args>
void debug(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::debug, format, fmt::make_format_args(args...));
}

template <typename... Args>
void info(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::info, format, fmt::make_format_args(args...));
}

template <typename... Args>
void warn(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::warn, format, fmt::make_format_args(args...));
}

template <typename... Args>
void error(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::error, format, fmt::make_format_args(args...));
}

}  // namespace millrace::log
