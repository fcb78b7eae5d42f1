#pragma once

#include "config/broker_config.h"
#include "config/entries.h"

namespace millrace::config {

// Whether it has an authorizer, or a listener with TLS or SASL.
bool is_secured(const BrokerConfig& config);

Result<> check_zookeeper_login(const Entries& entries, const BrokerConfig& config);

// Fills in each listener's TLS and SASL, the logins and the super users, and warns of what is left open or
// has no effect. `scoped` is from take_listener_entries(), and the inter-broker listener is chosen already.
Result<> settle_security(const Entries& entries, const Entries& scoped, BrokerConfig& config,
                         Warnings& warnings);

}  // namespace millrace::config
