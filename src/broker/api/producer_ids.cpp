#include "broker/api/transactions.h"
#include "broker/transactions/routing.h"
#include "controller/controller.h"
#include "protocol/init_producer_id.h"

namespace millrace::broker {
namespace {

using protocol::ErrorCode;
using protocol::InitProducerIdRequest;
using protocol::InitProducerIdResponse;
using security::Operation;

constexpr int16_t kFirstInitWithProducerFenced = 4;

InitProducerIdResponse refusal(ErrorCode error) {
  return {.error_code = error, .producer_id = -1, .producer_epoch = -1};
}

io::Task<InitProducerIdResponse> init_transactional(Request& request, InitProducerIdRequest message) {
  const int32_t timeout_ms = message.transaction_timeout_ms;
  if (timeout_ms <= 0 || timeout_ms > request.config().transaction_max_timeout_ms) {
    co_return refusal(ErrorCode::invalid_transaction_timeout);
  }
  if (message.producer_id < -1 || message.producer_epoch < -1) co_return refusal(ErrorCode::invalid_request);
  coordinators::TransactionCommand command{std::move(*message.transactional_id),
                                           {ProducerId(message.producer_id), message.producer_epoch},
                                           coordinators::InitProducer{timeout_ms}};
  const coordinators::TransactionVerdict verdict = co_await run_command(request.shard, std::move(command));
  co_return InitProducerIdResponse{
      .error_code = fenced_as_of(kFirstInitWithProducerFenced, request, verdict.error),
      .producer_id = verdict.producer.id.value,
      .producer_epoch = verdict.producer.epoch};
}

io::Task<InitProducerIdResponse> handle_init_producer_id(
    Request& request, InitProducerIdRequest message, OnTransactionalId<Operation::write> may_transact,
    OnTopic<Operation::write> may_write, OnCluster<Operation::idempotent_write> may_be_idempotent) {
  if (message.transactional_id) {
    if (!may_transact(*message.transactional_id))
      co_return refusal(ErrorCode::transactional_id_authorization_failed);
  } else if (!may_write.on_some() && !may_be_idempotent()) {
    co_return refusal(ErrorCode::cluster_authorization_failed);
  }
  if ((message.producer_id == -1) != (message.producer_epoch == -1) || message.transactional_id == "") {
    co_return refusal(ErrorCode::invalid_request);
  }
  if (message.transactional_id) co_return co_await init_transactional(request, std::move(message));

  // A producer that sends its old id gets a new one all the same.
  const Result<ProducerId> id = co_await request.controller().next_producer_id();
  if (!id) co_return refusal(ErrorCode::coordinator_load_in_progress);
  co_return InitProducerIdResponse{.producer_id = id->value, .producer_epoch = 0};
}

}  // namespace

std::vector<Api> producer_ids_apis() { return {serve<InitProducerIdRequest, handle_init_producer_id>()}; }

}  // namespace millrace::broker
