// DescribeLogDirs and AlterReplicaLogDirs: which data folder holds each replica.

#include "broker/api/partition_lookup.h"
#include "protocol/alter_replica_log_dirs.h"
#include "protocol/describe_log_dirs.h"
#include "replication/disk_moves.h"

namespace millrace::broker {
namespace {

using protocol::AlterReplicaLogDirsRequest;
using protocol::AlterReplicaLogDirsResponse;
using protocol::DescribeLogDirsRequest;
using protocol::DescribeLogDirsResponse;
using protocol::ErrorCode;

struct MeasureLog {
  struct Size {
    size_t folder;
    uint64_t bytes;
    std::optional<replication::DiskMoves::Future> future;
  };
  using Answer = std::optional<Size>;

  PartitionId partition;

  io::Future<Answer> start(replication::Replicas& replicas) const {
    const auto found = replicas.share(partition);
    if (!found || found->log().failure() != nullptr) return io::ready(Answer());
    return io::ready<Answer>(Size{*replicas.folder_holding(partition), found->log().size_bytes(),
                                  replicas.disk_moves().future_of(partition)});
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
    co_return DescribeLogDirsResponse{.error_code = ErrorCode::cluster_authorization_failed};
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
      response.results.push_back({.error_code = protocol::to_error_code(Errc::io_failure), .log_dir = path});
      continue;
    }
    const io::Space space =
        co_await io::run_on(runtime.pool, [&disk = runtime.disk, path] { return disk.space(path); });
    response.results.push_back(
        {.log_dir = path, .total_bytes = space.total_bytes, .usable_bytes = space.usable_bytes});
  }
  const auto list = [&](size_t index, const PartitionId& id, DescribeLogDirsResponse::Partition replica) {
    DescribeLogDirsResponse::Folder& folder = response.results[index];
    if (folder.error_code != ErrorCode::none) return;
    const std::string& name = image->find_topic(id.topic)->name;
    if (folder.topics.empty() || folder.topics.back().name != name) folder.topics.push_back({name});
    folder.topics.back().partitions.push_back(replica);
  };
  for (size_t i = 0; i < logs.size(); ++i) {
    if (!sizes[i]) continue;
    const PartitionId& id = logs[i].partition;
    // Kafka's lag is how far a log ends below its own high watermark, which none of ours does.
    list(sizes[i]->folder, id, {id.index, static_cast<int64_t>(sizes[i]->bytes)});
    if (const auto& future = sizes[i]->future)
      list(future->folder, id, {id.index, static_cast<int64_t>(future->bytes), future->offset_lag, true});
  }
  co_return response;
}

struct MoveReplica {
  using Answer = Result<>;

  PartitionId partition;
  size_t folder;

  io::Future<Answer> start(replication::Replicas& replicas) const {
    return replicas.move_to_folder(partition, folder);
  }
};

std::string_view without_last_slashes(std::string_view path) {
  return path.substr(0, path.find_last_not_of('/') + 1);
}

std::optional<size_t> folder_named(const replication::DataFolders& folders, std::string_view path) {
  for (size_t folder = 0; folder < folders.size(); ++folder) {
    if (!path.empty() && without_last_slashes(folders.path(folder)) == without_last_slashes(path))
      return folder;
  }
  return std::nullopt;
}

ErrorCode error_of_move(const Result<>& outcome) {
  if (outcome) return ErrorCode::none;
  return outcome.error().code == Errc::not_leader ? ErrorCode::replica_not_available
                                                  : protocol::to_error_code(Errc::io_failure);
}

io::Task<AlterReplicaLogDirsResponse> handle_alter_replica_log_dirs(
    Request& request, AlterReplicaLogDirsRequest message, OnCluster<security::Operation::alter> may_alter) {
  const replication::DataFolders& folders = request.shard.replicas().folders();
  // A partition that is listed twice goes to the last of its folders.
  std::map<std::string_view, std::map<int32_t, std::optional<size_t>>> asked;
  size_t listed = 0;
  for (const auto& dir : message.dirs) {
    const std::optional<size_t> folder = folder_named(folders, dir.path);
    for (const auto& [name, indexes] : dir.topics) {
      listed += indexes.size();
      if (listed > kMaxPartitionsPerRequest) {
        request.close_because = fmt::format("it listed over {} partitions", kMaxPartitionsPerRequest);
        co_return AlterReplicaLogDirsResponse();
      }
      if (indexes.empty()) continue;
      auto& targets = asked[name];
      for (const int32_t index : indexes) targets[index] = folder;
    }
  }
  const bool allowed = may_alter();
  AlterReplicaLogDirsResponse response;
  std::vector<MoveReplica> moves;
  std::vector<AlterReplicaLogDirsResponse::Partition*> replies;
  for (const auto& [name, targets] : asked) {
    const metadata::Topic* topic = request.shard.image()->find_topic(name);
    auto& partitions = response.results.emplace_back(std::string(name)).partitions;
    partitions.reserve(targets.size());
    for (const auto& [index, folder] : targets) {
      auto& reply = partitions.emplace_back(index);
      if (!allowed) {
        reply.error_code = ErrorCode::cluster_authorization_failed;
      } else if (!folder) {
        reply.error_code = ErrorCode::log_dir_not_found;
      } else if (topic == nullptr || topic->find_partition(index) == nullptr) {
        reply.error_code = ErrorCode::unknown_topic_or_partition;
      } else {
        moves.push_back({{topic->id, index}, *folder});
        replies.push_back(&reply);
      }
    }
  }
  const auto outcomes = co_await replication::Scatter(request.node().replicas, std::move(moves)).gather();
  for (size_t i = 0; i < outcomes.size(); ++i) replies[i]->error_code = error_of_move(outcomes[i]);
  co_return response;
}

}  // namespace

std::vector<Api> log_dirs_apis() {
  return {serve<DescribeLogDirsRequest, handle_describe_log_dirs>(),
          serve<AlterReplicaLogDirsRequest, handle_alter_replica_log_dirs>()};
}

}  // namespace millrace::broker
