#pragma once

#include <string_view>

#include "config/broker_config.h"
#include "config/entries.h"

namespace millrace::config {

// Fills in `config.http`, whose `tls` it only marks. The Kafka listeners are settled already.
Result<> settle_http(const Entries& entries, BrokerConfig& config, Warnings& warnings);

// The Kafka listener whose logins the HTTP listener obeys, if that is not off.
const Listener& obeyed_listener(const BrokerConfig& config);

inline bool wants_certificate(const ListenerSecurity& security) {
  return security.tls && security.tls->client_auth == io::ClientAuth::required;
}

// Whether only this machine can reach an address with this host.
bool is_loopback(std::string_view host);

}  // namespace millrace::config
