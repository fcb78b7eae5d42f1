// AddPartitionsToTxn, AddOffsetsToTxn, EndTxn and WriteTxnMarkers.
#include "broker/api/transactions.h"

#include <deque>

#include "broker/api/broker_rights.h"
#include "broker/transactions/markers.h"
#include "broker/transactions/routing.h"
#include "controller/controller.h"
#include "coordinators/partitioner.h"
#include "protocol/add_offsets_to_txn.h"
#include "protocol/end_txn.h"

namespace millrace::broker {
namespace {

using protocol::ErrorCode;
using security::Operation;
using MayTransact = OnTransactionalId<Operation::write>;

constexpr int16_t kFirstVersionWithProducerFenced = 2;
constexpr int16_t kFirstAdditionForBrokers = 4;
constexpr int16_t kFirstEndThatBumps = 5;

// One denial refuses the whole. Only AddOffsetsToTxn, which checks the group, adds an internal topic.
std::optional<AdditionResult> deny_addition(const Request& request, const Addition& addition,
                                            const MayTransact& may_transact,
                                            const OnTopic<Operation::write>& may_write) {
  if (!may_transact(addition.transactional_id))
    return uniform_result(addition, ErrorCode::transactional_id_authorization_failed);
  const auto is_denied = [&](const std::string& name) {
    return metadata::is_internal_topic(name) || !may_write(name);
  };
  if (std::ranges::none_of(addition.topics, [&](const auto& topic) { return is_denied(topic.name); }))
    return std::nullopt;
  return result_by_partition(addition, [&](const std::string& name, int32_t index) {
    if (is_denied(name)) return ErrorCode::topic_authorization_failed;
    const metadata::Topic* topic = request.shard.image()->find_topic(name);
    return topic != nullptr && topic->find_partition(index) != nullptr
               ? ErrorCode::operation_not_attempted
               : ErrorCode::unknown_topic_or_partition;
  });
}

io::Task<protocol::AddPartitionsToTxnResponse> handle_add_partitions(
    Request& request, protocol::AddPartitionsToTxnRequest message, MayTransact may_transact,
    OnTopic<Operation::write> may_write, MayActAsBroker may_act) {
  protocol::AddPartitionsToTxnResponse response;
  if (request.version >= kFirstAdditionForBrokers) {
    request.from_broker = request.client.is_broker;
    if (!may_act_as_broker(request, may_act))
      co_return protocol::AddPartitionsToTxnResponse{.error_code = ErrorCode::cluster_authorization_failed};
    std::vector<io::Future<AdditionResult>> started;
    started.reserve(message.transactions.size());
    for (Addition& each : message.transactions)
      started.push_back(add_partitions_here(request.shard, std::move(each)));
    for (const auto& pending : started) response.results_by_transaction.push_back(co_await pending);
    co_return response;
  }
  Addition addition{std::move(message.v3_and_below_transactional_id), message.v3_and_below_producer_id,
                    message.v3_and_below_producer_epoch, false, std::move(message.v3_and_below_topics)};
  if (auto denial = deny_addition(request, addition, may_transact, may_write)) {
    response.results_by_topic_v3_and_below = std::move(denial->topic_results);
    co_return response;
  }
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
                                                               protocol::AddOffsetsToTxnRequest message,
                                                               MayTransact may_transact,
                                                               OnGroup<Operation::read> may_read) {
  if (!may_transact(message.transactional_id))
    co_return protocol::AddOffsetsToTxnResponse{.error_code =
                                                    ErrorCode::transactional_id_authorization_failed};
  if (!may_read(message.group_id))
    co_return protocol::AddOffsetsToTxnResponse{.error_code = ErrorCode::group_authorization_failed};
  // A producer may send this before anyone has looked for a group's coordinator.
  if (request.shard.image()->find_topic(metadata::kOffsetsTopic) == nullptr) {
    static_cast<void>(co_await request.controller().ensure_offsets_topic());
  }
  const metadata::Topic* topic = request.shard.image()->find_topic(metadata::kOffsetsTopic);
  if (topic == nullptr) {
    co_return protocol::AddOffsetsToTxnResponse{.error_code = ErrorCode::coordinator_not_available};
  }
  Addition addition{std::move(message.transactional_id), message.producer_id, message.producer_epoch};
  addition.topics.push_back(
      {topic->name,
       {coordinators::partition_for(message.group_id, static_cast<int32_t>(topic->partitions.size()))}});
  const AdditionResult result = co_await add_partitions_here(request.shard, std::move(addition));
  ErrorCode code = result.topic_results.front().results_by_partition.front().partition_error_code;
  if (code == ErrorCode::unknown_topic_or_partition) code = ErrorCode::coordinator_not_available;
  co_return protocol::AddOffsetsToTxnResponse{
      .error_code = fenced_as_of(kFirstVersionWithProducerFenced, request, code)};
}

io::Task<protocol::EndTxnResponse> handle_end_transaction(Request& request, protocol::EndTxnRequest message,
                                                          MayTransact may_transact) {
  if (!may_transact(message.transactional_id))
    co_return protocol::EndTxnResponse{.error_code = ErrorCode::transactional_id_authorization_failed};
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

protocol::WriteTxnMarkersResponse deny_markers(const protocol::WriteTxnMarkersRequest& message) {
  protocol::WriteTxnMarkersResponse response;
  for (const MarkerRequest& marker : message.markers) {
    auto& topics = response.markers.emplace_back(marker.producer_id).topics;
    for (const auto& topic : marker.topics) {
      auto& results = topics.emplace_back(topic.name).partitions;
      for (const int32_t index : topic.partition_indexes)
        results.push_back({index, ErrorCode::cluster_authorization_failed});
    }
  }
  return response;
}

io::Task<protocol::WriteTxnMarkersResponse> handle_write_markers(Request& request,
                                                                 protocol::WriteTxnMarkersRequest message,
                                                                 OnCluster<Operation::alter> may_alter,
                                                                 MayActAsBroker may_act) {
  request.from_broker = request.client.is_broker;
  // Without an authorizer every client is an administrator, who may abort a hanging transaction.
  const bool administers = request.config().authorizer
                               ? may_alter.quietly()
                               : std::ranges::none_of(message.markers, &MarkerRequest::transaction_result);
  if (!administers && !may_act_as_broker(request, may_act)) co_return deny_markers(message);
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
