#pragma once

#include <vector>

#include "broker/api/request.h"

// The parts of groups_apis().
namespace millrace::broker {

Api find_coordinator_api();
std::vector<Api> group_admin_apis();

}  // namespace millrace::broker
