#include "broker/peer_network.h"

#include <algorithm>

#include "client/dialer.h"

namespace millrace::broker {
namespace {

// Null if brokers call each other in plain text, or not at all.
const config::ListenerSecurity* security_between_brokers(const config::BrokerConfig& config) {
  const auto listener =
      std::ranges::find(config.listeners, config.inter_broker_listener_name, &config::Listener::name);
  if (!config.zookeeper_connect || listener == config.listeners.end()) return nullptr;
  return listener->security.protocol() == config::SecurityProtocol::plaintext ? nullptr : &listener->security;
}

}  // namespace

PeerNetwork::PeerNetwork(io::Runtime& outside)
    : outside_(outside), secured_{outside.clock, outside.random,  outside.disk,  *this,
                                  outside.pool,  outside.control, outside.loops, outside.zookeeper} {}

io::Runtime& PeerNetwork::runtime_for(const config::BrokerConfig& config) {
  return security_between_brokers(config) != nullptr ? secured_ : outside_;
}

Result<> PeerNetwork::prepare(const config::BrokerConfig& config) {
  const config::ListenerSecurity* security = security_between_brokers(config);
  if (security == nullptr) return {};
  if (security->tls) {
    MILLRACE_TRY_VALUE(tls, io::TlsContext::load(*security->tls, io::TlsContext::Role::client));
    tls_ = std::move(tls);
  }
  dialer_ = client::make_dialer(outside_.network, outside_.clock, outside_.random, tls_,
                                security->sasl ? config.inter_broker_login : std::nullopt);
  return {};
}

}  // namespace millrace::broker
