#include "config/topic_config.h"

#include "config/layers.h"

namespace millrace::config {

TopicConfig::TopicConfig() {
  for (const Setting& setting : topic_settings()) {
    if (setting.to_topic != nullptr) setting.to_topic(*this, default_of(setting));
  }
}

TopicConfig resolve_topic(const BrokerConfig& broker, const DynamicLayers& dynamic,
                          const Settings& overrides) {
  TopicConfig config;
  for (const Setting& setting : topic_settings()) {
    if (setting.to_topic == nullptr) continue;
    const std::vector<Found> values = topic_values(setting, broker, dynamic, overrides);
    setting.to_topic(config, in_topic_unit(values.front()));
    const bool is_set = values.front().source != Source::default_value;
    if (setting.name == "segment.bytes") config.segment_bytes_is_set = is_set;
    if (setting.name == "segment.ms") config.segment_ms_is_set = is_set;
  }
  return config;
}

}  // namespace millrace::config
