#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "config/broker_config.h"
#include "config/settings.h"

// The answers to DescribeConfigs, sorted by name. The views are of static text or of the BrokerConfig.
namespace millrace::config {

struct Synonym {
  std::string_view name;
  std::optional<std::string> value;
  Source source{};

  bool operator==(const Synonym&) const = default;
};

struct Description {
  std::string_view name;
  std::optional<std::string> value;
  Source source{};
  Type type{};
  bool read_only = false;
  bool sensitive = false;  // Then no value is given, here or in a synonym.
  std::string_view help;
  std::vector<Synonym> synonyms;  // Every layer that has a value, the winner first.
};

std::vector<Description> describe_topic(const BrokerConfig& broker, const DynamicLayers& dynamic,
                                        const Settings& overrides);
std::vector<Description> describe_broker(const BrokerConfig& broker, const DynamicLayers& dynamic);
std::vector<Description> describe_group(const BrokerConfig& broker, const Settings& overrides);
// For the broker resource with an empty name: only what was set for the whole cluster.
std::vector<Description> describe_cluster_defaults(const Settings& cluster);

}  // namespace millrace::config
