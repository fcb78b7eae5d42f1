#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "config/broker_config.h"
#include "io/runtime.h"
#include "io/tls.h"
#include "metadata/image.h"
#include "security/principal_rules.h"
#include "security/sasl_server.h"

namespace millrace::broker {

// What one listener asks of those who connect, and whom it knows. It never changes, so any loop may use it.
class Door {
 public:
  // Blocks on the listener's key and trust stores. It keeps the references.
  static Result<Door> open(const config::BrokerConfig& config, const config::Listener& listener,
                           io::Random& random);

  const config::Listener& listener() const { return listener_; }
  const std::shared_ptr<io::TlsContext>& tls() const { return tls_; }  // Null without TLS.
  const std::optional<config::SaslSettings>& sasl() const { return listener_.security.sasl; }
  bool is_guarded() const { return tls_ || sasl(); }
  // Whether it is a cluster's inter-broker listener.
  bool is_for_brokers() const { return for_brokers_; }

  Result<std::string> principal_of(std::string_view certificate_subject) const;
  bool takes_for_broker(const std::string& principal) const;
  // Whether `user` is the one that brokers log in as here.
  bool is_own_user(const std::string& user) const;

  // Asks `server` for its answer, with the users that this listener and `image` know.
  Result<Bytes> consult(security::SaslServer& server, ByteView from_client,
                        const metadata::Image& image) const;

 private:
  class KnownUsers;

  Door(const config::BrokerConfig& config, const config::Listener& listener);
  void learn_own_login(io::Random& random);
  bool knows_by_certificate() const;
  Result<std::string> own_principal() const;

  const config::BrokerConfig& config_;
  const config::Listener& listener_;
  const bool for_brokers_;
  std::shared_ptr<io::TlsContext> tls_;
  std::optional<security::PrincipalRules> rules_;
  std::map<config::Mechanism, security::ScramCredential> own_credentials_;
};

}  // namespace millrace::broker
