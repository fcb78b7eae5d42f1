#include "client/admin/configs.h"

#include "client/admin/answers.h"
#include "config/text.h"
#include "config/value.h"
#include "protocol/describe_configs.h"
#include "protocol/incremental_alter_configs.h"

namespace millrace::client::admin {
namespace {

using config::Source;
using protocol::DescribeConfigsRequest;
using protocol::DescribeConfigsResponse;

// The protocol's numbers.
enum ResourceType : int8_t { kTopic = 2, kBroker = 4, kGroup = 32 };
enum Operation : int8_t { kSet = 0, kDelete = 1 };

// What has configs, as requests name it.
struct Owner {
  ResourceType type;
  Source own_source;
  std::string about;
  Target target = AnyBroker();

  bool has_set(const DescribeConfigsResponse::Config& config) const {
    return config.config_source == std::to_underlying(own_source);
  }
};

Outcome<Owner> owner_of(Resource resource, const std::string& name) {
  if (resource == Resource::topic) return Owner{kTopic, Source::topic, topic_subject(name)};
  if (resource == Resource::group) return Owner{kGroup, Source::group, group_subject(name)};
  if (name.empty()) return Owner{kBroker, Source::dynamic_cluster, "the brokers' defaults"};
  const int64_t id = config::parse_integer(name).value_or(-1);
  if (id < 0 || id > INT32_MAX)
    return failure(Kind::invalid, "{} is not a broker's id", config::in_quotes(name));
  const BrokerId broker(static_cast<int32_t>(id));
  return Owner{kBroker, Source::dynamic_broker, subject(broker), broker};
}

DescribeConfigsRequest description_of(const Owner& owner, const std::string& name) {
  return {.resources = {{owner.type, name, std::nullopt}}};
}

// Brokers give a value back in their own spelling. One that still differs only costs a wait.
bool is_same(std::string_view given, std::string_view shown) {
  const auto real = [](std::string_view text) {
    const auto value = config::parse_value({.type = config::Type::real, .max = INT32_MAX}, text);
    return value ? std::optional(value->real) : std::nullopt;
  };
  if (real(given)) return real(given) == real(shown);
  return config::split_list(config::lowercase(given)) == config::split_list(config::lowercase(shown));
}

bool shows_changes(const DescribeConfigsResponse& response, const Owner& owner,
                   const ConfigChanges& changes) {
  for (const auto& result : response.results) {
    for (const auto& config : result.configs) {
      const auto change = changes.find(config.name);
      if (change == changes.end()) continue;
      if (change->second.has_value() != owner.has_set(config)) return false;
      if (change->second && config.value && !is_same(*change->second, *config.value)) return false;
    }
  }
  return true;
}

}  // namespace

io::Task<Outcome<std::vector<Config>>> describe_configs(Cluster& cluster, Resource resource, std::string name,
                                                        Attempts& attempts) {
  const Outcome<Owner> owner = owner_of(resource, name);
  if (!owner) co_return failure(owner.error());
  const auto described = co_await ask_about(cluster, owner->target, description_of(*owner, name),
                                            &DescribeConfigsResponse::results, owner->about, attempts);
  if (!described) co_return failure(described.error());
  std::vector<Config> configs;
  for (const auto& config : described->configs)
    configs.push_back({config.name, config.value, owner->has_set(config), config.read_only});
  std::ranges::sort(configs, {}, &Config::name);
  co_return configs;
}

io::Task<Outcome<>> alter_configs(Cluster& cluster, Resource resource, std::string name,
                                  ConfigChanges changes, Attempts& attempts) {
  const Outcome<Owner> owner = owner_of(resource, name);
  if (!owner) co_return failure(owner.error());
  protocol::IncrementalAlterConfigsRequest request{.resources = {{owner->type, name}}};
  for (const auto& [key, value] : changes) {
    if (value && value->size() > config::kLongestValue)
      co_return failure(Kind::invalid, "{}: the value of {} is too long", owner->about,
                        config::in_quotes(key));
    request.resources.front().configs.push_back({key, value ? kSet : kDelete, value});
  }
  const auto altered =
      co_await ask_about(cluster, owner->target, std::move(request),
                         &protocol::IncrementalAlterConfigsResponse::responses, owner->about, attempts);
  if (!altered) co_return failure(altered.error());
  // A broker that is asked about another's configs gives none, and so is not waited for.
  const auto shows = [&](const DescribeConfigsResponse& response) {
    return shows_changes(response, *owner, changes);
  };
  co_await await_spread(cluster, description_of(*owner, name), shows, attempts);
  co_return Outcome<>();
}

}  // namespace millrace::client::admin
