#include "client/channel.h"

namespace millrace::client {
namespace {

// The first that carries features. Every broker since Kafka 2.4 serves it.
constexpr int16_t kGreetingVersion = 3;

}  // namespace

io::Task<Outcome<std::shared_ptr<Channel>>> Channel::open(const Context& context, io::Address address) {
  const ClientSettings& settings = context.settings;
  const io::Duration timeout = settings.millis("socket.connection.setup.timeout.ms");
  auto connection = co_await Connection::open(context.network, address, settings.text("client.id"), timeout);
  if (!connection) co_return failure(Kind::unreachable, "{}", connection.error().message);

  const protocol::ApiVersionsRequest greeting{.client_software_name = "millrace",
                                              .client_software_version = MILLRACE_VERSION};
  auto served = co_await (*connection)->call(greeting, kGreetingVersion, timeout);
  if (!served) {
    co_return failure(Kind::unreachable, "{}; is that a broker's plaintext port?", served.error().message);
  }
  if (served->body.error_code == ErrorCode::unsupported_version) {
    co_return failure(Kind::refused, "the broker at {} is older than Kafka 2.4", address.to_string());
  }
  if (served->body.error_code != ErrorCode::none) {
    co_return failure(refusal(served->body.error_code, "the broker at " + address.to_string()));
  }
  co_return std::make_shared<Channel>(std::move(*connection), std::move(address), std::move(served->body),
                                      settings.millis("request.timeout.ms"));
}

Channel::Channel(std::unique_ptr<Connection> connection, io::Address address,
                 protocol::ApiVersionsResponse served, io::Duration request_timeout)
    : connection_(std::move(connection)),
      address_(std::move(address)),
      served_(std::move(served)),
      request_timeout_(request_timeout) {}

Outcome<int16_t> Channel::agree(protocol::ApiKey key, Versions wanted) const {
  for (const auto& api : served_.api_keys) {
    const int16_t highest = std::min(api.max_version, wanted.max);
    if (api.api_key == std::to_underlying(key) && highest >= std::max(api.min_version, wanted.min))
      return highest;
  }
  return failure(refusal(
      ErrorCode::unsupported_version, "the broker at " + address_.to_string(),
      fmt::format("it does not serve {} in versions {} to {}", protocol::name(key), wanted.min, wanted.max)));
}

int16_t Channel::feature_level(std::string_view name) const {
  for (const auto& feature : served_.finalized_features) {
    if (feature.name == name) return feature.max_version_level;
  }
  return 0;
}

}  // namespace millrace::client
