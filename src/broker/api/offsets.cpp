// OffsetCommit, OffsetFetch and OffsetDelete.
#include <set>

#include "broker/api/groups.h"
#include "broker/api/groups_routing.h"

namespace millrace::broker {
namespace {

using protocol::OffsetFetchResponse;
using FetchedGroup = OffsetFetchResponse::Group;

constexpr int16_t kFirstFetchWithGroupError = 2;
constexpr int16_t kFirstFetchWithSeveralGroups = 8;

io::Task<protocol::OffsetCommitResponse> handle_commit(Request& request,
                                                       protocol::OffsetCommitRequest message) {
  // Shared, because a refusal must list the request's partitions.
  const auto commit = std::make_shared<const protocol::OffsetCommitRequest>(std::move(message));
  auto committed =
      co_await ask_coordinator(request, partition_of_group(request, commit->group_id),
                               [version = request.version, commit](GroupCoordinator& groups, Step& step) {
                                 return groups.commit(step, version, *commit);
                               });
  co_return committed ? std::move(*committed)
                      : coordinators::uniform_commit_response(*commit, error_code_of(committed.error()));
}

// The answer has no group id.
io::Future<Outcome<FetchedGroup>> fetch_group(Request& request, protocol::OffsetFetchRequest::Group asked,
                                              bool require_stable) {
  const PartitionId partition = partition_of_group(request, asked.group_id);
  return ask_coordinator(
      request, partition,
      [version = request.version, asked = std::move(asked), require_stable](GroupCoordinator& groups, Step&) {
        FetchedGroup group{.error_code = groups.admit_fetch(asked.group_id, asked.member_id.value_or(""),
                                                            asked.member_epoch)};
        if (group.error_code == protocol::ErrorCode::none)
          group.topics = groups.fetch(version, asked.group_id, asked.topics, require_stable);
        return group;
      });
}

io::Task<OffsetFetchResponse> fetch_one_group(Request& request, protocol::OffsetFetchRequest message) {
  auto fetched = co_await fetch_group(request, {.group_id = message.group_id, .topics = message.topics},
                                      message.require_stable);
  if (fetched) co_return OffsetFetchResponse{.topics = std::move(fetched->topics)};

  OffsetFetchResponse response{.error_code = error_code_of(fetched.error())};
  if (request.version >= kFirstFetchWithGroupError) co_return response;
  response.topics = coordinators::fetch_offsets(nullptr, *request.image(), request.version, message.topics);
  for (auto& topic : response.topics) {
    for (auto& partition : topic.partitions) partition.error_code = response.error_code;
  }
  co_return response;
}

// A group that is named twice is answered once, as first asked.
io::Task<OffsetFetchResponse> fetch_several_groups(Request& request, protocol::OffsetFetchRequest message) {
  OffsetFetchResponse response;
  std::vector<io::Future<Outcome<FetchedGroup>>> asked;
  std::set<std::string> seen;
  for (auto& group : message.groups) {
    if (!seen.insert(group.group_id).second) continue;
    response.groups.push_back({.group_id = group.group_id});
    asked.push_back(fetch_group(request, std::move(group), message.require_stable));
  }
  for (size_t i = 0; i < asked.size(); ++i) {
    if (auto fetched = co_await asked[i]) {
      response.groups[i].topics = std::move(fetched->topics);
      response.groups[i].error_code = fetched->error_code;
    } else {
      response.groups[i].error_code = error_code_of(fetched.error());
    }
  }
  co_return response;
}

io::Task<OffsetFetchResponse> handle_fetch(Request& request, protocol::OffsetFetchRequest message) {
  if (request.version < kFirstFetchWithSeveralGroups) return fetch_one_group(request, std::move(message));
  return fetch_several_groups(request, std::move(message));
}

io::Task<protocol::OffsetDeleteResponse> handle_delete_offsets(Request& request,
                                                               protocol::OffsetDeleteRequest message) {
  const PartitionId partition = partition_of_group(request, message.group_id);
  auto deleted = co_await ask_coordinator(
      request, partition, [message = std::move(message)](GroupCoordinator& groups, Step& step) {
        return groups.erase_offsets(step, message);
      });
  co_return deleted ? std::move(*deleted)
                    : protocol::OffsetDeleteResponse{.error_code = error_code_of(deleted.error())};
}

}  // namespace

std::vector<Api> offsets_apis() {
  return {serve<protocol::OffsetCommitRequest, handle_commit>(),
          serve<protocol::OffsetFetchRequest, handle_fetch>(),
          serve<protocol::OffsetDeleteRequest, handle_delete_offsets>(), offsets_in_transaction_api()};
}

}  // namespace millrace::broker
