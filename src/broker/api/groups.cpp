// The requests of a group's members.
#include "broker/api/groups.h"

#include "broker/api/groups_routing.h"

namespace millrace::broker {
namespace {

constexpr int16_t kFirstJoinWithNullProtocol = 7;

protocol::JoinGroupResponse as_of_version(const Request& request, protocol::JoinGroupResponse response) {
  if (request.version < kFirstJoinWithNullProtocol && !response.protocol_name) response.protocol_name = "";
  return response;
}

io::Task<protocol::JoinGroupResponse> handle_join(Request& request, protocol::JoinGroupRequest message,
                                                  MayReadGroup may_read) {
  if (!may_read(message.group_id))
    co_return as_of_version(request, coordinators::join_failure(kGroupDenied, ""));
  const PartitionId partition = partition_of_group(request, message.group_id);
  std::string member_id = message.member_id;
  auto joined = co_await send_to_coordinator<protocol::JoinGroupResponse>(
      request, partition,
      [caller = caller_of(request), message = std::move(message)](GroupCoordinator& groups, Step& step,
                                                                  auto reply) {
        groups.join(step, caller, message, std::move(reply));
      });
  co_return as_of_version(
      request, joined ? std::move(*joined)
                      : coordinators::join_failure(error_code_of(joined.error()), std::move(member_id)));
}

io::Task<protocol::SyncGroupResponse> handle_sync(Request& request, protocol::SyncGroupRequest message,
                                                  MayReadGroup may_read) {
  constexpr int16_t kFirstWithProtocol = 5;
  if (request.version >= kFirstWithProtocol && (!message.protocol_type || !message.protocol_name)) {
    co_return coordinators::sync_failure(protocol::ErrorCode::inconsistent_group_protocol);
  }
  if (!may_read(message.group_id)) co_return coordinators::sync_failure(kGroupDenied);
  const PartitionId partition = partition_of_group(request, message.group_id);
  auto synced = co_await send_to_coordinator<protocol::SyncGroupResponse>(
      request, partition, [message = std::move(message)](GroupCoordinator& groups, Step& step, auto reply) {
        groups.sync(step, message, std::move(reply));
      });
  co_return synced ? std::move(*synced) : coordinators::sync_failure(error_code_of(synced.error()));
}

io::Task<protocol::HeartbeatResponse> handle_heartbeat(Request& request, protocol::HeartbeatRequest message,
                                                       MayReadGroup may_read) {
  if (!may_read(message.group_id)) co_return protocol::HeartbeatResponse{.error_code = kGroupDenied};
  const PartitionId partition = partition_of_group(request, message.group_id);
  const auto verdict = co_await ask_coordinator(
      request, partition, [message = std::move(message)](GroupCoordinator& groups, Step& step) {
        return groups.heartbeat(step, message);
      });
  // Sessions start afresh after a load, so a member need do nothing about one.
  if (!verdict && verdict.error() == coordinators::Refusal::loading) co_return protocol::HeartbeatResponse();
  co_return protocol::HeartbeatResponse{.error_code = verdict ? *verdict : error_code_of(verdict.error())};
}

io::Task<protocol::LeaveGroupResponse> handle_leave(Request& request, protocol::LeaveGroupRequest message,
                                                    MayReadGroup may_read) {
  if (!may_read(message.group_id)) co_return protocol::LeaveGroupResponse{.error_code = kGroupDenied};
  const PartitionId partition = partition_of_group(request, message.group_id);
  auto left = co_await ask_coordinator(
      request, partition,
      [version = request.version, message = std::move(message)](GroupCoordinator& groups, Step& step) {
        return groups.leave(step, version, message);
      });
  co_return left ? std::move(*left) : protocol::LeaveGroupResponse{.error_code = error_code_of(left.error())};
}

}  // namespace

std::vector<Api> groups_apis() {
  std::vector<Api> apis = group_admin_apis();
  apis.insert(apis.end(), {find_coordinator_api(), serve<protocol::JoinGroupRequest, handle_join>(),
                           serve<protocol::SyncGroupRequest, handle_sync>(),
                           serve<protocol::HeartbeatRequest, handle_heartbeat>(),
                           serve<protocol::LeaveGroupRequest, handle_leave>()});
  std::ranges::copy(consumer_protocol_apis(), std::back_inserter(apis));
  return apis;
}

}  // namespace millrace::broker
