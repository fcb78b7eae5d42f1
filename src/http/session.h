#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>

#include "client/cluster.h"
#include "io/tls.h"

namespace millrace::http {

// How sessions reach the Kafka listener that the console obeys.
struct Route {
  io::Clock& clock;
  io::Random& random;
  io::Network& network;
  // Both null without TLS. Neither holds a certificate, or a session would pass for the broker.
  std::shared_ptr<io::TlsContext> tls_to_self;
  std::shared_ptr<io::TlsContext> tls_to_others;
  bool is_alone = false;  // A single node, so that every address is its own.
  // This broker's listener as clients are told of it, which may not work from here, and as it is bound.
  io::Address advertised{};
  io::Address bound{};
  std::set<std::string> unreachable{};  // Brokers whose failure has been logged.
};

// One user's connections to the brokers. It is a client like any other, and holds no privilege. One loop.
class Session {
 public:
  Session(Route& route, std::optional<config::Login> login);

  // Nothing where the listener asks for none.
  const std::optional<config::Login>& login() const { return login_; }
  std::string principal() const;
  const client::Context& context() const { return context_; }
  client::Cluster& cluster() { return cluster_; }
  // To this broker, which answers when others do not.
  io::Task<client::Outcome<std::shared_ptr<client::Channel>>> home();

 private:
  const std::optional<config::Login> login_;
  const std::unique_ptr<io::Network> dialer_;
  const client::Context context_;
  client::Channels home_{context_};
  client::Cluster cluster_{context_, /*creates_topics=*/false};
};

}  // namespace millrace::http
