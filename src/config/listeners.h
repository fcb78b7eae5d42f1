#pragma once

#include <vector>

#include "config/broker_config.h"
#include "config/entries.h"

namespace millrace::config {

// The listeners to open, from `listeners`, `advertised.listeners` and the protocol map.
Result<std::vector<Listener>> resolve_listeners(const Entries& entries);

// The name of one of them, from `inter.broker.listener.name` and `security.inter.broker.protocol`.
Result<std::string> choose_inter_broker_listener(const Entries& entries,
                                                 const std::vector<Listener>& listeners);

}  // namespace millrace::config
