#include "config/group_config.h"

#include <algorithm>

#include "config/broker_config.h"
#include "config/text.h"
#include "config/value.h"

namespace millrace::config {

GroupConfig resolve_group(const BrokerConfig& broker, const Settings& overrides) {
  GroupConfig config{broker.group_consumer_session_timeout_ms, broker.group_consumer_heartbeat_interval_ms,
                     broker.group_consumer_assignment_interval_ms};
  if (overrides.empty()) return config;
  const auto take = [&](const char* name, int32_t& field, int64_t min, int64_t max) {
    const auto found = overrides.find(name);
    const auto number = found == overrides.end() ? std::nullopt : parse_integer(trim(found->second));
    if (number) field = static_cast<int32_t>(std::max(min, std::min(*number, max)));
  };
  take("consumer.session.timeout.ms", config.consumer_session_timeout_ms,
       broker.group_consumer_min_session_timeout_ms, broker.group_consumer_max_session_timeout_ms);
  take("consumer.heartbeat.interval.ms", config.consumer_heartbeat_interval_ms,
       broker.group_consumer_min_heartbeat_interval_ms, broker.group_consumer_max_heartbeat_interval_ms);
  take("consumer.assignment.interval.ms", config.consumer_assignment_interval_ms,
       broker.group_consumer_min_assignment_interval_ms, broker.group_consumer_max_assignment_interval_ms);
  return config;
}

}  // namespace millrace::config
