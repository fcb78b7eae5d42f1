// FindCoordinator.
#include "broker/api/groups.h"
#include "broker/api/groups_routing.h"
#include "broker/transactions/routing.h"
#include "controller/controller.h"
#include "protocol/find_coordinator.h"

namespace millrace::broker {
namespace {

using protocol::ErrorCode;
using Coordinator = protocol::FindCoordinatorResponse::Coordinator;

constexpr int8_t kGroupKey = 0;
constexpr int8_t kTransactionKey = 1;
constexpr int8_t kShareKey = 2;
constexpr int16_t kFirstBatchedVersion = 4;

Coordinator none(ErrorCode error, std::string message) {
  return {.node_id = -1, .port = -1, .error_code = error, .error_message = std::move(message)};
}

// Nothing if keys of this type can be located.
io::Task<std::optional<Coordinator>> prepare_key_type(Request& request, int8_t key_type) {
  if (key_type == kShareKey) {
    co_return none(ErrorCode::unsupported_version, "Millrace does not serve share groups.");
  }
  if (key_type != kGroupKey && key_type != kTransactionKey) {
    co_return none(ErrorCode::invalid_request, fmt::format("There is no coordinator of type {}.", key_type));
  }
  if (key_type == kTransactionKey && !serves_transactions(*request.shard.image())) {
    co_return none(ErrorCode::coordinator_not_available,
                   "Transactions are served once every broker of the cluster has been upgraded.");
  }
  const std::string_view topic =
      key_type == kGroupKey ? metadata::kOffsetsTopic : metadata::kTransactionsTopic;
  if (request.shard.image()->find_topic(topic) == nullptr) {
    const Result<> created = co_await request.controller().ensure_internal_topic(topic);
    if (!created) co_return none(ErrorCode::coordinator_not_available, created.error().message);
  }
  co_return std::nullopt;
}

Coordinator locate(const Request& request, int8_t key_type, const std::string& key) {
  const metadata::Image& image = *request.shard.image();
  const BrokerId leader = leader_of(
      image, key_type == kGroupKey ? partition_of_group(image, key) : home_of_transaction(image, key));
  const auto address = image.is_live(leader) ? request.address_of(*image.find_broker(leader)) : std::nullopt;
  if (!address) return none(ErrorCode::coordinator_not_available, "No broker leads this key's partition.");
  return {.node_id = leader.value, .host = address->host, .port = address->port};
}

io::Task<protocol::FindCoordinatorResponse> handle_find(
    Request& request, protocol::FindCoordinatorRequest message, MayDescribeGroup may_see_group,
    OnTransactionalId<security::Operation::describe> may_see_transaction) {
  const bool of_group = message.key_type == kGroupKey;
  const auto is_allowed = [&](const std::string& key) {
    return of_group ? may_see_group(key) : message.key_type != kTransactionKey || may_see_transaction(key);
  };
  if (request.version < kFirstBatchedVersion) message.coordinator_keys = {std::move(message.key)};
  protocol::FindCoordinatorResponse response;
  // Not before a key is allowed, since it may create a topic.
  bool prepared = false;
  std::optional<Coordinator> failure;
  for (std::string& key : message.coordinator_keys) {
    if (is_allowed(key)) {
      if (!std::exchange(prepared, true)) failure = co_await prepare_key_type(request, message.key_type);
      response.coordinators.push_back(failure ? *failure : locate(request, message.key_type, key));
    } else {
      response.coordinators.push_back(
          none(of_group ? kGroupDenied : ErrorCode::transactional_id_authorization_failed,
               "Authorization failed."));
    }
    response.coordinators.back().key = std::move(key);
  }
  if (request.version >= kFirstBatchedVersion) co_return response;
  Coordinator& found = response.coordinators.front();
  co_return protocol::FindCoordinatorResponse{.error_code = found.error_code,
                                              .error_message = std::move(found.error_message),
                                              .node_id = found.node_id,
                                              .host = std::move(found.host),
                                              .port = found.port};
}

}  // namespace

Api find_coordinator_api() { return serve<protocol::FindCoordinatorRequest, handle_find>(); }

}  // namespace millrace::broker
