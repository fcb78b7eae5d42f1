// ConsumerGroupHeartbeat and ConsumerGroupDescribe.
#include "broker/api/groups.h"
#include "broker/api/groups_routing.h"

namespace millrace::broker {
namespace {

using protocol::ConsumerGroupDescribeResponse;
using protocol::ConsumerGroupHeartbeatResponse;
using protocol::ErrorCode;
using MayDescribeTopic = OnTopic<security::Operation::describe>;

// Null if it is on. A broker of an older level could not load such a group.
const char* why_protocol_is_off(const Request& request) {
  if (!request.config().group_coordinator_rebalance_protocols.consumer) {
    return "The consumer protocol is not in this broker's group.coordinator.rebalance.protocols.";
  }
  if (request.shard.image()->level() < metadata::kGroupConfigsLevel) {
    return "The consumer protocol is served once every broker of the cluster has been upgraded.";
  }
  return nullptr;
}

io::Task<ConsumerGroupHeartbeatResponse> handle_beat(Request& request,
                                                     protocol::ConsumerGroupHeartbeatRequest message,
                                                     MayReadGroup may_read, MayDescribeTopic may_see) {
  if (const char* why = why_protocol_is_off(request)) {
    co_return ConsumerGroupHeartbeatResponse{.error_code = ErrorCode::unsupported_version,
                                             .error_message = why};
  }
  if (!may_read(message.group_id)) co_return ConsumerGroupHeartbeatResponse{.error_code = kGroupDenied};
  if (message.subscribed_topic_names && !std::ranges::all_of(*message.subscribed_topic_names, may_see))
    co_return ConsumerGroupHeartbeatResponse{.error_code = ErrorCode::topic_authorization_failed};
  // What a regular expression matches changes between requests, so the coordinator filters that.
  coordinators::Caller caller = caller_of(request);
  if (may_see.is_enforced()) caller.viewer = {request.client.principal, request.client.peer.host};
  const PartitionId partition = partition_of_group(request, message.group_id);
  auto answer = co_await ask_coordinator(
      request, partition,
      [caller = std::move(caller), message = std::move(message)](GroupCoordinator& groups, Step& step) {
        return groups.beat(step, caller, message);
      });
  co_return answer ? std::move(*answer)
                   : ConsumerGroupHeartbeatResponse{.error_code = error_code_of(answer.error())};
}

bool may_see_topics(const ConsumerGroupDescribeResponse::Group& group, const MayDescribeTopic& may_see) {
  if (!may_see.is_enforced()) return true;
  for (const auto& member : group.members) {
    for (const auto* assignment : {&member.assignment, &member.target_assignment}) {
      for (const auto& topic : assignment->topic_partitions) {
        if (!may_see(topic.topic_name)) return false;
      }
    }
  }
  return true;
}

// A group that is named twice is answered once.
io::Task<ConsumerGroupDescribeResponse> handle_describe_consumers(
    Request& request, protocol::ConsumerGroupDescribeRequest message, MayDescribeGroup may_describe,
    MayDescribeTopic may_see) {
  using Group = ConsumerGroupDescribeResponse::Group;
  drop_repeats(message.group_ids);
  ConsumerGroupDescribeResponse response;
  if (const char* why = why_protocol_is_off(request)) {
    for (std::string& id : message.group_ids)
      response.groups.push_back({ErrorCode::unsupported_version, why, std::move(id)});
    co_return response;
  }
  std::vector<io::Future<Outcome<Group>>> asked;
  asked.reserve(message.group_ids.size());
  for (const std::string& id : message.group_ids) {
    if (!may_describe(id)) {
      asked.push_back(io::ready<Outcome<Group>>(Group{.error_code = kGroupDenied, .group_id = id}));
      continue;
    }
    asked.push_back(
        ask_coordinator(request, partition_of_group(request, id),
                        [id](GroupCoordinator& groups, Step&) { return groups.describe_consumers(id); }));
  }
  for (size_t i = 0; i < asked.size(); ++i) {
    auto described = co_await asked[i];
    Group group =
        described ? std::move(*described)
                  : Group{.error_code = error_code_of(described.error()), .group_id = message.group_ids[i]};
    if (!may_see_topics(group, may_see)) {
      group = {ErrorCode::topic_authorization_failed, "The group reads a topic that you may not describe.",
               message.group_ids[i]};
    }
    if (message.include_authorized_operations && group.error_code == ErrorCode::none) {
      group.authorized_operations = may_describe.operations(group.group_id);
    }
    response.groups.push_back(std::move(group));
  }
  co_return response;
}

}  // namespace

std::vector<Api> consumer_protocol_apis() {
  return {serve<protocol::ConsumerGroupHeartbeatRequest, handle_beat>(),
          serve<protocol::ConsumerGroupDescribeRequest, handle_describe_consumers>()};
}

}  // namespace millrace::broker
