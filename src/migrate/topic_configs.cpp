#include "migrate/topic_configs.h"

#include <array>

#include "config/table.h"
#include "protocol/describe_configs.h"

namespace millrace::migrate {
namespace {

constexpr int8_t kTopicResource = 2;
constexpr size_t kMostInRequest = 200;

// These decide which records a topic takes and keeps, so another cluster's defaults must not change them.
constexpr std::array<std::string_view, 11> kKeptEvenIfInherited = {"cleanup.policy",
                                                                   "compression.type",
                                                                   "delete.retention.ms",
                                                                   "max.compaction.lag.ms",
                                                                   "max.message.bytes",
                                                                   "message.timestamp.after.max.ms",
                                                                   "message.timestamp.before.max.ms",
                                                                   "message.timestamp.type",
                                                                   "min.compaction.lag.ms",
                                                                   "retention.bytes",
                                                                   "retention.ms"};

const config::Setting* setting_named(std::string_view name) {
  return config::find_setting(config::topic_settings(), name);
}

// They name a cluster's own brokers, and its tools set them for the time of a move.
bool is_throttle(std::string_view name) { return name.ends_with(".throttled.replicas"); }

// Brokers differ in how they spell a value.
bool is_same(std::string_view name, std::string_view left, std::string_view right) {
  const config::Setting* setting = setting_named(name);
  if (left == right || setting == nullptr) return left == right;
  const auto first = config::parse_value(setting->domain, left);
  const auto second = config::parse_value(setting->domain, right);
  return first && second && first->number == second->number && first->real == second->real;
}

std::optional<std::string> reason_to_leave(const std::string& name, const std::string& text,
                                           int16_t replicas) {
  if (is_throttle(name)) return "it names brokers of the source";
  const config::Setting* setting = setting_named(name);
  if (setting == nullptr) return "Millrace has no such config";
  const Result<config::Value> value = config::check_value(*setting, text);
  if (!value) return value.error().message;
  if (name == "min.insync.replicas" && value->number > replicas)
    return fmt::format("the copy's replication factor is {}", replicas);
  return std::nullopt;
}

ErrorCode code_of(const protocol::DescribeConfigsResponse& response) {
  for (const auto& result : response.results) {
    if (client::is_retriable(result.error_code)) return result.error_code;
  }
  return ErrorCode::none;
}

}  // namespace

ConfigPlan plan_configs(const Configs& source, const Settings& given, int16_t replicas) {
  ConfigPlan plan{.own = given};
  for (const auto& [name, value] : source) {
    const bool matters = value.overridden || std::ranges::count(kKeptEvenIfInherited, name) > 0;
    if (!matters || given.contains(name)) continue;
    if (const auto reason = reason_to_leave(name, value.text, replicas)) {
      plan.remarks.push_back(fmt::format("{}={} is not copied: {}", name, value.text, *reason));
      continue;
    }
    (value.overridden ? plan.own : plan.inherited)[name] = value.text;
    if (setting_named(name)->effect == config::Effect::stored)
      plan.remarks.push_back(fmt::format("{}={} is copied, but has no effect on Millrace", name, value.text));
  }
  return plan;
}

client::admin::ConfigChanges changes_for(const ConfigPlan& plan, const Configs& target) {
  client::admin::ConfigChanges changes;
  for (const auto& [name, text] : plan.own) {
    const auto has = target.find(name);
    if (has == target.end() || !has->second.overridden || !is_same(name, text, has->second.text))
      changes[name] = text;
  }
  for (const auto& [name, text] : plan.inherited) {
    const auto has = target.find(name);
    if (has == target.end() || !is_same(name, text, has->second.text)) changes[name] = text;
  }
  for (const auto& [name, value] : target) {
    if (value.overridden && !plan.own.contains(name) && !plan.inherited.contains(name) && !is_throttle(name))
      changes[name] = std::nullopt;
  }
  return changes;
}

bool compacts(const Configs& configs) {
  const auto policy = configs.find("cleanup.policy");
  return policy != configs.end() && policy->second.text.contains("compact");
}

io::Task<Outcome<std::map<std::string, Configs>>> describe_configs(const Site& site,
                                                                   std::vector<std::string> topics) {
  std::map<std::string, Configs> described;
  for (auto next = topics.begin(); next != topics.end();) {
    protocol::DescribeConfigsRequest request;
    for (; next != topics.end() && request.resources.size() < kMostInRequest; ++next)
      request.resources.push_back({kTopicResource, *next, std::nullopt});
    Attempts attempts = site.attempts();
    const auto response =
        co_await ask(site.cluster, client::AnyBroker(), std::move(request), attempts, code_of);
    if (!response) co_return site.blame(response.error());
    for (const auto& result : response->results) {
      if (result.error_code == ErrorCode::unknown_topic_or_partition) continue;
      if (result.error_code != ErrorCode::none) {
        const std::string about = "the configs of " + client::topic_subject(result.resource_name);
        co_return site.blame(client::refusal(result.error_code, about, result.error_message));
      }
      Configs& configs = described[result.resource_name];
      for (const auto& config : result.configs) {
        const bool overridden = config.config_source == std::to_underlying(config::Source::topic);
        if (config.value) configs[config.name] = {*config.value, overridden};
      }
    }
  }
  co_return described;
}

}  // namespace millrace::migrate
