#include "http/server.h"

#include <algorithm>

#include "client/caller.h"
#include "config/http.h"
#include "http/listener.h"
#include "http/site.h"
#include "io/real/client_runtime.h"
#include "io/real/process.h"
#include "io/tls_reload.h"

namespace millrace::http {
namespace {

using Tls = std::shared_ptr<io::TlsContext>;

constexpr io::Millis kLongestIdle = std::chrono::minutes(2);

Limits limits_for(const config::BrokerConfig& config) {
  const io::Millis idle(config.connections_max_idle_ms);
  return {.connections = std::clamp<size_t>(io::descriptor_limit() / 32, 16, 128),
          .handshake = io::Millis(config.connections_max_login_ms),
          .idle = idle < io::Millis(0) ? kLongestIdle : std::min(idle, kLongestIdle),
          .transfer = io::Millis(config.connections_max_stall_ms)};
}

// Blocks on the listener's trust store.
Result<> prepare_calls(const config::BrokerConfig& config, Route& route) {
  const config::ListenerSecurity& security = config::obeyed_listener(config).security;
  if (!security.tls || config::wants_certificate(security)) return {};
  io::TlsSettings settings = *security.tls;
  settings.chain = settings.key = {};
  if (!route.is_alone) {
    MILLRACE_TRY_VALUE(to_others, io::TlsContext::load(settings, io::TlsContext::Role::client));
    route.tls_to_others = std::move(to_others);
  }
  settings.trusted = {};
  settings.verify_host = settings.verify_server = false;
  MILLRACE_TRY_VALUE(to_self, io::TlsContext::load(settings, io::TlsContext::Role::client));
  route.tls_to_self = std::move(to_self);
  return {};
}

// What lives on the listener's loop.
struct Service {
  std::optional<Site> site;
  std::optional<Listener> listener;
  io::Scope reloading;
};

}  // namespace

struct Server::Parts {
  explicit Parts(io::Runtime& brokers) : outside(brokers) {}

  // On the loop.
  void serve(std::unique_ptr<io::Listener> port, const Tls& tls, const Route& route) {
    const config::BrokerConfig& config = link->config();
    const Limits limits = limits_for(config);
    Site& site = service.emplace().site.emplace(*link, route, io::host_name(), port->address().port,
                                                limits.connections / 2);
    service->listener.emplace(std::move(port), tls, runtime.clock(), limits,
                              std::bind_front(&Site::answer, &site));
    const io::Millis interval(config.ssl_reload_interval_ms);
    if (tls) service->reloading.spawn(io::keep_reloading(tls, "http.listener", interval, outside.pool));
    if (route.tls_to_others) {
      service->reloading.spawn(io::keep_reloading(route.tls_to_others, "the console's calls to other brokers",
                                                  interval, outside.pool));
    }
  }

  io::Runtime& outside;
  std::optional<BrokerLink> link;
  io::ClientRuntime runtime{"http"};
  std::optional<Service> service;
};

Server::Server() = default;
Server::~Server() = default;

Result<> Server::open(const broker::Broker& broker) {
  const config::BrokerConfig& config = broker.node().config;
  if (!config.http) return {};
  Result<Tls> tls;
  if (config.http->tls) tls = io::TlsContext::load(*config.http->tls, io::TlsContext::Role::server);
  MILLRACE_TRY(tls);
  auto parts = std::make_unique<Parts>(broker.node().runtime);
  io::ClientRuntime& runtime = parts->runtime;
  Route route{runtime.clock(), runtime.random(), runtime.network()};
  route.is_alone = !config.zookeeper_connect;
  MILLRACE_TRY(prepare_calls(config, route));

  auto port = runtime.network().listen(config.http->bind);
  if (!port) {
    const Error& error = port.error();
    constexpr std::string_view kRemedy = "set http.listener to another address, or to off";
    if (!config.http->is_default) return fail(error.code, "{}; {}", error.message, kRemedy);
    trouble_ =
        fmt::format("{}, so there are no metrics, health checks or console; {}", error.message, kRemedy);
    return {};
  }
  url_ = fmt::format("{}://{}", *tls ? "https" : "http", (*port)->address().to_string());
  parts->link.emplace(broker);
  client::run_and_wait(runtime.loop(), [&] { parts->serve(std::move(*port), *tls, route); });
  parts_ = std::move(parts);
  return {};
}

void Server::announce() const {
  if (!trouble_.empty()) log::warn("{}", trouble_);
  if (!url_.empty()) log::info("serving the console, /metrics, /healthz and /readyz at {}", url_);
}

void Server::close() {
  if (!parts_) return;
  client::run_and_wait(parts_->runtime.loop(), [this] { parts_->service.reset(); });
  client::run_and_wait(parts_->outside.control, [this] { parts_->link.reset(); });
}

}  // namespace millrace::http
