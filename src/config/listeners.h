#pragma once

#include <vector>

#include "config/broker_config.h"
#include "config/entries.h"

namespace millrace::config {

// The listeners to open, from `listeners`, `advertised.listeners` and the protocol map.
Result<std::vector<Listener>> resolve_listeners(const Entries& entries);

}  // namespace millrace::config
