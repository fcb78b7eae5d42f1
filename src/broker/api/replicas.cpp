// DeleteRecords, DescribeLogDirs and LogStart: the extent of the logs on this broker.

#include "broker/api/partition_lookup.h"
#include "protocol/delete_records.h"
#include "protocol/describe_log_dirs.h"
#include "protocol/log_start.h"

namespace millrace::broker {
namespace {

using protocol::DeleteRecordsRequest;
using protocol::DeleteRecordsResponse;
using protocol::DescribeLogDirsRequest;
using protocol::DescribeLogDirsResponse;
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

struct MeasureLog {
  struct Size {
    size_t folder;
    uint64_t bytes;
  };
  using Answer = std::optional<Size>;

  PartitionId partition;

  io::Future<Answer> start(replication::Replicas& replicas) const {
    const auto found = replicas.share(partition);
    if (!found || found->log().failure() != nullptr) return io::ready(Answer());
    return io::ready<Answer>(Size{*replicas.folder_holding(partition), found->log().size_bytes()});
  }
};

// Each once, and a topic's together.
std::set<PartitionId> partitions_asked(const metadata::Image& image, const DescribeLogDirsRequest& message) {
  std::set<PartitionId> asked;
  if (!message.topics) {
    for (const metadata::TopicPtr& topic : image.topics()) {
      for (int32_t index = 0; topic->find_partition(index) != nullptr; ++index)
        asked.insert({topic->id, index});
    }
    return asked;
  }
  for (const auto& [name, indexes] : *message.topics) {
    const metadata::Topic* topic = image.find_topic(name);
    for (const int32_t index : indexes) {
      if (topic != nullptr && topic->find_partition(index) != nullptr) asked.insert({topic->id, index});
    }
  }
  return asked;
}

io::Task<DescribeLogDirsResponse> handle_describe_log_dirs(
    Request& request, DescribeLogDirsRequest message, OnCluster<security::Operation::describe> may_describe) {
  if (!may_describe())
    co_return DescribeLogDirsResponse{.error_code = protocol::ErrorCode::cluster_authorization_failed};
  const metadata::ImagePtr image = request.image();
  std::vector<MeasureLog> logs;
  for (const PartitionId& id : partitions_asked(*image, message)) logs.push_back({id});
  const auto sizes = co_await replication::Scatter(request.node().replicas, logs).gather();
  io::Runtime& runtime = request.node().runtime;
  const replication::DataFolders& folders = request.shard.replicas().folders();
  DescribeLogDirsResponse response;
  for (size_t index = 0; index < folders.size(); ++index) {
    const std::string& path = folders.path(index);
    if (folders.has_failed(index)) {
      response.results.push_back({.error_code = to_error_code(Errc::io_failure), .log_dir = path});
      continue;
    }
    const io::Space space =
        co_await io::run_on(runtime.pool, [&disk = runtime.disk, path] { return disk.space(path); });
    response.results.push_back(
        {.log_dir = path, .total_bytes = space.total_bytes, .usable_bytes = space.usable_bytes});
  }
  for (size_t i = 0; i < logs.size(); ++i) {
    if (!sizes[i] || folders.has_failed(sizes[i]->folder)) continue;
    DescribeLogDirsResponse::Folder& folder = response.results[sizes[i]->folder];
    const std::string& name = image->find_topic(logs[i].partition.topic)->name;
    if (folder.topics.empty() || folder.topics.back().name != name) folder.topics.push_back({name});
    // Kafka's lag is how far a log ends below its own high watermark, which none of ours does.
    folder.topics.back().partitions.push_back(
        {logs[i].partition.index, static_cast<int64_t>(sizes[i]->bytes)});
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
  return {serve<DeleteRecordsRequest, handle_delete_records>(),
          serve<DescribeLogDirsRequest, handle_describe_log_dirs>(),
          serve<LogStartRequest, handle_log_start>()};
}

}  // namespace millrace::broker
