#include "base/log.h"

#include <boost/locale/utf.hpp>
#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include "base/log_sink.h"

namespace millrace::log {
namespace {

spdlog::logger& logger() {
  static spdlog::logger instance = [] {
    spdlog::logger made("millrace", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    made.set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %-7l %v", spdlog::pattern_time_type::utc);
    return made;
  }();
  return instance;
}

Sink& sink() {
  static Sink instance;
  return instance;
}

bool json = false;

// Printable text has nothing else that JSON must escape. Some readers end a line at U+2028 or U+2029.
std::string json_escaped(std::string_view text) {
  std::string out;
  for (size_t at = 0; at < text.size(); ++at) {
    const std::string_view rest = text.substr(at);
    if (rest.starts_with("\u2028") || rest.starts_with("\u2029")) {
      out += rest.starts_with("\u2028") ? "\\u2028" : "\\u2029";
      at += 2;
      continue;
    }
    if (rest.front() == '"' || rest.front() == '\\') out += '\\';
    out += rest.front();
  }
  return out;
}

spdlog::level::level_enum to_spdlog(Level level) {
  constexpr spdlog::level::level_enum kLevels[] = {
      spdlog::level::debug, spdlog::level::info, spdlog::level::warn, spdlog::level::err, spdlog::level::off};
  return kLevels[static_cast<int>(level)];
}

}  // namespace

void set_level(Level level) { logger().set_level(to_spdlog(level)); }

void set_sink(Sink replacement) { sink() = std::move(replacement); }

void use_json() {
  json = true;
  logger().set_pattern(R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l","message":"%v"})",
                       spdlog::pattern_time_type::utc);
}

bool uses_json() { return json; }

void write(Level level, fmt::string_view format, fmt::format_args args) {
  if (!logger().should_log(to_spdlog(level))) return;
  const std::string message = printable(fmt::vformat(format, args));
  if (sink()) return sink()(level, message);
  logger().log(to_spdlog(level), json ? json_escaped(message) : message);
}

std::string printable(std::string_view text) {
  namespace utf = boost::locale::utf;
  std::string out;
  for (auto next = text.begin(); next != text.end();) {
    const auto start = next;
    const utf::code_point code = utf::utf_traits<char>::decode(next, text.end());
    if (code < 0x20 || (code >= 0x7f && code < 0xa0) || !utf::is_valid_codepoint(code)) {
      out += fmt::format("\\x{:02x}", static_cast<uint8_t>(*start));
      next = start + 1;
    } else {
      out.append(start, next);
    }
  }
  return out;
}

}  // namespace millrace::log
