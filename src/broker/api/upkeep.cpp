// CopyBatches and CleanedOffsets: what replicas ask of each other to mend and to compact their logs.

#include "broker/api/request.h"
#include "protocol/copy_batches.h"
#include "replication/upkeep/cleaned_offsets.h"

namespace millrace::broker {
namespace {

using protocol::CleanedOffsetsRequest;
using protocol::CleanedOffsetsResponse;
using protocol::CopyBatchesRequest;
using protocol::CopyBatchesResponse;

struct CopyOut {
  using Answer = Result<storage::Copy>;

  PartitionId partition;
  storage::CopyRequest wanted;

  io::Future<Answer> start(replication::Replicas& replicas) const {
    const auto found = replicas.find_replica(partition);
    return found ? (*found)->log().copy(wanted, (*found)->high_watermark())
                 : io::ready<Answer>(fail(found.error()));
  }
};

io::Task<CopyBatchesResponse> handle_copy_batches(Request& request, CopyBatchesRequest message, BrokersOnly) {
  if (message.from < 0 || message.to <= message.from || message.leader_epoch < 0)
    co_return CopyBatchesResponse{protocol::ErrorCode::invalid_request};
  const CopyOut copy_out{{message.topic_id, message.partition},
                         {Offset(message.from), Offset(message.to), LeaderEpoch(message.leader_epoch)}};
  auto copies = co_await replication::Scatter(request.node().replicas, std::vector{copy_out}).gather();
  Result<storage::Copy>& copy = copies.front();
  if (!copy) co_return CopyBatchesResponse{protocol::to_error_code(copy.error().code)};
  CopyBatchesResponse response{
      .next = copy->next.value, .missing = copy->missing, .batches = std::move(copy->batches)};
  for (const Offset base : copy->aborted) response.aborted.push_back(base.value);
  for (const Offset base : copy->undecided) response.undecided.push_back(base.value);
  co_return response;
}

struct ReadCleanedOffset {
  using Answer = int64_t;

  PartitionId partition;
  CleanedOffsetsRequest::Partition asked;

  io::Future<Answer> start(replication::Replicas& replicas) const {
    replication::Partition* found = replicas.find_replica(partition).value_or(nullptr);
    return io::ready(replication::answer_cleaned_offset(replicas.image(), found, asked).value);
  }
};

io::Task<CleanedOffsetsResponse> handle_cleaned_offsets(Request& request, CleanedOffsetsRequest message,
                                                        BrokersOnly) {
  if (message.broker_id != request.config().node_id.value)
    co_return CleanedOffsetsResponse{std::vector<int64_t>(message.partitions.size())};
  std::vector<ReadCleanedOffset> reads;
  reads.reserve(message.partitions.size());
  for (auto& asked : message.partitions)
    reads.push_back({{asked.topic_id, asked.partition}, std::move(asked)});
  co_return CleanedOffsetsResponse{
      co_await replication::Scatter(request.node().replicas, std::move(reads)).gather()};
}

}  // namespace

std::vector<Api> upkeep_apis() {
  return {serve<CopyBatchesRequest, handle_copy_batches>(),
          serve<CleanedOffsetsRequest, handle_cleaned_offsets>()};
}

}  // namespace millrace::broker
