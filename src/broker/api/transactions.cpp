// AddPartitionsToTxn, AddOffsetsToTxn, EndTxn and WriteTxnMarkers.
#include "broker/api/transactions.h"

#include <deque>

#include "broker/transactions/markers.h"
#include "broker/transactions/routing.h"
#include "controller/controller.h"
#include "coordinators/partitioner.h"
#include "protocol/add_offsets_to_txn.h"
#include "protocol/end_txn.h"

namespace millrace::broker {
namespace {

constexpr int16_t kFirstVersionWithProducerFenced = 2;
constexpr int16_t kFirstAdditionForBrokers = 4;
constexpr int16_t kFirstEndThatBumps = 5;

io::Task<protocol::AddPartitionsToTxnResponse> handle_add_partitions(
    Request& request, protocol::AddPartitionsToTxnRequest message) {
  protocol::AddPartitionsToTxnResponse response;
  if (request.version >= kFirstAdditionForBrokers) {
    std::vector<io::Future<AdditionResult>> started;
    started.reserve(message.transactions.size());
    for (Addition& each : message.transactions)
      started.push_back(add_partitions_here(request.shard, std::move(each)));
    for (const auto& pending : started) response.results_by_transaction.push_back(co_await pending);
    co_return response;
  }
  Addition addition{std::move(message.v3_and_below_transactional_id), message.v3_and_below_producer_id,
                    message.v3_and_below_producer_epoch, false, std::move(message.v3_and_below_topics)};
  AdditionResult result = co_await add_partitions_here(request.shard, std::move(addition));
  for (auto& topic : result.topic_results) {
    for (auto& [index, code] : topic.results_by_partition) {
      code = fenced_as_of(kFirstVersionWithProducerFenced, request, code);
    }
  }
  response.results_by_topic_v3_and_below = std::move(result.topic_results);
  co_return response;
}

io::Task<protocol::AddOffsetsToTxnResponse> handle_add_offsets(Request& request,
                                                               protocol::AddOffsetsToTxnRequest message) {
  // A producer may send this before anyone has looked for a group's coordinator.
  if (request.shard.image()->find_topic(metadata::kOffsetsTopic) == nullptr) {
    static_cast<void>(co_await request.controller().ensure_offsets_topic());
  }
  const metadata::Topic* topic = request.shard.image()->find_topic(metadata::kOffsetsTopic);
  if (topic == nullptr) {
    co_return protocol::AddOffsetsToTxnResponse{.error_code = protocol::ErrorCode::coordinator_not_available};
  }
  Addition addition{std::move(message.transactional_id), message.producer_id, message.producer_epoch};
  addition.topics.push_back(
      {topic->name,
       {coordinators::partition_for(message.group_id, static_cast<int32_t>(topic->partitions.size()))}});
  const AdditionResult result = co_await add_partitions_here(request.shard, std::move(addition));
  protocol::ErrorCode code = result.topic_results.front().results_by_partition.front().partition_error_code;
  if (code == protocol::ErrorCode::unknown_topic_or_partition)
    code = protocol::ErrorCode::coordinator_not_available;
  co_return protocol::AddOffsetsToTxnResponse{
      .error_code = fenced_as_of(kFirstVersionWithProducerFenced, request, code)};
}

io::Task<protocol::EndTxnResponse> handle_end_transaction(Request& request, protocol::EndTxnRequest message) {
  coordinators::TransactionCommand command{
      std::move(message.transactional_id),
      {ProducerId(message.producer_id), message.producer_epoch},
      coordinators::EndTransaction{message.committed, request.version >= kFirstEndThatBumps}};
  const coordinators::TransactionVerdict verdict = co_await run_command(request.shard, std::move(command));
  co_return protocol::EndTxnResponse{
      .error_code = fenced_as_of(kFirstVersionWithProducerFenced, request, verdict.error),
      .producer_id = verdict.producer.id.value,
      .producer_epoch = verdict.producer.epoch};
}

io::Task<protocol::WriteTxnMarkersResponse> handle_write_markers(Request& request,
                                                                 protocol::WriteTxnMarkersRequest message) {
  std::deque<MarkerWrite> writes;
  for (const MarkerRequest& marker : message.markers) writes.emplace_back(request.shard, marker);
  protocol::WriteTxnMarkersResponse response;
  for (MarkerWrite& write : writes) response.markers.push_back(co_await write.gather());
  co_return response;
}

}  // namespace

std::vector<Api> transactions_apis() {
  std::vector<Api> apis = transactions_admin_apis();
  apis.insert(apis.end(), {serve<protocol::AddPartitionsToTxnRequest, handle_add_partitions>(),
                           serve<protocol::AddOffsetsToTxnRequest, handle_add_offsets>(),
                           serve<protocol::EndTxnRequest, handle_end_transaction>(),
                           serve<protocol::WriteTxnMarkersRequest, handle_write_markers>()});
  return apis;
}

}  // namespace millrace::broker
