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
  }
  // Sample files and mirroring tools spell out the defaults, which is no choice.
  static const TopicConfig defaults;
  config.segment_bytes_is_set = config.segment_bytes != defaults.segment_bytes;
  config.segment_ms_is_set = config.segment_ms != defaults.segment_ms;
  return config;
}

}  // namespace millrace::config
