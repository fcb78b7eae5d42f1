#include "broker/api/request.h"
#include "controller/controller.h"
#include "protocol/init_producer_id.h"

namespace millrace::broker {
namespace {

using protocol::ErrorCode;
using protocol::InitProducerIdRequest;
using protocol::InitProducerIdResponse;

InitProducerIdResponse refusal(ErrorCode error) {
  return {.error_code = error, .producer_id = -1, .producer_epoch = -1};
}

io::Task<InitProducerIdResponse> handle_init_producer_id(Request& request, InitProducerIdRequest message) {
  if ((message.producer_id == -1) != (message.producer_epoch == -1) || message.transactional_id == "") {
    co_return refusal(ErrorCode::invalid_request);
  }
  // Transactions are not served. Clients hand this code to the application, where they would retry others.
  if (message.transactional_id) co_return refusal(ErrorCode::transactional_id_authorization_failed);

  // A producer that sends its old id gets a new one all the same.
  const Result<ProducerId> id = co_await request.controller().next_producer_id();
  if (!id) co_return refusal(ErrorCode::coordinator_load_in_progress);
  co_return InitProducerIdResponse{.producer_id = id->value, .producer_epoch = 0};
}

}  // namespace

std::vector<Api> producer_ids_apis() { return {serve<InitProducerIdRequest, handle_init_producer_id>()}; }

}  // namespace millrace::broker
