#include "config/describe.h"

#include <algorithm>

#include "config/layers.h"
#include "config/listener_entries.h"

namespace millrace::config {
namespace {

Description describe(const Setting& setting, std::span<const Found> values) {
  Description description{.name = setting.name,
                          .source = values.empty() ? Source::default_value : values.front().source,
                          .type = setting.domain.type,
                          .read_only = setting.scope == Scope::start,
                          .sensitive = setting.is_secret(),
                          .help = setting.help};
  for (const Found& found : values) {
    const auto shown = setting.is_secret() ? std::nullopt : std::optional(found.value.text);
    description.synonyms.push_back({found.setting->name, shown, found.source});
  }
  if (!values.empty()) description.value = description.synonyms.front().value;
  return description;
}

// A name with a listener's prefix, in front of the values that it hides.
Description describe_scoped(std::string_view name, const std::string& text, const BrokerConfig& broker) {
  const Setting& setting = *find_listener_setting(name);
  auto values = broker_values({&setting, 1}, broker, {{}, {}});
  values.insert(values.begin(), {&setting, {text}, Source::static_broker});
  Description description = describe(setting, values);
  description.name = description.synonyms.front().name = name;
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
  for (const auto& [name, text] : broker.given) {
    if (name.starts_with(kListenerPrefix)) descriptions.push_back(describe_scoped(name, text, broker));
  }
  std::ranges::sort(descriptions, {}, &Description::name);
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
