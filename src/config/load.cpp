#include "config/load.h"

#include <algorithm>

#include <fmt/format.h>

#include "config/advice.h"
#include "config/entries.h"
#include "config/group_bounds.h"
#include "config/kraft.h"
#include "config/limits.h"
#include "config/listener_entries.h"
#include "config/listeners.h"
#include "config/secure.h"
#include "config/table.h"
#include "config/text.h"
#include "config/unserved.h"

namespace millrace::config {
namespace {

Result<> apply_served(const Entries& entries, BrokerConfig& config) {
  for (const auto& [name, entry] : entries) {
    const Setting* setting = find_setting(broker_settings(), name);
    if (setting == nullptr || (setting->blank_is_unset && entry.value.empty())) continue;
    const auto value = check_value(*setting, entry.value);
    if (!value) return refuse(entry, "{}", value.error().message);
    if (setting->to_broker != nullptr) setting->to_broker(config, *value);
    config.given[name] = setting->is_secret() ? "" : value->text;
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

// A path's names, after "/" or ".".
std::vector<std::string_view> steps_of(std::string_view path) {
  std::vector<std::string_view> steps{path.starts_with('/') ? "/" : "."};
  for (size_t from = 0; from < path.size();) {
    const std::string_view step = path.substr(from, path.find('/', from) - from);
    from += step.size() + 1;
    if (step == ".." && steps.size() > 1 && steps.back() != "..") {
      steps.pop_back();
    } else if (step == ".." && steps.back() == ".") {
      steps.back() = step;
    } else if (!step.empty() && step != ".") {
      steps.push_back(step);
    }
  }
  return steps;
}

// By their names alone. The folders' locks catch two names that lead to one place.
bool overlap(std::string_view first, std::string_view second) {
  const auto one = steps_of(first);
  const auto other = steps_of(second);
  const auto [left, right] = std::ranges::mismatch(one, other);
  return left == one.end() || right == other.end();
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

// The defaults agree with each other, so at least one of the two was given.
const Entry& either(const Entries& entries, std::string_view first, std::string_view second) {
  const Entry* entry = find_entry(entries, first);
  return entry != nullptr ? *entry : *find_entry(entries, second);
}

Result<> check_order(const Entries& entries, std::string_view low_name, int64_t low,
                     std::string_view high_name, int64_t high) {
  if (low <= high) return {};
  return refuse(either(entries, low_name, high_name), "{} ({}) must not be above {} ({})", low_name, low,
                high_name, high);
}

Result<> check_group_timing(const Entries& entries, const BrokerConfig& config) {
  MILLRACE_TRY(check_order(entries, "group.min.session.timeout.ms", config.group_min_session_timeout_ms,
                           "group.max.session.timeout.ms", config.group_max_session_timeout_ms));
  for (const GroupBounds& bounds : group_bounds(config)) {
    MILLRACE_TRY(check_order(entries, bounds.min_name(), bounds.min, bounds.default_name(), bounds.fallback));
    MILLRACE_TRY(check_order(entries, bounds.default_name(), bounds.fallback, bounds.max_name(), bounds.max));
  }
  if (config.group_consumer_heartbeat_interval_ms < config.group_consumer_session_timeout_ms) return {};
  return refuse(
      either(entries, "group.consumer.heartbeat.interval.ms", "group.consumer.session.timeout.ms"),
      "group.consumer.heartbeat.interval.ms ({}) must be below group.consumer.session.timeout.ms ({})",
      config.group_consumer_heartbeat_interval_ms, config.group_consumer_session_timeout_ms);
}

bool lists_protocol(const BrokerConfig& config, std::string_view protocol) {
  const auto given = config.given.find("group.coordinator.rebalance.protocols");
  return given != config.given.end() && given->second.contains(protocol);
}

Result<> check_group_lists(const Entries& entries, const BrokerConfig& config) {
  const auto protocols = entries.find("group.coordinator.rebalance.protocols");
  if (protocols != entries.end() && !lists_protocol(config, "classic")) {
    return refuse(protocols->second, "group.coordinator.rebalance.protocols must have classic");
  }
  if (!config.group_consumer_assignors.empty()) return {};
  return refuse(entries.find("group.consumer.assignors")->second,
                "group.consumer.assignors is empty; name an assignor or remove it");
}

Result<> check_cluster_timing(const Entries& entries, const BrokerConfig& config) {
  constexpr int64_t kFewestHeartbeats = 4;
  if (!config.zookeeper_connect) return {};
  if (config.broker_session_timeout_ms < kFewestHeartbeats * config.broker_heartbeat_interval_ms) {
    return refuse(
        either(entries, "broker.session.timeout.ms", "broker.heartbeat.interval.ms"),
        "broker.session.timeout.ms ({}) must be at least {} times broker.heartbeat.interval.ms ({})",
        config.broker_session_timeout_ms, kFewestHeartbeats, config.broker_heartbeat_interval_ms);
  }
  return check_order(entries, "replica.fetch.wait.max.ms", config.replica_fetch_wait_max_ms,
                     "replica.lag.time.max.ms", config.replica_lag_time_max_ms);
}

// A line that has lost its continuation mark may be part of a key or a password, so text is shown
// only if it looks like a name.
std::string unknown_warning(std::string_view name, const Entry& entry) {
  for (const Setting& setting : broker_settings()) {
    if (!setting.is_secret() || !name.contains(setting.name) || name.ends_with(setting.name)) continue;
    return fmt::format("{}: not a known setting, ignored; is the = after {} missing?", entry.place,
                       setting.name);
  }
  const std::string_view suggestion = suggest_broker_setting(name);
  if (suggestion.empty() && (!name.contains('.') || entry.value.empty())) {
    return fmt::format("{}: not a known setting, ignored", entry.place);
  }
  return fmt::format("{}: unknown setting {}, ignored{}", entry.place, in_quotes(name),
                     did_you_mean(suggestion));
}

bool is_harmless(const Unserved& group, const Entry& entry, const BrokerConfig& config) {
  return group.remedy.empty() || entry.value.empty() || lowercase(entry.value) == lowercase(group.harmless) ||
         (group.only_if_secured && !is_secured(config));
}

// One warning for each unknown name, then one for each reason to ignore known ones.
Result<> judge_unserved(const Entries& entries, const BrokerConfig& config, Warnings& warnings) {
  const auto& groups = unserved_settings();
  std::vector<std::vector<std::string>> ignored(groups.size());
  for (const auto& [name, entry] : entries) {
    if (find_setting(broker_settings(), name) != nullptr) continue;
    const Unserved* group = find_unserved(name);
    if (group == nullptr) {
      warnings.push_back(unknown_warning(name, entry));
    } else if (is_harmless(*group, entry, config)) {
      ignored[group - groups.data()].push_back(as_written(name, entry));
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

// Quotes, brackets, a home folder, another separator or a comment: all would become part of a folder's name.
bool has_foreign_syntax(const std::string& folder) {
  return folder.find_first_of("\"'[~") == 0 || folder.contains(';') || folder.contains(" #");
}

void warn_of_surprises(const Entries& entries, const BrokerConfig& config, Warnings& warnings) {
  const auto warn = [&](std::string_view name, bool applies, std::string_view what) {
    const Entry* entry = find_entry(entries, name);
    if (entry != nullptr && applies) warnings.push_back(fmt::format("{}: {} {}", entry->place, name, what));
  };
  const bool single = !config.zookeeper_connect;
  warn("offsets.topic.replication.factor", single && config.offsets_topic_replication_factor > 1,
       "is capped at the live brokers: a single node keeps one copy of committed offsets");
  warn("transaction.state.log.replication.factor",
       single && config.transaction_state_log_replication_factor > 1,
       "is capped at the live brokers: a single node keeps one copy of the state of transactions");
  warn("group.coordinator.rebalance.protocols",
       lists_protocol(config, "streams") || lists_protocol(config, "share"),
       "has streams or share, which Millrace does not serve");
  warn("log.cleaner.enable", !config.log_cleaner_enable,
       "is false, so compacted topics, the internal ones too, grow for ever");
  warn("default.replication.factor", single && config.default_replication_factor > 1,
       "is more than a single node can hold, so topics that rely on it cannot be created");
  warn("log.dir", entries.contains("log.dirs"), "has no effect, because log.dirs is set too");
  for (const std::string& folder : config.data_folders()) {
    warn(entries.contains("log.dirs") ? "log.dirs" : "log.dir", has_foreign_syntax(folder),
         fmt::format("names the folder {}, letter for letter; write plain paths with commas between them",
                     in_quotes(folder)));
  }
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
  MILLRACE_TRY(check_group_timing(entries, config));
  MILLRACE_TRY(check_group_lists(entries, config));
  MILLRACE_TRY(check_single_node(entries, config.node_id));
  MILLRACE_TRY_VALUE(listeners, resolve_listeners(entries));
  config.listeners = std::move(listeners);
  MILLRACE_TRY_VALUE(inter_broker, choose_inter_broker_listener(entries, config.listeners));
  config.inter_broker_listener_name = std::move(inter_broker);
  MILLRACE_TRY(check_cluster_timing(entries, config));
  MILLRACE_TRY_VALUE(scoped, take_listener_entries(entries, config, loaded.warnings));
  MILLRACE_TRY(judge_unserved(entries, config, loaded.warnings));
  MILLRACE_TRY(settle_security(entries, scoped, config, loaded.warnings));
  MILLRACE_TRY(settle_connection_limits(entries, scoped, config));
  for (std::string& warning : effect_warnings(broker_settings(), config.given)) {
    loaded.warnings.push_back(std::move(warning));
  }
  warn_of_surprises(entries, config, loaded.warnings);
  return loaded;
}

Result<ZooKeeperLogin> load_zookeeper_login(const Sources& sources) {
  MILLRACE_TRY_VALUE(entries, gather(sources));
  std::erase_if(entries, [](const auto& named) {
    return named.first != "zookeeper.digest" && named.first != "zookeeper.set.acl";
  });
  BrokerConfig config;
  config.zookeeper_set_acl = find_entry(entries, "zookeeper.digest") != nullptr;
  MILLRACE_TRY(apply_served(entries, config));
  MILLRACE_TRY(check_zookeeper_login(entries, config));
  return ZooKeeperLogin{config.zookeeper_digest.value_or(""), config.zookeeper_set_acl};
}

}  // namespace millrace::config
