#pragma once

#include "config/broker_config.h"
#include "config/entries.h"

namespace millrace::config {

// Fills in the TLS and SASL of each listener that has them, and `inter_broker_login`. Warns of the settings
// for those that no listener took.
Result<> secure_listeners(const Entries& entries, const Entries& scoped, BrokerConfig& config,
                          Warnings& warnings);

}  // namespace millrace::config
