#include <array>
#include <cstdlib>

#include "cli/kit/command.h"
#include "cli/kit/text.h"
#include "cli/kit/units.h"
#include "config/text.h"

namespace millrace::cli::kit {
namespace {

// Java's clients take these. None of them decides which records are written or read, or who may see them.
constexpr std::array kJavaTuning = {
    "client.dns.lookup",        "client.rack",          "connections.max.idle.ms",
    "enable.metrics.push",      "metadata.max.idle.ms", "metadata.recovery.strategy",
    "metric.reporters",         "metrics.num.samples",  "metrics.recording.level",
    "metrics.sample.window.ms", "receive.buffer.bytes", "reconnect.backoff.max.ms",
    "reconnect.backoff.ms",     "send.buffer.bytes",    "socket.connection.setup.timeout.max.ms"};

// A file is often shared with Java programs.
Settings read_without_tuning(const std::string& path) {
  Settings settings = read_settings(path);
  std::vector<std::string_view> left_out;
  for (const char* name : kJavaTuning) {
    if (settings.erase(name) > 0) left_out.emplace_back(name);
  }
  if (!left_out.empty()) complain(fmt::format("these have no effect here: {}", fmt::join(left_out, ", ")));
  return settings;
}

}  // namespace

std::pair<std::string, std::string> split_setting(std::string_view option, std::string_view text) {
  const size_t equals = text.find('=');
  const std::string_view key = config::trim(text.substr(0, equals));
  if (equals == std::string_view::npos || key.empty() || key.find_first_of(" :") != std::string_view::npos) {
    // A password may follow whatever was typed in place of the '='.
    const size_t word = text.find("password");
    const std::string shown = word == std::string_view::npos
                                  ? std::string(text)
                                  : fmt::format("{}password...", text.substr(0, word));
    throw UsageError(std::string(option) + ": " + config::in_quotes(shown) + " is not KEY=VALUE");
  }
  return {config::lowercase(key), std::string(config::trim(text.substr(equals + 1)))};
}

Settings ClientFlags::settings(const Settings& defaults) const {
  Settings merged = {{"default.api.timeout.ms", "5s"},
                     {"socket.connection.setup.timeout.ms", "3s"},
                     {"max.block.ms", "5s"},
                     {"delivery.timeout.ms", "30s"}};
  for (const auto& [name, value] : defaults) merged[name] = value;
  if (const char* named = std::getenv("MILLRACE_BROKERS"); named != nullptr && *named != '\0')
    merged["bootstrap.servers"] = named;
  if (file) {
    for (const auto& [name, value] : read_without_tuning(*file)) merged[name] = value;
  }
  for (const std::string& text : overrides) {
    const auto [name, value] = split_setting("-X", text);
    merged[name] = value;
  }
  if (brokers) merged["bootstrap.servers"] = *brokers;
  for (auto& [name, value] : merged) value = plain_value(name, value);
  return merged;
}

void add_client_flags(Command& command, ClientFlags& flags) {
  command.option("-b,--brokers", flags.brokers, "Else MILLRACE_BROKERS, or 127.0.0.1:9092")
      .shown_as("HOST:PORT,...");
  command.option("-X", flags.overrides, "A client setting; see millrace settings --client")
      .shown_as("KEY=VALUE");
  command.option("-F,--client-config", flags.file, "A Kafka client properties file").shown_as("FILE");
  command.flag("--json", flags.json, "Use JSON, an object on each line");
}

}  // namespace millrace::cli::kit
