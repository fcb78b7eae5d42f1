#include "config/load.h"

#include <algorithm>
#include <filesystem>

#include <fmt/format.h>

#include "config/advice.h"
#include "config/entries.h"
#include "config/kraft.h"
#include "config/listeners.h"
#include "config/table.h"
#include "config/text.h"
#include "config/unserved.h"

namespace millrace::config {
namespace {

Result<> apply_served(const Entries& entries, BrokerConfig& config) {
  for (const auto& [name, entry] : entries) {
    const Setting* setting = find_setting(broker_settings(), name);
    if (setting == nullptr) continue;
    const auto value = check_value(*setting, entry.value);
    if (!value) return refuse(entry, "{}", value.error().message);
    if (setting->to_broker != nullptr) setting->to_broker(config, *value);
    config.given[name] = value->text;
  }
  return {};
}

Result<> settle_node_id(const Entries& entries, BrokerConfig& config) {
  const Entry* old_name = find_entry(entries, "broker.id");
  const Entry* new_name = find_entry(entries, "node.id");
  const BrokerId old_id(old_name == nullptr ? -1 : static_cast<int32_t>(*parse_integer(old_name->value)));
  if (old_id.valid()) {
    if (new_name != nullptr && old_id != config.node_id) {
      return refuse(*old_name, "broker.id is {}, but node.id is {} ({}); remove one of them", old_id,
                    config.node_id, new_name->place);
    }
    config.node_id = old_id;
  }
  if (old_name != nullptr || new_name != nullptr) {
    config.given["node.id"] = config.given["broker.id"] = fmt::to_string(config.node_id.value);
  }
  return {};
}

// By their names alone. The folders' locks catch two names that lead to one place.
bool overlap(std::string_view first, std::string_view second) {
  const auto normal = [](std::string_view folder) {
    const std::string path = (std::filesystem::path(folder) / "").lexically_normal().string();
    return path.starts_with('/') || path == "./" || path.starts_with("../") ? path : "./" + path;
  };
  const std::string one = normal(first);
  const std::string other = normal(second);
  return one.starts_with(other) || other.starts_with(one);
}

Result<> settle_log_dir(const Entries& entries, BrokerConfig& config) {
  auto given = entries.find("log.dirs");
  if (given == entries.end()) given = entries.find("log.dir");
  if (given == entries.end()) return {};
  const auto& [name, entry] = *given;
  const auto folders = split_list(entry.value);
  if (folders.empty()) return refuse(entry, "{} is empty; name a folder or remove it", name);
  for (size_t later = 1; later < folders.size(); ++later) {
    for (size_t earlier = 0; earlier < later; ++earlier) {
      if (!overlap(folders[earlier], folders[later])) continue;
      return refuse(entry,
                    "{} lists {} and {}, which are the same or one inside the other; name separate folders",
                    name, in_quotes(folders[earlier]), in_quotes(folders[later]));
    }
  }
  config.log_dirs.assign(folders.begin(), folders.end());
  config.log_dir = folders.front();
  config.given["log.dirs"] = fmt::to_string(fmt::join(folders, ","));
  return {};
}

Result<> check_session_timeouts(const Entries& entries, const BrokerConfig& config) {
  if (config.group_min_session_timeout_ms <= config.group_max_session_timeout_ms) return {};
  const Entry* min = find_entry(entries, "group.min.session.timeout.ms");
  return refuse(min != nullptr ? *min : *find_entry(entries, "group.max.session.timeout.ms"),
                "group.min.session.timeout.ms ({}) must not be above group.max.session.timeout.ms ({})",
                config.group_min_session_timeout_ms, config.group_max_session_timeout_ms);
}

Result<> check_cluster_timing(const Entries& entries, const BrokerConfig& config) {
  constexpr int64_t kFewestHeartbeats = 4;
  const auto either = [&](std::string_view first, std::string_view second) -> const Entry& {
    const Entry* entry = find_entry(entries, first);
    return entry != nullptr ? *entry : *find_entry(entries, second);
  };
  if (!config.zookeeper_connect) return {};
  if (config.broker_session_timeout_ms < kFewestHeartbeats * config.broker_heartbeat_interval_ms) {
    return refuse(
        either("broker.session.timeout.ms", "broker.heartbeat.interval.ms"),
        "broker.session.timeout.ms ({}) must be at least {} times broker.heartbeat.interval.ms ({})",
        config.broker_session_timeout_ms, kFewestHeartbeats, config.broker_heartbeat_interval_ms);
  }
  if (config.replica_fetch_wait_max_ms > config.replica_lag_time_max_ms) {
    return refuse(either("replica.fetch.wait.max.ms", "replica.lag.time.max.ms"),
                  "replica.fetch.wait.max.ms ({}) must not be above replica.lag.time.max.ms ({})",
                  config.replica_fetch_wait_max_ms, config.replica_lag_time_max_ms);
  }
  return {};
}

Result<> settle_inter_broker_listener(const Entries& entries, BrokerConfig& config) {
  const Entry* entry = find_entry(entries, "inter.broker.listener.name");
  const std::string name = entry != nullptr ? uppercase(entry->value) : "PLAINTEXT";
  const bool exists = std::ranges::find(config.listeners, name, &Listener::name) != config.listeners.end();
  if (!exists && entry != nullptr) {
    return refuse(*entry,
                  "inter.broker.listener.name is {}, which is not in listeners; add it there or remove it",
                  in_quotes(entry->value));
  }
  config.inter_broker_listener_name = exists ? name : config.listeners.front().name;
  return {};
}

// A line that has lost its continuation mark may be part of a key or a password, so text is shown
// only if it looks like a name.
std::string unknown_warning(std::string_view name, const Entry& entry) {
  const std::string_view suggestion = suggest_broker_setting(name);
  if (suggestion.empty() && (!name.contains('.') || entry.value.empty())) {
    return fmt::format("{}: not a known setting, ignored", entry.place);
  }
  return fmt::format("{}: unknown setting {}, ignored{}", entry.place, in_quotes(name),
                     did_you_mean(suggestion));
}

bool is_harmless(const Unserved& group, std::string_view name, const Entry& entry,
                 const std::set<std::string>& controllers) {
  return group.remedy.empty() || entry.value.empty() || lowercase(entry.value) == group.harmless ||
         controllers.contains(uppercase(split_listener_prefix(name).listener));
}

// One warning for each unknown name, then one for each reason to ignore known ones.
Result<> judge_unserved(const Entries& entries, Warnings& warnings) {
  const auto controllers = controller_listener_names(entries);
  const auto& groups = unserved_settings();
  std::vector<std::vector<std::string>> ignored(groups.size());
  for (const auto& [name, entry] : entries) {
    if (find_setting(broker_settings(), name) != nullptr) continue;
    const Unserved* group = find_unserved(name);
    if (group == nullptr) {
      warnings.push_back(unknown_warning(name, entry));
    } else if (is_harmless(*group, name, entry, controllers)) {
      ignored[group - groups.data()].push_back(entry.is_variable ? entry.place : log::printable(name));
    } else {
      return refuse(entry, "{} is set, but {}; {}", log::printable(name), group->reason, group->remedy);
    }
  }
  for (size_t i = 0; i < groups.size(); ++i) {
    if (ignored[i].empty()) continue;
    const std::string_view reason =
        groups[i].remedy.empty() ? groups[i].reason : "not served, and harmless as set";
    warnings.push_back(fmt::format("{}: {}", reason, fmt::join(ignored[i], ", ")));
  }
  return {};
}

void warn_of_surprises(const Entries& entries, const BrokerConfig& config, Warnings& warnings) {
  const auto warn = [&](std::string_view name, bool applies, std::string_view what) {
    const Entry* entry = find_entry(entries, name);
    if (entry != nullptr && applies) warnings.push_back(fmt::format("{}: {} {}", entry->place, name, what));
  };
  const bool single = !config.zookeeper_connect;
  warn("offsets.topic.replication.factor", single && config.offsets_topic_replication_factor > 1,
       "is capped at the live brokers: a single node keeps one copy of committed offsets");
  warn("default.replication.factor", single && config.default_replication_factor > 1,
       "is more than a single node can hold, so topics that rely on it cannot be created");
  warn("log.dir", entries.contains("log.dirs"), "has no effect, because log.dirs is set too");
  const auto& advertised = config.listeners.front().advertised;
  warn("advertised.listeners",
       !entries.contains("listeners") && advertised && advertised->host != "localhost" &&
           advertised->host != config.listeners.front().bind.host,
       "is set but listeners is not, so only this machine can connect; set listeners to let others in");
}

}  // namespace

Result<Loaded> load(const Sources& sources) {
  MILLRACE_TRY_VALUE(entries, gather(sources));
  Loaded loaded;
  BrokerConfig& config = loaded.config;
  MILLRACE_TRY(apply_served(entries, config));
  if (config.broker_rack == "") config.broker_rack.reset();
  MILLRACE_TRY(settle_node_id(entries, config));
  MILLRACE_TRY(settle_log_dir(entries, config));
  MILLRACE_TRY(check_session_timeouts(entries, config));
  MILLRACE_TRY(check_single_node(entries, config.node_id));
  MILLRACE_TRY_VALUE(listeners, resolve_listeners(entries));
  config.listeners = std::move(listeners);
  MILLRACE_TRY(settle_inter_broker_listener(entries, config));
  MILLRACE_TRY(check_cluster_timing(entries, config));
  MILLRACE_TRY(judge_unserved(entries, loaded.warnings));
  for (std::string& warning : effect_warnings(broker_settings(), config.given)) {
    loaded.warnings.push_back(std::move(warning));
  }
  warn_of_surprises(entries, config, loaded.warnings);
  return loaded;
}

}  // namespace millrace::config
