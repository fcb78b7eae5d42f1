#pragma once

#include <array>
#include <string>
#include <string_view>

#include <fmt/format.h>

#include "config/broker_config.h"
#include "config/group_config.h"

namespace millrace::config {

// A group's setting `consumer.<tail>`, with the broker's default and bounds for it.
struct GroupBounds {
  std::string name() const { return fmt::format("consumer.{}", tail); }
  std::string default_name() const { return fmt::format("group.consumer.{}", tail); }
  std::string min_name() const { return fmt::format("group.consumer.min.{}", tail); }
  std::string max_name() const { return fmt::format("group.consumer.max.{}", tail); }

  std::string_view tail;
  int32_t GroupConfig::* field;
  int32_t fallback;
  int32_t min;
  int32_t max;
};

inline std::array<GroupBounds, 3> group_bounds(const BrokerConfig& broker) {
  return {{{"session.timeout.ms", &GroupConfig::consumer_session_timeout_ms,
            broker.group_consumer_session_timeout_ms, broker.group_consumer_min_session_timeout_ms,
            broker.group_consumer_max_session_timeout_ms},
           {"heartbeat.interval.ms", &GroupConfig::consumer_heartbeat_interval_ms,
            broker.group_consumer_heartbeat_interval_ms, broker.group_consumer_min_heartbeat_interval_ms,
            broker.group_consumer_max_heartbeat_interval_ms},
           {"assignment.interval.ms", &GroupConfig::consumer_assignment_interval_ms,
            broker.group_consumer_assignment_interval_ms, broker.group_consumer_min_assignment_interval_ms,
            broker.group_consumer_max_assignment_interval_ms}}};
}

}  // namespace millrace::config
