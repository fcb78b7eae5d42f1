#pragma once

#include <optional>
#include <string>
#include <vector>

#include "broker/api/first_batches.h"
#include "broker/api/needs.h"
#include "broker/api/throttle.h"
#include "broker/api/traffic.h"
#include "broker/identity.h"
#include "broker/shard.h"
#include "io/task.h"
#include "protocol/framing.h"

namespace millrace::broker {

class FetchSessions;
struct Verdicts;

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
  std::shared_ptr<Verdicts> verdicts;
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

  protocol::ApiKey api_key{};
  Needs checked = 0;         // What its handler has asked an authorizer.
  size_t weight = SIZE_MAX;  // In memory: the most that it may have, and once it is decoded, what it has.
  size_t work = 0;           // Done on the loop to check its batches.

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
  Needs needs = 0;
};

// Runs a handler with the needs that it declares.
class Gate {
  template <typename Message, auto handler, typename... Declared>
  friend Api make_api(int16_t min_version, int16_t max_version);

  template <typename Need>
  static Need make(Request* checked) {
    if constexpr (Need::kNeed == 0) {
      return {};
    } else if constexpr (std::is_base_of_v<Check, Need>) {
      return Need(checked);
    } else {
      return Need(decltype(Need::check_)(checked));
    }
  }

  template <typename Message, auto handler, typename... Declared>
  static io::Task<io::Outgoing> run(Request& request, ByteView body);
};

template <typename Message, auto handler, typename... Declared>
io::Task<io::Outgoing> Gate::run(Request& request, ByteView body) {
  Result<Message> message = protocol::decode_and_weigh<Message>(body, request.version, request.weight);
  if (!message) {
    request.close_because = std::move(message.error().message);
    co_return io::Outgoing();
  }
  request.api_key = Message::kApiKey;
  [[maybe_unused]] Request* const checked = request.config().authorizer ? &request : nullptr;
  typename Message::Response response =
      co_await handler(request, std::move(*message), make<Declared>(checked)...);
  if (request.silent || request.close_because) co_return io::Outgoing();
  if constexpr (requires { response.throttle_time_ms; }) {
    if (is_metered(request)) {
      charge_time(request, {});
      response.throttle_time_ms = static_cast<int32_t>(request.throttle.count());
    }
  }
  protocol::ErrorCode error{};
  io::Outgoing reply = protocol::frame_response(request.correlation_id, response, request.version, &error);
  if (error != protocol::ErrorCode::none) count_error(request, error);
  co_return reply;
}

template <typename Message, auto handler, typename... Declared>
Api make_api(int16_t min_version, int16_t max_version) {
  return {.key = Message::kApiKey,
          .min_version = min_version,
          .max_version = max_version,
          .first_flexible_version = Message::kFirstFlexibleVersion,
          .run = &Gate::run<Message, handler, Declared...>,
          .is_private = (std::is_same_v<Declared, BrokersOnly> || ...),
          .needs = (Declared::kNeed | ... | 0)};
}

// Registers a handler, `io::Task<M::Response> handle(Request&, M message, NEEDS...)`, and the versions that
// it serves. NEEDS are OpenToAll, or BrokersOnly, or one or more of OnTopic, OnGroup, OnTransactionalId and
// OnCluster.
template <typename Message, auto handler>
Api serve(int16_t min_version = Message::kMinVersion, int16_t max_version = Message::kMaxVersion) {
  return [&]<typename... Declared>(io::Task<typename Message::Response> (*)(Request&, Message, Declared...)) {
    static_assert(sizeof...(Declared) > 0, "A handler must declare what it needs: see needs.h.");
    return make_api<Message, handler, Declared...>(min_version, max_version);
  }(handler);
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
std::vector<Api> balancing_apis();
std::vector<Api> log_dirs_apis();
std::vector<Api> import_apis();
std::vector<Api> traffic_apis();

// All of the above, in order of key.
const std::vector<Api>& served_apis();
const Api* find_api(int16_t key);

}  // namespace millrace::broker
