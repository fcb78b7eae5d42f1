// OffsetCommit and OffsetFetch.
#include <set>

#include "broker/api/groups.h"
#include "broker/api/groups_routing.h"

namespace millrace::broker {
namespace {

using coordinators::FetchedTopics;
using coordinators::WantedTopics;
using protocol::OffsetFetchResponse;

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

io::Future<Outcome<FetchedTopics>> fetch_group(Request& request, const std::string& id, WantedTopics wanted,
                                               bool require_stable) {
  return ask_coordinator(
      request, partition_of_group(request, id),
      [version = request.version, id, wanted = std::move(wanted), require_stable](
          GroupCoordinator& groups, Step&) { return groups.fetch(version, id, wanted, require_stable); });
}

io::Task<OffsetFetchResponse> fetch_one_group(Request& request, protocol::OffsetFetchRequest message) {
  auto fetched = co_await fetch_group(request, message.group_id, message.topics, message.require_stable);
  if (fetched) co_return OffsetFetchResponse{.topics = std::move(*fetched)};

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
  std::vector<io::Future<Outcome<FetchedTopics>>> asked;
  std::set<std::string_view> seen;
  for (auto& group : message.groups) {
    if (!seen.insert(group.group_id).second) continue;
    response.groups.push_back({.group_id = group.group_id});
    asked.push_back(fetch_group(request, group.group_id, std::move(group.topics), message.require_stable));
  }
  for (size_t i = 0; i < asked.size(); ++i) {
    if (auto fetched = co_await asked[i]) {
      response.groups[i].topics = std::move(*fetched);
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

}  // namespace

std::vector<Api> offsets_apis() {
  return {serve<protocol::OffsetCommitRequest, handle_commit>(),
          serve<protocol::OffsetFetchRequest, handle_fetch>(), offsets_in_transaction_api()};
}

}  // namespace millrace::broker
