#include "client/channel.h"

#include <fmt/format.h>

#include "client/rejection.h"
#include "protocol/sasl_handshake.h"

namespace millrace::client {
namespace {

// The first that carries features. Every broker since Kafka 2.4 serves it.
constexpr int16_t kGreetingVersion = 3;

ErrorCode code_of(Fault fault) {
  if (fault == Fault::credentials) return ErrorCode::sasl_authentication_failed;
  if (fault == Fault::mechanism) return ErrorCode::unsupported_sasl_mechanism;
  const bool is_about_login = fault == Fault::login_missing || fault == Fault::login_unwanted;
  return is_about_login ? ErrorCode::illegal_sasl_state : ErrorCode::none;
}

ClientError rejection(Fault fault, const Error& error, config::SecurityProtocol protocol) {
  return {Kind::refused, log::printable(fmt::format("{}; {}", error.message, remedy(fault, protocol))),
          std::to_underlying(code_of(fault))};
}

}  // namespace

io::Task<Outcome<std::shared_ptr<Channel>>> Channel::open(const Context& context, io::Address address,
                                                          bool suspects_login) {
  auto channel = co_await greet(context, std::move(address), suspects_login);
  if (channel) co_return std::move(*channel);
  const Error& error = channel.error();
  if (const std::optional<Fault> fault = fault_of(error))
    co_return failure(rejection(*fault, error, context.settings.protection().protocol()));
  co_return failure(error.code == Errc::unsupported ? Kind::refused : Kind::unreachable, "{}", error.message);
}

io::Task<Result<std::shared_ptr<Channel>>> Channel::greet(const Context& context, io::Address address,
                                                          bool suspects_login) {
  const ClientSettings& settings = context.settings;
  const Protection& protection = settings.protection();
  const io::Duration timeout = settings.millis("socket.connection.setup.timeout.ms");
  auto connection = co_await Connection::open(context.network, address, settings.text("client.id"), timeout);
  if (!connection) co_return fail(connection.error());

  const protocol::ApiVersionsRequest greeting{.client_software_name = "millrace",
                                              .client_software_version = MILLRACE_VERSION};
  auto served = co_await (*connection)->call(greeting, kGreetingVersion, timeout);
  if (!served) {
    Error error = served.error();
    if (!protection.tls && !protection.login)
      error = co_await look_for_mismatch(context.plain, address, false, std::move(error), timeout);
    if (!fault_of(error)) error.message += "; is that a broker's port?";
    co_return fail(std::move(error));
  }
  const ErrorCode code = served->body.error_code;
  if (code == ErrorCode::unsupported_version)
    co_return fail(Errc::unsupported, "the broker at {} is older than Kafka 2.4", address.to_string());
  if (code != ErrorCode::none) {
    co_return fail(is_retriable(code) ? Errc::connection_closed : Errc::unsupported, "{}",
                   refusal(code, "the broker at " + address.to_string()).what());
  }
  auto channel = std::make_shared<Channel>(std::move(*connection), std::move(address),
                                           std::move(served->body), settings.millis("request.timeout.ms"));
  if (suspects_login && !protection.login) {
    if (const Result<> free = co_await channel->require_no_login(timeout); !free)
      co_return fail(free.error());
  }
  co_return channel;
}

// Only a listener with SASL answers a mechanism that it lacks by listing its own.
io::Task<Result<>> Channel::require_no_login(io::Duration timeout) {
  const Outcome<int16_t> agreed = version<protocol::SaslHandshakeRequest>();
  if (!agreed) co_return Result<>();
  const auto reply = co_await connection_->call(protocol::SaslHandshakeRequest{"NONE"}, *agreed, timeout);
  if (!reply) co_return fail(reply.error());
  if (reply->body.error_code != ErrorCode::unsupported_sasl_mechanism) co_return Result<>();
  co_return reject(Fault::login_missing, fmt::format("{} wants a login, with {}", address_.to_string(),
                                                     fmt::join(reply->body.mechanisms, " or ")));
}

void Channel::note_answer(int32_t throttle_ms) {
  has_answered_ = true;
  if (throttle_ms > 0) connection_->pause(io::Millis(throttle_ms));
}

// A new connection may mend anything but a password that was refused at a renewal.
ClientError Channel::loss(const Error& error) {
  if (fault_of(error) == Fault::credentials)
    return rejection(Fault::credentials, error, config::SecurityProtocol::sasl_plaintext);
  return failure(Kind::unreachable, "{}", error.message).error();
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
