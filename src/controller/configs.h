#pragma once

#include <string_view>
#include <vector>

#include "controller/draft.h"
#include "controller/requests.h"

namespace millrace::controller {

// Records only the settings whose values change. `config` has the bounds for a group's.
Outcomes<> alter_configs(Draft& draft, const std::vector<ConfigChange>& changes,
                         const config::BrokerConfig& config = {});

// The broker that a config resource names. The empty name, every broker's default, gives BrokerId().
Result<BrokerId> parse_broker_resource(std::string_view name);

}  // namespace millrace::controller
