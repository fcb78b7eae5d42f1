#pragma once

#include <set>
#include <string>
#include <vector>

#include "broker/api/request.h"

// The parts of groups_apis() and offsets_apis().
namespace millrace::broker {

using MayReadGroup = OnGroup<security::Operation::read>;
using MayDescribeGroup = OnGroup<security::Operation::describe>;
using MayDeleteGroup = OnGroup<security::Operation::remove>;

inline constexpr protocol::ErrorCode kGroupDenied = protocol::ErrorCode::group_authorization_failed;

inline void drop_repeats(std::vector<std::string>& group_ids) {
  std::set<std::string> seen;
  std::erase_if(group_ids, [&](const std::string& id) { return !seen.insert(id).second; });
}

Api find_coordinator_api();
std::vector<Api> group_admin_apis();
std::vector<Api> consumer_protocol_apis();
Api offsets_in_transaction_api();

}  // namespace millrace::broker
