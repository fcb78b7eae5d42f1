#include "config/layers.h"

#include "base/check.h"

namespace millrace::config {
namespace {

void collect(std::span<const Setting> names, const Settings& layer, Source source, std::vector<Found>& into) {
  for (const Setting& setting : names) {
    const auto entry = layer.find(setting.name);
    if (entry == layer.end()) continue;
    if (setting.is_secret()) {
      into.push_back({&setting, {}, source});
    } else if (auto value = parse_value(setting.domain, entry->second)) {
      into.push_back({&setting, std::move(*value), source});
    }
  }
}

void collect_broker(std::span<const Setting> names, const BrokerConfig& broker, const DynamicLayers& dynamic,
                    std::vector<Found>& into) {
  collect(names, dynamic.broker, Source::dynamic_broker, into);
  collect(names, dynamic.cluster, Source::dynamic_cluster, into);
  collect(names, broker.given, Source::static_broker, into);
  for (const Setting& setting : names) {
    if (setting.default_value) into.push_back({&setting, default_of(setting), Source::default_value});
  }
}

}  // namespace

std::vector<Found> broker_values(std::span<const Setting> names, const BrokerConfig& broker,
                                 const DynamicLayers& dynamic) {
  std::vector<Found> found;
  collect_broker(names, broker, dynamic, found);
  return found;
}

std::vector<Found> topic_values(const Setting& setting, const BrokerConfig& broker,
                                const DynamicLayers& dynamic, const Settings& overrides) {
  std::vector<Found> found;
  collect({&setting, 1}, overrides, Source::topic, found);
  collect_broker(setting.spellings, broker, dynamic, found);
  if (setting.spellings.empty()) found.push_back({&setting, default_of(setting), Source::default_value});
  return found;
}

Value in_topic_unit(const Found& found) {
  if (found.setting->scale == 1 || found.value.number < 0) return found.value;
  const int64_t scaled = found.value.number * found.setting->scale;  // 31 bits by 22.
  return {fmt::to_string(scaled), scaled};
}

Value default_of(const Setting& setting) {
  auto value = parse_value(setting.domain, *setting.default_value);
  MILLRACE_CHECK(value.has_value());
  return std::move(*value);
}

}  // namespace millrace::config
