#pragma once

#include <cstddef>

#include "config/broker_config.h"
#include "coordinators/capacity.h"
#include "io/clock.h"

namespace millrace::coordinators {

struct GroupSettings {
  io::Millis min_session_timeout;
  io::Millis max_session_timeout;
  io::Millis initial_rebalance_delay;
  size_t max_size = 0;
  size_t max_offset_metadata_bytes = 0;
  // For the consumer protocol and the expiry of offsets. It outlives the groups.
  const config::BrokerConfig* broker = nullptr;
  std::shared_ptr<Capacity> capacity = std::make_shared<Capacity>();
};

}  // namespace millrace::coordinators
