#include "config/entries.h"

#include <algorithm>

#include "base/log.h"
#include "config/properties.h"
#include "config/text.h"

namespace millrace::config {
namespace {

constexpr std::string_view kPrefix = "KAFKA_";

// Kubernetes and Docker links describe a service called kafka or kafka-something in variables like these.
bool describes_service(std::string_view variable, std::string_view value) {
  if (variable.ends_with("_SERVICE_HOST") || variable.contains("_SERVICE_PORT")) return true;
  if (variable.ends_with("_PORT")) return value.contains("://");
  return variable.contains("_PORT_") && (variable.contains("_TCP") || variable.contains("_UDP"));
}

bool names_setting(std::string_view variable, std::string_view value) {
  return variable.starts_with(kPrefix) && variable != "KAFKA_HOME" && variable != "KAFKA_VERSION" &&
         !describes_service(variable, value);
}

std::string setting_name(std::string_view variable) {
  std::string name;
  for (variable.remove_prefix(kPrefix.size()); !variable.empty();) {
    const size_t underscores = std::min({variable.find_first_not_of('_'), variable.size(), size_t{3}});
    name += underscores == 0 ? variable.front() : "._-"[underscores - 1];
    variable.remove_prefix(std::max(underscores, size_t{1}));
  }
  return lowercase(name);
}

Result<> add_file(const PropertiesFile& file, Entries& entries) {
  const std::string name = log::printable(file.name);
  MILLRACE_TRY_VALUE(properties, parse_properties(name, file.text));
  for (const Property& property : properties) {
    entries[property.key] = {std::string(trim(property.value)), fmt::format("{}:{}", name, property.line)};
  }
  return {};
}

void add_environment(const std::vector<std::string>& environment, Entries& entries) {
  Entries found;
  for (const std::string_view assignment : environment) {
    const size_t equals = assignment.find('=');
    if (equals == std::string_view::npos) continue;
    const std::string_view variable = assignment.substr(0, equals);
    const std::string_view value = trim(assignment.substr(equals + 1));
    if (names_setting(variable, value)) {
      found[setting_name(variable)] = {std::string(value), log::printable(variable), true};
    } else if (variable == "CLUSTER_ID" && !value.empty()) {
      found.try_emplace("cluster.id", Entry{std::string(value), std::string(variable), true});
    }
  }
  for (auto& [name, entry] : found) entries[name] = std::move(entry);
}

Result<> add_overrides(const std::vector<std::string>& overrides, Entries& entries) {
  for (size_t i = 0; i < overrides.size(); ++i) {
    const std::string_view assignment = overrides[i];
    const size_t equals = assignment.find('=');
    const std::string name(trim(assignment.substr(0, equals)));
    // Counted rather than shown, for it may hold a secret.
    if (equals == std::string_view::npos || name.empty()) {
      return fail(Errc::invalid_config, "--override number {} must have the form key=value", i + 1);
    }
    entries[name] = {std::string(trim(assignment.substr(equals + 1))), "--override"};
  }
  return {};
}

}  // namespace

Result<Entries> gather(const Sources& sources) {
  Entries entries;
  if (sources.file) MILLRACE_TRY(add_file(*sources.file, entries));
  add_environment(sources.environment, entries);
  MILLRACE_TRY(add_overrides(sources.overrides, entries));
  return entries;
}

const Entry* find_entry(const Entries& entries, std::string_view name) {
  const auto found = entries.find(name);
  return found == entries.end() || found->second.value.empty() ? nullptr : &found->second;
}

std::string as_written(std::string_view name, const Entry& entry) {
  return entry.is_variable ? entry.place : log::printable(name);
}

}  // namespace millrace::config
