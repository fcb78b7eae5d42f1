#include "broker/api/cluster_forwarding.h"

#include "broker/request_memory.h"
#include "client/connection.h"
#include "controller/controller.h"
#include "controller/member/signal.h"
#include "controller/member/timing.h"
#include "protocol/forward_request.h"

namespace millrace::broker {
namespace {

using controller::Controller;
using protocol::ErrorCode;
using protocol::ForwardRequestRequest;
using protocol::ForwardRequestResponse;
using Answer = Result<client::Reply<ForwardRequestResponse>>;

constexpr int16_t kFirstVersionWithPrincipal = 1;
// A controller that still answers heartbeats may take this long, as when it opens thousands of logs.
constexpr std::chrono::seconds kLongestAnswer{60};

// A controller that serves only version 0 would run the request unchecked, so an authorizer never sends that.
int16_t envelope_version(const Request& request) {
  const bool with_principal =
      request.config().authorizer || request.image()->level() >= metadata::kAccessLevel;
  return with_principal ? kFirstVersionWithPrincipal : int16_t{0};
}

// Nothing if this controller did not run the request, or was lost before it said how that went.
// Each has a connection of its own, since a connection runs admin requests one at a time.
io::Task<std::optional<ForwardRequestResponse>> send(Request& request, Controller::Route route,
                                                     ForwardRequestRequest envelope) {
  const auto timing = controller::Timing::of(request.config());
  const auto connection =
      co_await client::Connection::open(request.node().runtime.network, *route.address,
                                        fmt::format("broker-{}", request.config().node_id), timing.overdue());
  if (!connection) co_return std::nullopt;
  envelope.sender = route.sender;
  io::Promise<Answer> promise;
  const io::Future<Answer> pending = promise.future();
  io::Scope calling;
  calling.spawn((*connection)->call(envelope, envelope_version(request), kLongestAnswer), std::move(promise));
  while (true) {
    if (std::optional<Answer> answer = co_await controller::within(timing.heartbeat, pending)) {
      if (!*answer || (*answer)->body.standing.error_code != ErrorCode::none) co_return std::nullopt;
      co_return std::move((*answer)->body);
    }
    if ((co_await request.controller().route()).address != route.address) co_return std::nullopt;
  }
}

io::Task<io::Outgoing> relay(Request& request, ForwardRequestResponse response) {
  if (response.reply.empty()) {
    request.close_because = "the controller could not read its request";
  } else if (Result<> served =
                 co_await request.controller().await_published(metadata::LogIndex(response.log_index));
             !served) {
    request.close_because = std::move(served.error().message);
  } else {
    co_return io::Outgoing{std::move(response.reply)};
  }
  co_return io::Outgoing();
}

io::Task<ForwardRequestResponse> handle_forwarded(Request& request, ForwardRequestRequest envelope,
                                                  BrokersOnly) {
  ForwardRequestResponse response{co_await request.controller().admit(envelope.sender)};
  const Api* api = find_api(envelope.api_key);
  if (api == nullptr || !is_for_controller(api->key) || envelope.api_version < api->min_version ||
      envelope.api_version > api->max_version) {
    response.standing.error_code = ErrorCode::unsupported_version;
  }
  if (response.standing.error_code != ErrorCode::none) co_return response;
  // It has none of the forwarding broker's rights. An envelope that names nobody is from an anonymous client.
  Client origin;
  if (request.version >= kFirstVersionWithPrincipal) origin.principal = std::move(envelope.principal);
  origin.peer = {std::move(envelope.client_host), envelope.client_port};
  origin.listener = request.client.listener;
  origin.local = request.client.local;
  Request inner{request.shard, origin, envelope.api_version, envelope.correlation_id,
                std::move(envelope.client_id)};
  inner.weight = request.node().memory->largest_job();
  response.reply = (co_await api->run(inner, envelope.body)).bytes;
  response.log_index = (co_await request.controller().published_index()).value;
  co_return response;
}

}  // namespace

bool is_for_controller(protocol::ApiKey key) {
  using enum protocol::ApiKey;
  return key == create_topics || key == delete_topics || key == create_partitions || key == alter_configs ||
         key == incremental_alter_configs || key == elect_leaders || key == alter_partition_reassignments ||
         key == create_acls || key == delete_acls || key == alter_user_scram_credentials ||
         key == alter_client_quotas || key == unregister_broker || key == plan_moves || key == steer_import;
}

io::Task<io::Outgoing> run_at_controller(const Api& api, Request& request, ByteView body) {
  // Too heavy to copy. Decoding refuses it here as it would there.
  if (body.size() > request.weight / protocol::Reader::kCopiedByteWeight)
    co_return co_await api.run(request, body);
  const ForwardRequestRequest envelope{.api_key = std::to_underlying(api.key),
                                       .api_version = request.version,
                                       .correlation_id = request.correlation_id,
                                       .client_id = request.client_id,
                                       .body = to_bytes(body),
                                       .principal = request.client.principal,
                                       .client_host = request.client.peer.host,
                                       .client_port = request.client.peer.port};
  const auto timing = controller::Timing::of(request.config());
  const io::Clock& clock = request.node().runtime.clock;
  for (const io::Instant deadline = clock.now() + timing.patience(); clock.now() < deadline;) {
    const Controller::Route route = co_await request.controller().route();
    if (route.here) break;
    if (route.address) {
      if (auto response = co_await send(request, route, envelope))
        co_return co_await relay(request, std::move(*response));
    }
    co_await io::sleep(2 * timing.retry());
  }
  co_return co_await api.run(request, envelope.body);
}

std::vector<Api> cluster_apis() { return {serve<ForwardRequestRequest, handle_forwarded>()}; }

}  // namespace millrace::broker
