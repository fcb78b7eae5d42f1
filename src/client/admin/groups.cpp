#include "client/admin/groups.h"

#include "client/admin/answers.h"
#include "client/offsets.h"
#include "config/text.h"
#include "protocol/consumer_group_describe.h"
#include "protocol/consumer_protocol.h"
#include "protocol/delete_groups.h"
#include "protocol/describe_groups.h"
#include "protocol/list_groups.h"
#include "protocol/offset_delete.h"

namespace millrace::client::admin {
namespace {

constexpr size_t kLongestTopicName = 249;

Coordinator coordinator_of(const std::string& group) { return {Coordinator::Of::group, group}; }

ClientError has_members(const std::string& group, int broker_code) {
  return {Kind::refused, group_subject(group) + " has members; stop them first", broker_code};
}

// One try at every broker, since each lists only the groups that it coordinates.
io::Task<Outcome<std::vector<GroupInfo>>> list_everywhere(Cluster& cluster, Attempts& attempts) {
  const Outcome<> fresh =
      co_await attempts.bound(cluster.refresh(), cluster.context().settings.text("bootstrap.servers"));
  if (!fresh) co_return failure(fresh.error());
  const protocol::ListGroupsRequest request;
  // A group that is changing its coordinator may be listed twice.
  std::map<std::string, GroupInfo> groups;
  for (const auto brokers = cluster.brokers(); const auto& [id, address] : brokers) {
    const auto response = co_await attempts.bound(ask_once(cluster, id, request), subject(id));
    if (!response) co_return failure(response.error());
    if (response->error_code != ErrorCode::none)
      co_return failure(refusal(response->error_code, subject(id)));
    for (const auto& group : response->groups) {
      const std::string protocol = group.group_type.empty() ? "classic" : config::lowercase(group.group_type);
      groups[group.group_id] = {group.group_id, group.group_state, protocol, id.value};
    }
  }
  std::vector<GroupInfo> sorted;
  sorted.reserve(groups.size());
  for (auto& [name, group] : groups) sorted.push_back(std::move(group));
  co_return sorted;
}

// None if it is not an assignment, as during a rebalance. A later version only adds fields at the end.
std::vector<TopicPartition> assigned_in(ByteView payload) {
  constexpr size_t kVersionSize = sizeof(int16_t);
  if (payload.size() < kVersionSize) return {};
  const auto assignment =
      protocol::decode<protocol::ConsumerProtocolAssignment>(payload.subspan(kVersionSize), 0);
  if (!assignment) return {};
  std::vector<TopicPartition> partitions;
  for (const auto& topic : assignment->assigned_partitions) {
    // No broker checks what a member assigns, and the name is copied for each partition.
    if (topic.topic.size() > kLongestTopicName) continue;
    for (const int32_t index : topic.partitions) partitions.push_back({topic.topic, index});
  }
  return partitions;
}

io::Task<Outcome<GroupInfo>> describe_classic(Cluster& cluster, std::string name, Attempts& attempts) {
  const auto group =
      co_await ask_about(cluster, coordinator_of(name), protocol::DescribeGroupsRequest{.groups = {name}},
                         &protocol::DescribeGroupsResponse::groups, group_subject(name), attempts);
  if (!group) co_return failure(group.error());
  if (group->group_state == "Dead")
    co_return failure(refusal(ErrorCode::group_id_not_found, group_subject(name)));
  GroupInfo info{
      .name = name, .state = group->group_state, .protocol = "classic", .assignor = group->protocol_data};
  for (const auto& member : group->members) {
    info.members.push_back(
        {member.member_id, member.group_instance_id, member.client_id, member.client_host});
    // Others, such as Connect's workers, share out something else.
    if (group->protocol_type == "consumer")
      info.members.back().partitions = assigned_in(member.member_assignment);
  }
  co_return info;
}

io::Task<Outcome<GroupInfo>> describe_consumer(Cluster& cluster, std::string name, Attempts& attempts) {
  const auto group = co_await ask_about(
      cluster, coordinator_of(name), protocol::ConsumerGroupDescribeRequest{.group_ids = {name}},
      &protocol::ConsumerGroupDescribeResponse::groups, group_subject(name), attempts);
  if (!group) co_return failure(group.error());
  GroupInfo info{
      .name = name, .state = group->group_state, .protocol = "consumer", .assignor = group->assignor_name};
  for (const auto& member : group->members) {
    info.members.push_back({member.member_id, member.instance_id, member.client_id, member.client_host});
    for (const auto& topic : member.assignment.topic_partitions) {
      for (const int32_t index : topic.partitions)
        info.members.back().partitions.push_back({topic.topic_name, index});
    }
  }
  co_return info;
}

bool may_be_classic(const ClientError& error) {
  return error.kind() == Kind::not_found ||
         error.broker_code() == std::to_underlying(ErrorCode::unsupported_version);
}

}  // namespace

io::Task<Outcome<std::vector<GroupInfo>>> list_groups(Cluster& cluster, Attempts& attempts) {
  while (true) {
    auto groups = co_await list_everywhere(cluster, attempts);
    if (groups) co_return groups;
    if (const Outcome<> again = co_await attempts.again(groups.error()); !again)
      co_return failure(again.error());
  }
}

io::Task<Outcome<GroupInfo>> describe_group(Cluster& cluster, std::string name, Attempts& attempts) {
  Outcome<GroupInfo> group = co_await describe_consumer(cluster, name, attempts);
  if (!group && may_be_classic(group.error())) group = co_await describe_classic(cluster, name, attempts);
  if (!group) co_return group;
  const auto coordinator =
      co_await attempts.bound(cluster.locate(coordinator_of(name)), subject(AnyBroker()));
  group->coordinator = coordinator.value_or(BrokerId()).value;
  std::ranges::sort(group->members, {}, &GroupInfo::Member::id);
  for (GroupInfo::Member& member : group->members) std::ranges::sort(member.partitions);
  co_return group;
}

io::Task<Outcome<>> delete_group(Cluster& cluster, std::string name, Attempts& attempts) {
  const auto deleted =
      co_await ask_about(cluster, coordinator_of(name), protocol::DeleteGroupsRequest{.groups_names = {name}},
                         &protocol::DeleteGroupsResponse::results, group_subject(name), attempts);
  if (deleted) co_return Outcome<>();
  const int code = deleted.error().broker_code();
  co_return failure(code == std::to_underlying(ErrorCode::non_empty_group) ? has_members(name, code)
                                                                           : deleted.error());
}

io::Task<Outcome<Offsets>> group_offsets(Cluster& cluster, std::string name, Attempts& attempts) {
  const auto positions = co_await fetch_committed(cluster, std::move(name), std::nullopt, false, attempts);
  if (!positions) co_return failure(positions.error());
  co_return without_epochs(*positions);
}

io::Task<Outcome<>> set_group_offsets(Cluster& cluster, std::string name, Offsets offsets,
                                      Attempts& attempts) {
  const Outcome<> set =
      co_await commit_offsets(cluster, {.group = name}, with_unknown_epochs(offsets), attempts);
  if (set || set.error().kind() != Kind::rebalanced) co_return set;
  co_return failure(has_members(name, set.error().broker_code()));
}

io::Task<Outcome<>> delete_group_offsets(Cluster& cluster, std::string name,
                                         std::vector<TopicPartition> partitions, Attempts& attempts) {
  protocol::OffsetDeleteRequest request{.group_id = name};
  std::ranges::sort(partitions);
  for (const auto& [topic, index] : partitions)
    entry_for(request.topics, topic).partitions.push_back({index});
  const auto response =
      co_await ask(cluster, coordinator_of(name), std::move(request), attempts,
                   [](const protocol::OffsetDeleteResponse& answer) { return answer.error_code; });
  if (!response) co_return failure(response.error());
  if (response->error_code != ErrorCode::none)
    co_return failure(refusal(response->error_code, group_subject(name)));
  for (const auto& topic : response->topics) {
    for (const auto& [index, code] : topic.partitions) {
      if (code == ErrorCode::none) continue;
      const std::string about = subject(TopicPartition{topic.name, index});
      if (code != ErrorCode::group_subscribed_to_topic) co_return failure(refusal(code, about));
      co_return failure(
          refusal(code, about, fmt::format("members of {} read it; stop them first", group_subject(name))));
    }
  }
  co_return Outcome<>();
}

}  // namespace millrace::client::admin
