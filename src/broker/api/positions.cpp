// ListOffsets and OffsetForLeaderEpoch: where things stand in a log.

#include <map>

#include "broker/api/broker_rights.h"
#include "broker/api/partition_lookup.h"
#include "protocol/list_offsets.h"
#include "protocol/offset_for_leader_epoch.h"

namespace millrace::broker {
namespace {

using protocol::ErrorCode;
using protocol::ListOffsetsRequest;
using protocol::ListOffsetsResponse;
using protocol::OffsetForLeaderEpochRequest;
using protocol::OffsetForLeaderEpochResponse;
using protocol::to_error_code;
using storage::TimedOffset;
using MayDescribe = OnTopic<security::Operation::describe>;

// Timestamps that are questions.
constexpr int64_t kLatest = -1;
constexpr int64_t kEarliest = -2;
constexpr int64_t kMaxTimestamp = -3;
constexpr int64_t kEarliestLocal = -4;
constexpr int64_t kLatestTiered = -5;
constexpr int64_t kEarliestPendingUpload = -6;

constexpr int8_t kCommittedOnly = 1;

int64_t lowest_timestamp_in(int16_t version) {
  if (version >= 11) return kEarliestPendingUpload;
  if (version >= 9) return kLatestTiered;
  if (version >= 8) return kEarliestLocal;
  return version >= 7 ? kMaxTimestamp : kEarliest;
}

struct FindOffset {
  using Answer = Result<std::optional<TimedOffset>>;

  PartitionId partition;
  LeaderEpoch current_epoch;
  int64_t timestamp;
  bool read_committed;

  io::Future<Answer> start(replication::Replicas& replicas) const {
    const auto found = replicas.find(partition, current_epoch);
    if (!found) return io::ready<Answer>(fail(found.error()));
    storage::Log& log = (*found)->log();
    const Offset limit = read_committed ? (*found)->stable_offset() : (*found)->high_watermark();
    const Result<> current = (*found)->check_high_watermark_is_current();
    if (!current && timestamp != kEarliest && timestamp != kEarliestLocal)
      return io::ready<Answer>(fail(current.error()));
    switch (timestamp) {
      case kLatest:
        return io::ready<Answer>(TimedOffset{limit, -1, (*found)->leader_epoch()});
      case kEarliest:
      case kEarliestLocal:
        return io::ready<Answer>(TimedOffset{log.start_offset(), -1, log.epoch_of(log.start_offset())});
      case kMaxTimestamp:
        return log.offset_of_max_timestamp(limit);
      case kLatestTiered:
      case kEarliestPendingUpload:
        return io::ready<Answer>(std::nullopt);
      default:
        return log.offset_for_time(timestamp, limit);
    }
  }
};

io::Task<ListOffsetsResponse> handle_list_offsets(Request& request, ListOffsetsRequest message,
                                                  MayDescribe may_describe) {
  if (!within_limits(request, message.topics, &ListOffsetsRequest::Topic::name))
    co_return ListOffsetsResponse();
  std::map<std::pair<std::string_view, int32_t>, int> mentions;
  for (const auto& topic : message.topics) {
    for (const auto& asked : topic.partitions) ++mentions[{topic.name, asked.partition_index}];
  }
  ListOffsetsResponse response;
  std::vector<FindOffset> questions;
  std::vector<ListOffsetsResponse::Partition*> replies;
  for (const auto& topic : message.topics) {
    const NamedTopic named(*request.shard.image(), may_describe, topic.name);
    auto& partitions = response.topics.emplace_back(topic.name).partitions;
    partitions.reserve(topic.partitions.size());
    for (const auto& asked : topic.partitions) {
      auto& reply = partitions.emplace_back(asked.partition_index);
      const Result<PartitionId> partition = named.partition(asked.partition_index);
      if (named.is_denied()) {
        reply.error_code = ErrorCode::topic_authorization_failed;
      } else if (mentions[{topic.name, asked.partition_index}] > 1) {
        reply.error_code = ErrorCode::invalid_request;
      } else if (asked.timestamp < lowest_timestamp_in(request.version)) {
        reply.error_code = ErrorCode::unsupported_version;
      } else if (!partition) {
        reply.error_code = to_error_code(partition.error().code);
      } else {
        questions.push_back({*partition, LeaderEpoch(asked.current_leader_epoch), asked.timestamp,
                             message.isolation_level == kCommittedOnly});
        replies.push_back(&reply);
      }
    }
  }
  const auto answers = co_await replication::Scatter(request.node().replicas, std::move(questions)).gather();
  for (size_t i = 0; i < answers.size(); ++i) {
    if (!answers[i]) {
      const Errc code = answers[i].error().code;
      const bool unknown_to_client = code == Errc::offset_not_available && request.version < 5;
      replies[i]->error_code = unknown_to_client ? ErrorCode::leader_not_available : to_error_code(code);
    } else if (const std::optional<TimedOffset>& found = *answers[i]) {
      replies[i]->timestamp = found->timestamp;
      replies[i]->offset = found->offset.value;
      replies[i]->leader_epoch = found->epoch.value;
    }
  }
  co_return response;
}

struct FindEpochEnd {
  using Answer = Result<storage::EpochEnd>;

  PartitionId partition;
  LeaderEpoch current_epoch;
  LeaderEpoch epoch;

  io::Future<Answer> start(replication::Replicas& replicas) const {
    const auto found = replicas.find(partition, current_epoch);
    if (!found) return io::ready<Answer>(fail(found.error()));
    // To call a successor's epoch unknown would make the consumer give up its place.
    if (replicas.may_be_deposed(**found) && epoch > (*found)->leader_epoch())
      return io::ready<Answer>(fail(Errc::not_leader, "{} may have a newer leader", (*found)->name()));
    return io::ready<Answer>((*found)->end_of_readers_epoch(epoch));
  }
};

io::Task<OffsetForLeaderEpochResponse> handle_epoch_ends(Request& request,
                                                         OffsetForLeaderEpochRequest message,
                                                         MayDescribe may_describe, MayActAsBroker may_act) {
  const bool sees_all = request.client.is_broker || may_act.quietly();
  const auto may = [&](std::string_view topic) { return sees_all || may_describe(topic); };
  OffsetForLeaderEpochResponse response;
  std::vector<FindEpochEnd> questions;
  std::vector<OffsetForLeaderEpochResponse::Partition*> replies;
  for (const auto& topic : message.topics) {
    const NamedTopic named(*request.shard.image(), may, topic.topic);
    auto& partitions = response.topics.emplace_back(topic.topic).partitions;
    partitions.reserve(topic.partitions.size());
    for (const auto& asked : topic.partitions) {
      auto& reply = partitions.emplace_back(ErrorCode::none, asked.partition);
      if (const Result<PartitionId> partition = named.partition(asked.partition)) {
        questions.push_back(
            {*partition, LeaderEpoch(asked.current_leader_epoch), LeaderEpoch(asked.leader_epoch)});
        replies.push_back(&reply);
      } else {
        reply.error_code = partition_error(partition.error().code);
      }
    }
  }
  const auto answers = co_await replication::Scatter(request.node().replicas, std::move(questions)).gather();
  for (size_t i = 0; i < answers.size(); ++i) {
    if (answers[i]) {
      replies[i]->leader_epoch = answers[i]->epoch.value;
      replies[i]->end_offset = answers[i]->end_offset.value;
    } else {
      replies[i]->error_code = to_error_code(answers[i].error().code);
    }
  }
  co_return response;
}

}  // namespace

std::vector<Api> positions_apis() {
  return {serve<ListOffsetsRequest, handle_list_offsets>(),
          serve<OffsetForLeaderEpochRequest, handle_epoch_ends>()};
}

}  // namespace millrace::broker
