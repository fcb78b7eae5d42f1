// OffsetCommit, OffsetFetch and OffsetDelete.
#include <set>

#include "broker/api/denied_topics.h"
#include "broker/api/groups.h"
#include "broker/api/groups_routing.h"

namespace millrace::broker {
namespace {

using protocol::ErrorCode;
using protocol::OffsetFetchRequest;
using protocol::OffsetFetchResponse;
using FetchedGroup = OffsetFetchResponse::Group;
using MayReadTopic = OnTopic<security::Operation::read>;
using MayDescribeTopic = OnTopic<security::Operation::describe>;

constexpr int16_t kFirstFetchWithGroupError = 2;
constexpr int16_t kFirstFetchWithSeveralGroups = 8;
constexpr int16_t kFirstVersionWithTopicIds = 10;

io::Task<protocol::OffsetCommitResponse> handle_commit(Request& request,
                                                       protocol::OffsetCommitRequest message,
                                                       MayReadGroup may_read_group, MayReadTopic may_read) {
  if (!may_read_group(message.group_id))
    co_return coordinators::uniform_commit_response(message, kGroupDenied);
  const auto denied =
      take_denied(request, message.topics, may_read, request.version >= kFirstVersionWithTopicIds);
  protocol::OffsetCommitResponse response;
  if (denied.empty() || !message.topics.empty()) {
    // Shared, because a refusal must list the request's partitions.
    const auto commit = std::make_shared<const protocol::OffsetCommitRequest>(std::move(message));
    auto committed =
        co_await ask_coordinator(request, partition_of_group(request, commit->group_id),
                                 [version = request.version, commit](GroupCoordinator& groups, Step& step) {
                                   return groups.commit(step, version, *commit);
                                 });
    response = committed ? std::move(*committed)
                         : coordinators::uniform_commit_response(*commit, error_code_of(committed.error()));
  }
  answer_denied(denied, response.topics);
  co_return response;
}

// One group's part of an OffsetFetch, which goes to its coordinator as it is made.
class GroupFetch {
 public:
  GroupFetch(Request& request, OffsetFetchRequest::Group asked, bool require_stable,
             const MayDescribeGroup& may_describe, MayDescribeTopic may_see)
      : may_see_(may_see), wants_all_(!asked.topics) {
    if (!may_describe(asked.group_id)) return;
    if (asked.topics)
      denied_ = take_denied(request, *asked.topics, may_see, request.version >= kFirstVersionWithTopicIds);
    const PartitionId partition = partition_of_group(request, asked.group_id);
    pending_ = ask_coordinator(
        request, partition,
        [version = request.version, asked = std::move(asked), require_stable](GroupCoordinator& groups,
                                                                              Step&) {
          FetchedGroup group{.error_code = groups.admit_fetch(asked.group_id, asked.member_id.value_or(""),
                                                              asked.member_epoch)};
          if (group.error_code == ErrorCode::none)
            group.topics = groups.fetch(version, asked.group_id, asked.topics, require_stable);
          return group;
        });
  }

  // The answer has no group id.
  io::Task<FetchedGroup> gather() {
    if (!pending_) co_return FetchedGroup{.error_code = kGroupDenied};
    Outcome<FetchedGroup> fetched = co_await *pending_;
    if (!fetched) co_return FetchedGroup{.error_code = error_code_of(fetched.error())};
    if (fetched->error_code != ErrorCode::none) co_return std::move(*fetched);
    if (wants_all_)
      std::erase_if(fetched->topics, [&](const auto& topic) { return !may_see_.quietly(topic.name); });
    for (auto& [topic, error] : denied_) {
      auto& partitions = fetched->topics.emplace_back(std::move(topic.name), topic.topic_id).partitions;
      for (const int32_t index : topic.partition_indexes)
        partitions.push_back({.partition_index = index, .committed_offset = -1, .error_code = error});
    }
    co_return std::move(*fetched);
  }

 private:
  MayDescribeTopic may_see_;
  bool wants_all_;
  std::vector<DeniedTopic<OffsetFetchRequest::Topic>> denied_;
  std::optional<io::Future<Outcome<FetchedGroup>>> pending_;  // Nothing if the group is denied.
};

io::Task<OffsetFetchResponse> fetch_one_group(Request& request, OffsetFetchRequest message,
                                              MayDescribeGroup may_describe, MayDescribeTopic may_see) {
  GroupFetch fetch(request, {.group_id = message.group_id, .topics = message.topics}, message.require_stable,
                   may_describe, may_see);
  FetchedGroup fetched = co_await fetch.gather();
  OffsetFetchResponse response{.topics = std::move(fetched.topics), .error_code = fetched.error_code};
  if (response.error_code == ErrorCode::none || request.version >= kFirstFetchWithGroupError)
    co_return response;
  response.topics = coordinators::fetch_offsets(nullptr, *request.image(), request.version, message.topics);
  for (auto& topic : response.topics) {
    for (auto& partition : topic.partitions) partition.error_code = response.error_code;
  }
  co_return response;
}

// A group that is named twice is answered once, as first asked.
io::Task<OffsetFetchResponse> fetch_several_groups(Request& request, OffsetFetchRequest message,
                                                   MayDescribeGroup may_describe, MayDescribeTopic may_see) {
  OffsetFetchResponse response;
  std::vector<GroupFetch> fetches;
  std::set<std::string> seen;
  for (auto& group : message.groups) {
    if (!seen.insert(group.group_id).second) continue;
    response.groups.push_back({.group_id = group.group_id});
    fetches.emplace_back(request, std::move(group), message.require_stable, may_describe, may_see);
  }
  for (size_t i = 0; i < fetches.size(); ++i) {
    FetchedGroup fetched = co_await fetches[i].gather();
    response.groups[i].topics = std::move(fetched.topics);
    response.groups[i].error_code = fetched.error_code;
  }
  co_return response;
}

io::Task<OffsetFetchResponse> handle_fetch(Request& request, OffsetFetchRequest message,
                                           MayDescribeGroup may_describe, MayDescribeTopic may_see) {
  const auto fetch = request.version < kFirstFetchWithSeveralGroups ? fetch_one_group : fetch_several_groups;
  return fetch(request, std::move(message), may_describe, may_see);
}

io::Task<protocol::OffsetDeleteResponse> handle_delete_offsets(Request& request,
                                                               protocol::OffsetDeleteRequest message,
                                                               MayDeleteGroup may_delete,
                                                               MayReadTopic may_read) {
  if (!may_delete(message.group_id)) co_return protocol::OffsetDeleteResponse{.error_code = kGroupDenied};
  const auto denied = take_denied(request, message.topics, may_read);
  const PartitionId partition = partition_of_group(request, message.group_id);
  auto deleted = co_await ask_coordinator(
      request, partition, [message = std::move(message)](GroupCoordinator& groups, Step& step) {
        return groups.erase_offsets(step, message);
      });
  if (!deleted) co_return protocol::OffsetDeleteResponse{.error_code = error_code_of(deleted.error())};
  if (deleted->error_code == ErrorCode::none) answer_denied(denied, deleted->topics);
  co_return std::move(*deleted);
}

}  // namespace

std::vector<Api> offsets_apis() {
  return {serve<protocol::OffsetCommitRequest, handle_commit>(),
          serve<protocol::OffsetFetchRequest, handle_fetch>(),
          serve<protocol::OffsetDeleteRequest, handle_delete_offsets>(), offsets_in_transaction_api()};
}

}  // namespace millrace::broker
