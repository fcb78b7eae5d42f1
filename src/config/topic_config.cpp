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
    setting.to_topic(config, in_topic_unit(topic_values(setting, broker, dynamic, overrides).front()));
  }
  return config;
}

}  // namespace millrace::config
