#include "client/offsets.h"

#include "protocol/list_offsets.h"
#include "protocol/offset_commit.h"
#include "protocol/offset_fetch.h"

namespace millrace::client {
namespace {

// Later versions name topics by id, or take a list of groups.
constexpr Versions kCommitVersions{.max = 9};
constexpr Versions kFetchVersions{.min = 2, .max = 7};
constexpr int32_t kNotAReplica = -1;

io::Task<Outcome<Codes>> list_at_leader(Channel& leader, const Led& led, int64_t time, Isolation isolation,
                                        Offsets& found) {
  protocol::ListOffsetsRequest request{.replica_id = kNotAReplica,
                                       .isolation_level = std::to_underlying(isolation)};
  for (const auto& [topic, partitions] : led) {
    for (const auto& [index, epoch] : partitions) {
      entry_for(request.topics, topic).partitions.push_back({index, epoch.value, time});
    }
  }
  // Version 10 adds a timeout, for remote storage.
  const auto reply = co_await leader.call(request, {.min = 2, .max = 9});
  if (!reply) co_return failure(reply.error());
  Codes codes;
  for (const auto& topic : reply->body.topics) {
    for (const auto& partition : topic.partitions) {
      const TopicPartition name{topic.name, partition.partition_index};
      codes[name] = partition.error_code;
      if (partition.error_code == ErrorCode::none && partition.offset >= 0) found[name] = partition.offset;
    }
  }
  co_return codes;
}

// The code of a partition that may pass, if one has such; else the first that is not none.
template <typename Topics>
std::pair<TopicPartition, ErrorCode> worst_partition(const Topics& topics) {
  std::pair<TopicPartition, ErrorCode> worst({}, ErrorCode::none);
  for (const auto& topic : topics) {
    for (const auto& partition : topic.partitions) {
      if (worst.second == ErrorCode::none || is_retriable(partition.error_code)) {
        worst = {{topic.name, partition.partition_index}, partition.error_code};
      }
    }
  }
  return worst;
}

}  // namespace

Offsets without_epochs(const Positions& positions) {
  Offsets offsets;
  for (const auto& [partition, position] : positions)
    offsets.emplace_hint(offsets.end(), partition, position.offset);
  return offsets;
}

Positions with_unknown_epochs(const Offsets& offsets) {
  Positions positions;
  for (const auto& [partition, offset] : offsets)
    positions.emplace_hint(positions.end(), partition, Position{offset});
  return positions;
}

io::Task<Outcome<Offsets>> offsets_at(Cluster& cluster, std::vector<TopicPartition> partitions, int64_t time,
                                      Isolation isolation, Attempts& attempts) {
  if (time < kBeginning) co_return failure(Kind::invalid, "{} is not a time", time);
  const std::set<TopicPartition> asked(partitions.begin(), partitions.end());
  Offsets found;
  // The end is asked for first, so that a record which comes between the two questions is not skipped.
  for (const int64_t question : time < 0 ? std::vector{time} : std::vector{kEnd, time}) {
    const Outcome<> listed =
        co_await ask_leaders(cluster, asked, attempts, [&](Channel& leader, const Led& led) {
          return list_at_leader(leader, led, question, isolation, found);
        });
    if (!listed) co_return failure(listed.error());
  }
  for (const TopicPartition& partition : asked) {
    if (!found.contains(partition))
      co_return failure(Kind::refused, "{}: its leader gave no offset", subject(partition));
  }
  co_return found;
}

io::Task<Outcome<Positions>> fetch_committed(Cluster& cluster, std::string group,
                                             std::optional<std::vector<TopicPartition>> partitions,
                                             bool stable, Attempts& attempts) {
  protocol::OffsetFetchRequest request{.group_id = group, .require_stable = stable};
  if (partitions) {
    std::ranges::sort(*partitions);
    for (const auto& [topic, index] : *partitions)
      entry_for(*request.topics, topic).partition_indexes.push_back(index);
  } else {
    request.topics.reset();
  }
  const auto code_of = [](const protocol::OffsetFetchResponse& response) {
    return response.error_code != ErrorCode::none ? response.error_code
                                                  : worst_partition(response.topics).second;
  };
  const auto response = co_await ask(cluster, Coordinator{Coordinator::Of::group, group}, std::move(request),
                                     attempts, code_of, kFetchVersions);
  if (!response) co_return failure(response.error());
  if (const ErrorCode code = code_of(*response); code != ErrorCode::none) {
    co_return failure(refusal(code, group_subject(group)));
  }
  Positions positions;
  for (const auto& topic : response->topics) {
    for (const auto& partition : topic.partitions) {
      if (partition.committed_offset < 0) continue;
      positions[{topic.name, partition.partition_index}] = {partition.committed_offset,
                                                            LeaderEpoch(partition.committed_leader_epoch)};
    }
  }
  co_return positions;
}

io::Task<Outcome<>> commit_offsets(Cluster& cluster, GroupMembership member, Positions positions,
                                   Attempts& attempts) {
  if (positions.empty()) co_return Outcome<>();
  protocol::OffsetCommitRequest request{.group_id = member.group,
                                        .generation_id_or_member_epoch = member.generation,
                                        .member_id = member.member_id,
                                        .group_instance_id = member.instance_id};
  for (const auto& [partition, position] : positions) {
    if (position.offset < 0) {
      co_return failure(Kind::invalid, "{}: cannot commit offset {}", subject(partition), position.offset);
    }
    entry_for(request.topics, partition.topic)
        .partitions.push_back({partition.partition, position.offset, position.epoch.value, ""});
  }
  const auto response = co_await ask(
      cluster, Coordinator{Coordinator::Of::group, member.group}, std::move(request), attempts,
      [](const protocol::OffsetCommitResponse& answer) { return worst_partition(answer.topics).second; },
      kCommitVersions);
  if (!response) co_return failure(response.error());
  const auto [partition, code] = worst_partition(response->topics);
  if (code == ErrorCode::none) co_return Outcome<>();
  co_return failure(
      refusal(code, fmt::format("commit of {} for {}", group_subject(member.group), subject(partition))));
}

}  // namespace millrace::client
