// Listing, describing and deleting groups. A group that a request names twice is answered once.
#include "broker/api/groups.h"
#include "broker/api/groups_routing.h"
#include "protocol/delete_groups.h"

namespace millrace::broker {
namespace {

using protocol::ErrorCode;

// Only this broker's groups: clients ask every broker.
io::Task<protocol::ListGroupsResponse> handle_list(Request& request, protocol::ListGroupsRequest message,
                                                   OnCluster<security::Operation::describe> may_describe_all,
                                                   MayDescribeGroup may_describe) {
  const metadata::ImagePtr image = request.image();
  const metadata::Topic* topic = image->find_topic(metadata::kOffsetsTopic);
  if (topic == nullptr) co_return protocol::ListGroupsResponse();

  const auto filter = std::make_shared<const coordinators::GroupFilter>(message);
  std::vector<io::Future<Outcome<std::vector<protocol::ListGroupsResponse::Group>>>> shares;
  for (int32_t index = 0; topic->find_partition(index) != nullptr; ++index) {
    if (topic->find_partition(index)->leader != request.config().node_id) continue;
    shares.push_back(ask_coordinator(request, {topic->id, index}, [filter](GroupCoordinator& groups, Step&) {
      return groups.list(*filter);
    }));
  }
  protocol::ListGroupsResponse response;
  for (const auto& share : shares) {
    auto listed = co_await share;
    if (listed) {
      std::ranges::move(*listed, std::back_inserter(response.groups));
      continue;
    }
    // A list with a share missing must not pass for the whole.
    const bool loading = listed.error() == coordinators::Refusal::loading;
    co_return protocol::ListGroupsResponse{.error_code = loading ? ErrorCode::coordinator_load_in_progress
                                                                 : ErrorCode::coordinator_not_available};
  }
  if (!may_describe_all.quietly())
    std::erase_if(response.groups, [&](const auto& group) { return !may_describe.quietly(group.group_id); });
  co_return response;
}

io::Task<protocol::DescribeGroupsResponse> handle_describe(Request& request,
                                                           protocol::DescribeGroupsRequest message,
                                                           MayDescribeGroup may_describe) {
  using Group = protocol::DescribeGroupsResponse::Group;
  drop_repeats(message.groups);
  std::vector<io::Future<Outcome<Group>>> asked;
  asked.reserve(message.groups.size());
  for (const std::string& id : message.groups) {
    if (!may_describe(id)) {
      asked.push_back(io::ready<Outcome<Group>>(Group{.error_code = kGroupDenied, .group_id = id}));
      continue;
    }
    asked.push_back(ask_coordinator(request, partition_of_group(request, id),
                                    [version = request.version, id](GroupCoordinator& groups, Step&) {
                                      return groups.describe(version, id);
                                    }));
  }
  protocol::DescribeGroupsResponse response;
  for (size_t i = 0; i < asked.size(); ++i) {
    auto described = co_await asked[i];
    Group group = described
                      ? std::move(*described)
                      : Group{.error_code = error_code_of(described.error()), .group_id = message.groups[i]};
    if (message.include_authorized_operations && group.error_code == ErrorCode::none) {
      group.authorized_operations = may_describe.operations(group.group_id);
    }
    response.groups.push_back(std::move(group));
  }
  co_return response;
}

io::Task<protocol::DescribeRebalancesResponse> handle_rebalances(Request& request,
                                                                 protocol::DescribeRebalancesRequest message,
                                                                 MayDescribeGroup may_describe) {
  if (!may_describe(message.group_id))
    co_return protocol::DescribeRebalancesResponse{.error_code = kGroupDenied};
  auto described = co_await ask_coordinator(request, partition_of_group(request, message.group_id),
                                            [id = message.group_id](GroupCoordinator& groups, Step& step) {
                                              return groups.describe_rebalances(step, id);
                                            });
  if (!described)
    co_return protocol::DescribeRebalancesResponse{.error_code = error_code_of(described.error())};
  co_return std::move(*described);
}

io::Task<protocol::DeleteGroupsResponse> handle_delete(Request& request,
                                                       protocol::DeleteGroupsRequest message,
                                                       MayDeleteGroup may_delete) {
  drop_repeats(message.groups_names);
  std::vector<io::Future<Outcome<ErrorCode>>> asked;
  asked.reserve(message.groups_names.size());
  for (const std::string& id : message.groups_names) {
    if (!may_delete(id)) {
      asked.push_back(io::ready<Outcome<ErrorCode>>(kGroupDenied));
      continue;
    }
    asked.push_back(
        ask_coordinator(request, partition_of_group(request, id),
                        [id](GroupCoordinator& groups, Step& step) { return groups.erase(step, id); }));
  }
  protocol::DeleteGroupsResponse response;
  for (size_t i = 0; i < asked.size(); ++i) {
    const auto verdict = co_await asked[i];
    response.results.push_back({.group_id = std::move(message.groups_names[i]),
                                .error_code = verdict ? *verdict : error_code_of(verdict.error())});
  }
  co_return response;
}

}  // namespace

std::vector<Api> group_admin_apis() {
  return {serve<protocol::ListGroupsRequest, handle_list>(),
          serve<protocol::DescribeGroupsRequest, handle_describe>(),
          serve<protocol::DescribeRebalancesRequest, handle_rebalances>(),
          serve<protocol::DeleteGroupsRequest, handle_delete>()};
}

}  // namespace millrace::broker
