#pragma once

#include <set>
#include <string>
#include <vector>

#include "broker/api/request.h"

// The parts of groups_apis() and offsets_apis().
namespace millrace::broker {

// With no authorizer, all that can be done to a group: read, delete, describe, and describe and alter
// configs.
inline constexpr int32_t kAllGroupOperations = 1 << 3 | 1 << 6 | 1 << 8 | 1 << 10 | 1 << 11;

inline void drop_repeats(std::vector<std::string>& group_ids) {
  std::set<std::string> seen;
  std::erase_if(group_ids, [&](const std::string& id) { return !seen.insert(id).second; });
}

Api find_coordinator_api();
std::vector<Api> group_admin_apis();
std::vector<Api> consumer_protocol_apis();
Api offsets_in_transaction_api();

}  // namespace millrace::broker
