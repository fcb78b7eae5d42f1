#include "http/session.h"

#include "client/dialer.h"
#include "security/acl.h"

namespace millrace::http {
namespace {

class SessionDialer final : public io::Network {
 public:
  SessionDialer(Route& route, const std::optional<config::Login>& login)
      : route_(route),
        to_self_(client::make_dialer(route.network, route.clock, route.random, route.tls_to_self, login)),
        to_others_(
            client::make_dialer(route.network, route.clock, route.random, route.tls_to_others, login)) {}

  Result<std::unique_ptr<io::Listener>> listen(const io::Address& address) override {
    return route_.network.listen(address);
  }

  io::Task<Result<std::unique_ptr<io::Stream>>> connect(io::Address address, io::Duration timeout) override {
    if (route_.is_alone || address == route_.bound || address == route_.advertised)
      return to_self_->connect(route_.bound, timeout);
    return connect_to_other(std::move(address), timeout);
  }

 private:
  // A reply only leaves such a broker out, so the cause goes in the log, once until it is mended.
  io::Task<Result<std::unique_ptr<io::Stream>>> connect_to_other(io::Address address, io::Duration timeout) {
    auto stream = co_await to_others_->connect(address, timeout);
    if (stream) {
      route_.unreachable.erase(address.to_string());
    } else if (stream.error().code != Errc::authentication_failed &&
               route_.unreachable.insert(address.to_string()).second) {
      log::warn("the console cannot reach a broker on http.kafka.listener: {}", stream.error().message);
    }
    co_return stream;
  }

  Route& route_;
  const std::unique_ptr<io::Network> to_self_;
  const std::unique_ptr<io::Network> to_others_;
};

client::ClientSettings settings_for(const Route& route, bool logs_in) {
  const bool has_tls = route.tls_to_self != nullptr;
  // A page must not wait long for a broker that is down.
  Settings given{
      {"bootstrap.servers", route.bound.to_string()},
      {"client.id", "millrace-console"},
      {"default.api.timeout.ms", "5000"},
      {"request.timeout.ms", "10000"},
      {"security.protocol", fmt::format("{}{}", logs_in ? "SASL_" : "", has_tls ? "SSL" : "PLAINTEXT")}};
  // The dialer has the real login, which no parser of settings should trim. Channels only ask if there is
  // one.
  if (logs_in) given.insert({{"sasl.username", "-"}, {"sasl.password", "-"}});
  auto settings = client::ClientSettings::parse(given);
  MILLRACE_CHECK(settings.has_value());
  return std::move(*settings);
}

}  // namespace

Session::Session(Route& route, std::optional<config::Login> login)
    : login_(std::move(login)),
      dialer_(std::make_unique<SessionDialer>(route, login_)),
      context_{route.clock, route.random, *dialer_, settings_for(route, login_.has_value()), route.network} {}

std::string Session::principal() const {
  return login_ ? "User:" + login_->user : std::string(security::kAnonymous);
}

io::Task<client::Outcome<std::shared_ptr<client::Channel>>> Session::home() {
  return home_.to(context_.settings.bootstrap_servers().front(), client::Lane::general);
}

}  // namespace millrace::http
