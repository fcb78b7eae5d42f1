// ConsumerGroupHeartbeat and ConsumerGroupDescribe.
#include "broker/api/groups.h"
#include "broker/api/groups_routing.h"

namespace millrace::broker {
namespace {

using protocol::ConsumerGroupDescribeResponse;
using protocol::ConsumerGroupHeartbeatResponse;
using protocol::ErrorCode;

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
                                                     protocol::ConsumerGroupHeartbeatRequest message) {
  if (const char* why = why_protocol_is_off(request)) {
    co_return ConsumerGroupHeartbeatResponse{.error_code = ErrorCode::unsupported_version,
                                             .error_message = why};
  }
  const PartitionId partition = partition_of_group(request, message.group_id);
  auto answer = co_await ask_coordinator(
      request, partition,
      [caller = caller_of(request), message = std::move(message)](GroupCoordinator& groups, Step& step) {
        return groups.beat(step, caller, message);
      });
  co_return answer ? std::move(*answer)
                   : ConsumerGroupHeartbeatResponse{.error_code = error_code_of(answer.error())};
}

// A group that is named twice is answered once.
io::Task<ConsumerGroupDescribeResponse> handle_describe_consumers(
    Request& request, protocol::ConsumerGroupDescribeRequest message) {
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
    asked.push_back(
        ask_coordinator(request, partition_of_group(request, id),
                        [id](GroupCoordinator& groups, Step&) { return groups.describe_consumers(id); }));
  }
  for (size_t i = 0; i < asked.size(); ++i) {
    auto described = co_await asked[i];
    Group group =
        described ? std::move(*described)
                  : Group{.error_code = error_code_of(described.error()), .group_id = message.group_ids[i]};
    if (message.include_authorized_operations && group.error_code == ErrorCode::none) {
      group.authorized_operations = kAllGroupOperations;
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
