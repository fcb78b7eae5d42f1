#include "config/describe.h"

#include <algorithm>

#include "config/layers.h"

namespace millrace::config {
namespace {

Description describe(const Setting& setting, std::span<const Found> values) {
  Description description{.name = setting.name,
                          .source = values.empty() ? Source::default_value : values.front().source,
                          .type = setting.domain.type,
                          .read_only = setting.scope == Scope::start,
                          .help = setting.help};
  if (!values.empty()) description.value = values.front().value.text;
  for (const Found& found : values) {
    description.synonyms.push_back({found.setting->name, found.value.text, found.source});
  }
  return description;
}

std::span<const Setting> all_names(const Setting& setting) {
  if (setting.scope != Scope::topic_default) return {&setting, 1};
  return find_setting(topic_settings(), setting.topic_name)->spellings;
}

}  // namespace

std::vector<Description> describe_topic(const BrokerConfig& broker, const DynamicLayers& dynamic,
                                        const Settings& overrides) {
  std::vector<Description> descriptions;
  for (const Setting& setting : topic_settings()) {
    const auto values = topic_values(setting, broker, dynamic, overrides);
    descriptions.push_back(describe(setting, values));
    descriptions.back().value = in_topic_unit(values.front()).text;
  }
  return descriptions;
}

std::vector<Description> describe_broker(const BrokerConfig& broker, const DynamicLayers& dynamic) {
  std::vector<Description> descriptions;
  for (const Setting& setting : broker_settings()) {
    // Each spelling shows its own value, so its list begins there.
    const auto values = broker_values(all_names(setting), broker, dynamic);
    const auto own =
        std::ranges::find_if(values, [&](const Found& found) { return found.setting->name == setting.name; });
    descriptions.push_back(describe(setting, {own, values.end()}));
  }
  return descriptions;
}

std::vector<Description> describe_group(const BrokerConfig& broker, const Settings& overrides) {
  std::vector<Description> descriptions;
  for (const Setting& setting : group_settings()) {
    // The broker's defaults for groups cannot change while it runs.
    auto values = topic_values(setting, broker, {{}, {}}, overrides);
    if (values.front().source == Source::topic) values.front().source = Source::group;
    descriptions.push_back(describe(setting, values));
  }
  return descriptions;
}

std::vector<Description> describe_cluster_defaults(const Settings& cluster) {
  std::vector<Description> descriptions;
  for (const auto& [name, text] : cluster) {
    const Setting* setting = find_setting(broker_settings(), name);
    if (setting == nullptr) continue;
    if (auto value = parse_value(setting->domain, text)) {
      const Found found{setting, std::move(*value), Source::dynamic_cluster};
      descriptions.push_back(describe(*setting, {&found, 1}));
    }
  }
  return descriptions;
}

}  // namespace millrace::config
