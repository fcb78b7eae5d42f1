#include "controller/configs.h"

#include <charconv>
#include <set>
#include <utility>

#include "controller/items.h"
#include "controller/policy.h"
#include "metadata/topic_name.h"

namespace millrace::controller {
namespace {

using metadata::Configs;

Result<Configs> edited(const Configs& current, const ConfigChange& change) {
  Configs next = change.replaces_all ? Configs() : current;
  std::set<std::string_view> seen;
  for (const auto& [name, operation, value] : change.steps) {
    if (!seen.insert(name).second) {
      return fail(Errc::invalid_request, "The request changes {} more than once.", in_quotes(name));
    }
    if (!value && operation != config::Operation::remove) {
      return fail(Errc::invalid_request, "Setting {} has no value.", in_quotes(name));
    }
    MILLRACE_TRY(config::alter(change.resource, next, operation, name, value.value_or("")));
  }
  return next;
}

template <typename ConfigRecord, typename Owner>
Result<> record_difference(Draft& draft, const Owner& owner, const std::string& subject,
                           const Configs& current, const Configs& next) {
  std::vector<metadata::Record> records;
  std::vector<std::string> events;
  bool moves_partitions = false;
  const auto note = [&](const std::string& name, const std::optional<std::string>& value) {
    records.emplace_back(ConfigRecord{owner, name, value});
    events.push_back(fmt::format("{}: {} {}", subject, value ? "set" : "removed", name));
    moves_partitions = moves_partitions || name == kMinIsrSetting || name == kUncleanElectionSetting;
  };
  for (const auto& [name, value] : current) {
    if (!next.contains(name)) note(name, std::nullopt);
  }
  for (const auto& [name, value] : next) {
    if (const auto old = current.find(name); old == current.end() || old->second != value) note(name, value);
  }
  MILLRACE_TRY(draft.add_if_room(records));
  for (std::string& event : events) draft.report(std::move(event));
  if (moves_partitions) draft.set_needs_reconcile(true);
  return {};
}

Result<> alter_topic(Draft& draft, const ConfigChange& change) {
  if (change.name.empty()) return fail(Errc::invalid_request, "Name the topic whose settings are to change.");
  MILLRACE_TRY(metadata::check_topic_name(change.name));
  const metadata::Topic* topic = draft.image().find_topic(change.name);
  if (topic == nullptr) return unknown_topic(change.name);
  MILLRACE_TRY_VALUE(next, edited(topic->configs, change));
  MILLRACE_TRY_VALUE(warnings, config::validate_topic_settings(next));
  const std::string subject = "topic " + change.name;
  MILLRACE_TRY(
      record_difference<metadata::TopicConfigRecord>(draft, topic->id, subject, topic->configs, next));
  draft.warn(subject, warnings);
  return {};
}

Result<> alter_broker(Draft& draft, const ConfigChange& change) {
  MILLRACE_TRY_VALUE(broker, parse_broker_resource(change.name));
  if (broker.valid() && draft.image().find_broker(broker) == nullptr) {
    return fail(Errc::invalid_request, "Broker {} is not in the cluster.", broker);
  }
  const Configs& current = draft.image().broker_configs(broker);
  MILLRACE_TRY_VALUE(next, edited(current, change));
  for (const char* shared : {kMinIsrSetting, kUncleanElectionSetting}) {
    if (broker.valid() && next.contains(shared)) {
      return fail(Errc::invalid_config, "{} cannot differ between brokers: set it for a topic or for all.",
                  shared);
    }
  }
  MILLRACE_TRY_VALUE(warnings, config::validate_dynamic_broker_settings(next));
  const std::string subject = broker.valid() ? fmt::format("broker {}", broker) : "all brokers";
  MILLRACE_TRY(record_difference<metadata::BrokerConfigRecord>(draft, broker, subject, current, next));
  draft.warn(subject, warnings);
  return {};
}

Result<> alter_group(Draft& draft, const config::BrokerConfig& config, const ConfigChange& change) {
  if (change.name.empty() || change.name.size() > INT16_MAX) {
    return fail(Errc::invalid_request, "Name the group whose settings are to change, in 1 to {} bytes.",
                INT16_MAX);
  }
  const Configs& current = draft.image().group_configs(change.name);
  MILLRACE_TRY_VALUE(next, edited(current, change));
  if (next == current) return {};
  MILLRACE_TRY(config::validate_group_settings(config, next));
  if (draft.image().level() < metadata::kGroupConfigsLevel) {
    return fail(Errc::invalid_request,
                "Group settings need metadata level {} and the cluster is at {}: upgrade every broker first.",
                metadata::kGroupConfigsLevel, draft.image().level());
  }
  return record_difference<metadata::GroupConfigRecord>(draft, change.name, "group " + in_quotes(change.name),
                                                        current, next);
}

}  // namespace

Result<BrokerId> parse_broker_resource(std::string_view name) {
  if (name.empty()) return BrokerId();
  BrokerId id;
  const auto [stop, error] = std::from_chars(name.data(), name.data() + name.size(), id.value);
  if (error == std::errc() && stop == name.data() + name.size() && id.valid()) return id;
  return fail(Errc::invalid_request, "{} is not a broker id.", in_quotes(name));
}

Outcomes<> alter_configs(Draft& draft, const std::vector<ConfigChange>& changes,
                         const config::BrokerConfig& config) {
  size_t steps = 0;
  for (const ConfigChange& change : changes) steps += change.steps.size();
  if (steps > kMaxConfigChangesPerRequest) {
    return refuse_all<void>(
        changes.size(),
        {Errc::policy_violation, fmt::format("One request may change {} settings; this one has {}.",
                                             kMaxConfigChangesPerRequest, steps)});
  }
  return decide_each<void>(
      changes,
      [](const ConfigChange& change) { return std::pair(change.resource, std::string_view(change.name)); },
      [&](const ConfigChange& change) {
        if (change.resource == config::Resource::group) return alter_group(draft, config, change);
        return change.resource == config::Resource::topic ? alter_topic(draft, change)
                                                          : alter_broker(draft, change);
      });
}

}  // namespace millrace::controller
