// Listing, describing and deleting a shard's groups.
#include "coordinators/groups/classic_group.h"
#include "coordinators/groups/consumer/group.h"
#include "coordinators/groups/coordinator.h"

namespace millrace::coordinators {

using protocol::ErrorCode;

namespace {

constexpr int16_t kFirstDescribeWithNotFound = 6;
constexpr size_t kMaxQuotedId = 255;
constexpr size_t kMaxAwaited = 100;

std::string lower_case(std::string_view text) {
  std::string lowered(text);
  for (char& letter : lowered) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return lowered;
}

std::string why_not_described(const std::string& group_id, const Membership* group) {
  const std::string id = group_id.substr(0, kMaxQuotedId);
  return group != nullptr ? fmt::format("Group {} uses the {} protocol.", id, group->type())
                          : fmt::format("Group {} not found.", id);
}

protocol::DescribeRebalancesResponse::Rebalance described(const Step& step, const Rebalance& rebalance) {
  return {.kind = std::to_underlying(rebalance.cause.kind),
          .member_id = rebalance.cause.member,
          .event = rebalance.cause.event,
          .age_ms = std::max<int64_t>(step.wall_ms - rebalance.started_ms, 0),
          .took_ms = rebalance.took.count(),
          .held_by = rebalance.held_by,
          .held_for_ms = rebalance.held_for.count()};
}

}  // namespace

GroupFilter::GroupFilter(const protocol::ListGroupsRequest& request) {
  for (const std::string& state : request.states_filter) states_.insert(lower_case(state));
  for (const std::string& type : request.types_filter) types_.insert(lower_case(type));
}

bool GroupFilter::admits(std::string_view state, std::string_view type) const {
  return (states_.empty() || states_.contains(lower_case(state))) &&
         (types_.empty() || types_.contains(lower_case(type)));
}

std::vector<protocol::ListGroupsResponse::Group> GroupCoordinator::list(const GroupFilter& filter) const {
  std::vector<protocol::ListGroupsResponse::Group> listed;
  for (const auto& [id, group] : groups_) {
    const Membership& members = *group.members;
    if (!filter.admits(members.state_name(), members.type())) continue;
    listed.push_back({id, std::string(members.protocol_type()), std::string(members.state_name()),
                      std::string(members.type())});
  }
  return listed;
}

protocol::DescribeGroupsResponse::Group GroupCoordinator::describe(int16_t version,
                                                                   const std::string& group_id) const {
  protocol::DescribeGroupsResponse::Group description;
  description.group_id = group_id;
  if (const ClassicGroup* group = find_classic(group_id)) {
    group->describe(description);
    return description;
  }
  description.group_state = "Dead";
  if (version >= kFirstDescribeWithNotFound) {
    description.error_code = ErrorCode::group_id_not_found;
    description.error_message = why_not_described(group_id, find(group_id));
  }
  return description;
}

protocol::ConsumerGroupDescribeResponse::Group GroupCoordinator::describe_consumers(
    const std::string& group_id) const {
  protocol::ConsumerGroupDescribeResponse::Group description{.group_id = group_id};
  if (const ConsumerGroup* group = find_consumers(group_id)) {
    group->describe(description);
  } else if (group_id.empty()) {
    description.error_code = ErrorCode::invalid_group_id;
  } else {
    description.error_code = ErrorCode::group_id_not_found;
    description.error_message = why_not_described(group_id, find(group_id));
  }
  return description;
}

ErrorCode GroupCoordinator::erase(Step& step, const std::string& group_id) {
  const Membership* group = find(group_id);
  if (group == nullptr) return ErrorCode::group_id_not_found;
  if (!group->is_empty()) return ErrorCode::non_empty_group;
  erase_group(step, context_.stored, group_id);
  if (ConsumerGroup* consumers = find_consumers(group_id)) consumers->erase(step);
  groups_.erase(group_id);
  return ErrorCode::none;
}

std::vector<Rebalance> GroupCoordinator::rebalances(const std::string& group_id) const {
  const auto found = groups_.find(group_id);
  return found != groups_.end() ? found->second.history.finished() : std::vector<Rebalance>();
}

protocol::DescribeRebalancesResponse GroupCoordinator::describe_rebalances(
    const Step& step, const std::string& group_id) const {
  const auto found = groups_.find(group_id);
  if (found == groups_.end()) return {.error_code = ErrorCode::group_id_not_found};
  const auto& [claim, history, members] = found->second;
  protocol::DescribeRebalancesResponse response{.awaited = members->awaited()};
  if (response.awaited.size() > kMaxAwaited) response.awaited.resize(kMaxAwaited);
  for (const Rebalance& rebalance : history.finished())
    response.finished.push_back(described(step, rebalance));
  if (const auto running = history.running(step)) response.running = described(step, *running);
  return response;
}

}  // namespace millrace::coordinators
