// FindCoordinator.
#include "broker/api/groups.h"
#include "broker/api/groups_routing.h"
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

Coordinator refuse_key_type(int8_t key_type, int16_t version) {
  if (key_type == kShareKey)
    return none(ErrorCode::unsupported_version, "Millrace does not serve share groups.");
  if (key_type != kTransactionKey) {
    return none(ErrorCode::invalid_request, fmt::format("There is no coordinator of type {}.", key_type));
  }
  // librdkafka, which sends the older versions, retries every other code until it times out. The Java
  // client shows the message for any code but that one.
  return none(version < kFirstBatchedVersion ? ErrorCode::transactional_id_authorization_failed
                                             : ErrorCode::unsupported_version,
              "Millrace does not serve transactions. Remove transactional.id.");
}

Coordinator locate(const Request& request, const std::string& group_id) {
  const metadata::Image& image = *request.shard.image();
  const PartitionId partition = partition_of_group(image, group_id);
  const metadata::Topic* topic = image.find_topic(partition.topic);
  const BrokerId leader = topic != nullptr ? topic->find_partition(partition.index)->leader : BrokerId();
  const auto address = image.is_live(leader) ? request.address_of(*image.find_broker(leader)) : std::nullopt;
  if (!address) return none(ErrorCode::coordinator_not_available, "No broker leads this group's partition.");
  return {.node_id = leader.value, .host = address->host, .port = address->port};
}

io::Task<protocol::FindCoordinatorResponse> handle_find(Request& request,
                                                        protocol::FindCoordinatorRequest message) {
  std::optional<Coordinator> failure;
  if (message.key_type != kGroupKey) {
    failure = refuse_key_type(message.key_type, request.version);
  } else if (request.shard.image()->find_topic(metadata::kOffsetsTopic) == nullptr) {
    const Result<> created = co_await request.controller().ensure_offsets_topic();
    if (!created) failure = none(ErrorCode::coordinator_not_available, created.error().message);
  }

  if (request.version < kFirstBatchedVersion) {
    Coordinator found = failure ? *failure : locate(request, message.key);
    co_return protocol::FindCoordinatorResponse{.error_code = found.error_code,
                                                .error_message = std::move(found.error_message),
                                                .node_id = found.node_id,
                                                .host = std::move(found.host),
                                                .port = found.port};
  }
  protocol::FindCoordinatorResponse response;
  for (std::string& key : message.coordinator_keys) {
    response.coordinators.push_back(failure ? *failure : locate(request, key));
    response.coordinators.back().key = std::move(key);
  }
  co_return response;
}

}  // namespace

Api find_coordinator_api() { return serve<protocol::FindCoordinatorRequest, handle_find>(); }

}  // namespace millrace::broker
