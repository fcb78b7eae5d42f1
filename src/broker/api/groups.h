#pragma once

#include <vector>

#include "broker/api/request.h"

// The parts of groups_apis() and offsets_apis().
namespace millrace::broker {

Api find_coordinator_api();
std::vector<Api> group_admin_apis();
Api offsets_in_transaction_api();

}  // namespace millrace::broker
