#pragma once

#include <cstdint>

#include "config/settings.h"

namespace millrace::config {

struct BrokerConfig;

// The settings of a group that uses the consumer protocol.
struct GroupConfig {
  int32_t consumer_session_timeout_ms{};
  int32_t consumer_heartbeat_interval_ms{};
  int32_t consumer_assignment_interval_ms{};

  bool operator==(const GroupConfig&) const = default;
};

// `overrides` is Image::group_configs(id). A value that has fallen outside this broker's bounds since it was
// set is moved to the nearest one.
GroupConfig resolve_group(const BrokerConfig& broker, const Settings& overrides);

}  // namespace millrace::config
