// DeleteRecords and LogStart: the extent of the logs on this broker.

#include "broker/api/partition_lookup.h"
#include "protocol/delete_records.h"
#include "protocol/log_start.h"

namespace millrace::broker {
namespace {

using protocol::DeleteRecordsRequest;
using protocol::DeleteRecordsResponse;
using protocol::LogStartRequest;
using protocol::LogStartResponse;
using protocol::to_error_code;

struct DeleteBefore {
  using Answer = Result<Offset>;
  static constexpr Offset kHighWatermark{-1};

  PartitionId partition;
  Offset offset;
  io::Duration timeout;

  io::Future<Answer> start(replication::Replicas& replicas) const {
    const auto found = replicas.find(partition);
    if (!found) return io::ready<Answer>(fail(found.error()));
    return (*found)->delete_records(offset == kHighWatermark ? (*found)->high_watermark() : offset, timeout);
  }
};

io::Task<DeleteRecordsResponse> handle_delete_records(Request& request, DeleteRecordsRequest message,
                                                      OnTopic<security::Operation::remove> may_delete) {
  DeleteRecordsResponse response;
  std::vector<DeleteBefore> deletions;
  std::vector<DeleteRecordsResponse::Partition*> replies;
  for (const auto& topic : message.topics) {
    const NamedTopic named(*request.shard.image(), may_delete, topic.name);
    auto& partitions = response.topics.emplace_back(topic.name).partitions;
    partitions.reserve(topic.partitions.size());
    for (const auto& asked : topic.partitions) {
      auto& reply = partitions.emplace_back(asked.partition_index, -1);
      if (const Result<PartitionId> partition = named.partition(asked.partition_index); !partition) {
        reply.error_code = partition_error(partition.error().code);
      } else if (metadata::is_internal_topic(topic.name)) {
        reply.error_code = to_error_code(Errc::invalid_topic);
      } else {
        deletions.push_back({*partition, Offset(asked.offset), io::Millis(message.timeout_ms)});
        replies.push_back(&reply);
      }
    }
  }
  const auto answers = co_await replication::Scatter(request.node().replicas, std::move(deletions)).gather();
  for (size_t i = 0; i < answers.size(); ++i) {
    if (answers[i]) {
      replies[i]->low_watermark = answers[i]->value;
    } else {
      replies[i]->error_code = to_error_code(answers[i].error().code);
    }
  }
  co_return response;
}

io::Task<LogStartResponse> handle_log_start(Request& request, LogStartRequest message, BrokersOnly) {
  const PartitionId id{message.topic_id, message.partition};
  replication::Replicas& replicas = request.node().owner_of(id).replicas();
  co_return co_await io::run_on(replicas.loop(), [&replicas, id, epoch = LeaderEpoch(message.leader_epoch)] {
    const auto found = replicas.find(id, epoch);
    if (!found) return LogStartResponse{to_error_code(found.error().code)};
    return LogStartResponse{.start_offset = (*found)->start_offset().value,
                            .state = (*found)->log().state_at_start()};
  });
}

}  // namespace

std::vector<Api> replicas_apis() {
  return {serve<DeleteRecordsRequest, handle_delete_records>(), serve<LogStartRequest, handle_log_start>()};
}

}  // namespace millrace::broker
