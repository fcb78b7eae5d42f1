#pragma once

#include <optional>
#include <string>
#include <vector>

#include "broker/api/first_batches.h"
#include "broker/api/throttle.h"
#include "broker/identity.h"
#include "broker/shard.h"
#include "io/task.h"
#include "protocol/framing.h"

namespace millrace::broker {

class FetchSessions;

// What handlers know of, and keep with, one connection.
struct Client : Identity {
  std::string listener;
  io::Address local;  // The address that the client reached.
  io::Address peer;

  std::shared_ptr<Allowance> allowance;
  std::shared_ptr<FetchSessions> fetch_sessions;
  // Ready once the newest Produce that was held up on the pool has sent its batches to their partitions.
  std::optional<io::Future<io::Done>> produce_turn;
  FirstBatches first_batches;
  // The one loop that owned every partition, or the coordinator, of the last request, if there was just one.
  Shard* sole_owner = nullptr;
};

// One request, on its connection's loop. It outlives its handler. If the connection closes, the handler is
// cancelled at its current co_await, so work sent to another loop must own what it reads.
struct Request {
  Shard& shard;
  Client& client;
  int16_t version = 0;
  int32_t correlation_id = 0;
  std::string client_id;
  SharedBytes frame;  // Kept only for an API that overlaps, whose message may point into it.

  // A handler may set one of these in place of sending its response.
  bool silent = false;
  std::optional<std::string> close_because;

  bool from_broker = false;  // A follower's fetch, or one of the private APIs. No quota applies.
  io::Millis throttle{};     // How long its connection goes unread once it is answered.

  Node& node() const { return shard.node(); }
  const config::BrokerConfig& config() const { return node().config; }
  controller::Controller& controller() const { return *node().controller; }
  metadata::ImagePtr image() const { return shard.image(); }

  // Where this client should reach `broker`; nothing if it lacks this client's listener.
  std::optional<io::Address> address_of(const metadata::Broker& broker) const;
};

struct Api {
  protocol::ApiKey key;
  int16_t min_version = 0;
  int16_t max_version = 0;
  int16_t first_flexible_version = 0;
  io::Task<io::Outgoing> (*run)(Request&, ByteView body) = nullptr;
  // Whether it may start before earlier requests of its own kind are answered. All others are barriers.
  bool overlaps = false;
  std::optional<int16_t> advertised_min_version;
  // For other brokers alone: served only on a cluster's inter-broker listener, and never advertised.
  bool is_private = false;
};

template <typename Message>
using Handler = io::Task<typename Message::Response> (*)(Request&, Message);

namespace detail {

template <typename Message, Handler<Message> handler>
io::Task<io::Outgoing> decode_and_handle(Request& request, ByteView body) {
  Result<Message> message = protocol::decode<Message>(body, request.version);
  if (!message) {
    request.close_because = std::move(message.error().message);
    co_return io::Outgoing();
  }
  typename Message::Response response = co_await handler(request, std::move(*message));
  if (request.silent || request.close_because) co_return io::Outgoing();
  if constexpr (requires { response.throttle_time_ms; }) {
    if (is_metered(request)) {
      charge_time(request, {});
      response.throttle_time_ms = static_cast<int32_t>(request.throttle.count());
    }
  }
  co_return protocol::frame_response(request.correlation_id, response, request.version);
}

}  // namespace detail

// Declares a handler, `io::Task<M::Response> handle(Request&, M message)`, and the versions that it serves.
template <typename Message, Handler<Message> handler>
Api serve(int16_t min_version = Message::kMinVersion, int16_t max_version = Message::kMaxVersion) {
  return {Message::kApiKey, min_version, max_version, Message::kFirstFlexibleVersion,
          &detail::decode_and_handle<Message, handler>};
}

// As serve(), for one of Millrace's own APIs.
template <typename Message, Handler<Message> handler>
Api serve_privately() {
  Api api = serve<Message, handler>();
  api.is_private = true;
  return api;
}

// Each is defined in the file of its name, as `return {serve<protocol::MetadataRequest, handle_metadata>(),
// ...};`
std::vector<Api> versions_apis();
std::vector<Api> cluster_apis();
std::vector<Api> produce_apis();
std::vector<Api> fetch_apis();
std::vector<Api> positions_apis();
std::vector<Api> replicas_apis();
std::vector<Api> upkeep_apis();
std::vector<Api> metadata_apis();
std::vector<Api> topics_apis();
std::vector<Api> leaders_apis();
std::vector<Api> configs_apis();
std::vector<Api> producer_ids_apis();
std::vector<Api> groups_apis();
std::vector<Api> offsets_apis();
std::vector<Api> transactions_apis();
std::vector<Api> acls_apis();
std::vector<Api> users_apis();
std::vector<Api> quotas_apis();
std::vector<Api> login_apis();

// All of the above, in order of key.
const std::vector<Api>& served_apis();
const Api* find_api(int16_t key);

}  // namespace millrace::broker
