#include "config/alter.h"

#include <set>

#include <fmt/format.h>

#include "config/advice.h"
#include "config/group_bounds.h"
#include "config/listener_entries.h"
#include "config/table.h"
#include "config/text.h"
#include "config/unserved.h"

namespace millrace::config {
namespace {

const std::vector<Setting>& table_of(Resource resource) {
  if (resource == Resource::group) return group_settings();
  return resource == Resource::topic ? topic_settings() : broker_settings();
}

Result<const Setting*> find_changeable(Resource resource, std::string_view name) {
  const Setting* setting = find_setting(table_of(resource), name);
  if (setting == nullptr && resource == Resource::broker) setting = find_listener_setting(name);
  if (setting != nullptr) {
    if (setting->scope != Scope::start) return setting;
    const bool is_store = setting->name.contains("store.");
    return fail(Errc::invalid_request,
                "{} cannot be changed while the broker runs; set it in the properties file and restart{}",
                log::printable(name), is_store ? ", or replace the store's file, which is read again" : "");
  }
  if (resource == Resource::topic) {
    return fail(Errc::invalid_config, "unknown topic setting {}{}", in_quotes(name),
                did_you_mean(suggest_topic_setting(name)));
  }
  if (resource == Resource::group) {
    return fail(Errc::invalid_config, "{} is not a group setting that Millrace serves; those are {}",
                in_quotes(name), fmt::join(names_of(group_settings()), ", "));
  }
  if (find_unserved(name) != nullptr) {
    return fail(Errc::invalid_config, "{} is a Kafka setting that Millrace does not serve", in_quotes(name));
  }
  return fail(Errc::invalid_config, "unknown broker setting {}{}", in_quotes(name),
              did_you_mean(suggest_broker_setting(name)));
}

Result<Warnings> validate(Resource resource, const Settings& settings) {
  for (const auto& [name, text] : settings) {
    MILLRACE_TRY_VALUE(setting, find_changeable(resource, name));
    MILLRACE_TRY(check_value(*setting, text));
  }
  return effect_warnings(table_of(resource), settings);
}

Result<> check_compaction_lags(const Settings& settings) {
  const auto min = settings.find("min.compaction.lag.ms");
  const auto max = settings.find("max.compaction.lag.ms");
  if (min == settings.end() || max == settings.end()) return {};
  if (parse_integer(trim(min->second)) <= parse_integer(trim(max->second))) return {};
  return fail(Errc::invalid_config, "{} must not be above {}", min->first, max->first);
}

// Items are compared in any case, as they are parsed.
std::string edit_list(std::string_view list, Operation operation, std::string_view change) {
  auto items = split_list(list);
  std::set<std::string> left_out;
  for (const std::string_view item : split_list(change)) {
    if (operation == Operation::append) {
      items.push_back(item);
    } else {
      left_out.insert(lowercase(item));
    }
  }
  std::vector<std::string_view> kept;
  for (const std::string_view item : items) {
    if (left_out.insert(lowercase(item)).second) kept.push_back(item);
  }
  return fmt::to_string(fmt::join(kept, ","));
}

Result<> alter_list(Resource resource, Settings& settings, Operation operation, const std::string& name,
                    std::string_view change) {
  MILLRACE_TRY_VALUE(setting, find_changeable(resource, name));
  if (setting->domain.type != Type::list) {
    return fail(Errc::invalid_config, "{} is not a list, so it cannot be appended to or subtracted from",
                name);
  }
  if (change.size() > kLongestValue) return fail(check_value(*setting, change).error());
  std::string& list = settings.try_emplace(name, setting->default_value.value_or("")).first->second;
  list = edit_list(list, operation, change);
  return {};
}

}  // namespace

Result<Warnings> validate_topic_settings(const Settings& settings) {
  auto warnings = validate(Resource::topic, settings);
  if (warnings) MILLRACE_TRY(check_compaction_lags(settings));
  return warnings;
}

Result<Warnings> validate_dynamic_broker_settings(const Settings& settings) {
  return validate(Resource::broker, settings);
}

Result<Warnings> validate_group_settings(const BrokerConfig& broker, const Settings& settings) {
  auto warnings = validate(Resource::group, settings);
  if (!warnings) return warnings;
  for (const GroupBounds& bounds : group_bounds(broker)) {
    const auto found = settings.find(bounds.name());
    if (found == settings.end()) continue;
    const int64_t value = *parse_integer(trim(found->second));
    if (value >= bounds.min && value <= bounds.max) continue;
    return fail(Errc::invalid_config, "{} must be from {} to {} ({} and {}), not {}", found->first,
                bounds.min, bounds.max, bounds.min_name(), bounds.max_name(), value);
  }
  const GroupConfig group = resolve_group(broker, settings);
  if (group.consumer_heartbeat_interval_ms < group.consumer_session_timeout_ms) return warnings;
  return fail(Errc::invalid_config,
              "consumer.heartbeat.interval.ms ({}) must be below consumer.session.timeout.ms ({})",
              group.consumer_heartbeat_interval_ms, group.consumer_session_timeout_ms);
}

Result<> alter(Resource resource, Settings& settings, Operation operation, const std::string& name,
               std::string_view value) {
  switch (operation) {
    case Operation::set:
      settings.insert_or_assign(name, std::string(value));
      return {};
    case Operation::remove:
      settings.erase(name);
      return {};
    case Operation::append:
    case Operation::subtract:
      return alter_list(resource, settings, operation, name, value);
  }
  return fail(Errc::invalid_request, "unknown operation {} on {}", static_cast<int>(operation),
              in_quotes(name));
}

}  // namespace millrace::config
