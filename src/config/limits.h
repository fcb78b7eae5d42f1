#pragma once

#include "config/broker_config.h"
#include "config/entries.h"

namespace millrace::config {

// The limits for single listeners and addresses. `scoped` is from take_listener_entries().
Result<> settle_connection_limits(const Entries& entries, const Entries& scoped, BrokerConfig& config);

}  // namespace millrace::config
