#pragma once

#include <vector>

#include "config/broker_config.h"
#include "controller/draft.h"
#include "controller/requests.h"
#include "io/random.h"

// Decisions on topics that are copied from another cluster; protocol/schema/import.schema has the contract.
// A step that fails adds nothing to the draft.
namespace millrace::controller {

Outcomes<ImportStatus> steer_imports(Draft& draft, const config::BrokerConfig& config, io::Random& random,
                                     const std::vector<ImportStep>& steps);

}  // namespace millrace::controller
