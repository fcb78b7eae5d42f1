#include "broker/door.h"

#include <algorithm>

#include "metadata/access.h"
#include "security/scram_text.h"

namespace millrace::broker {

using config::Mechanism;
using security::ScramCredential;

// The brokers' own user is checked against the settings alone. So a new cluster can start, and whoever may
// change stored credentials cannot become that user.
class Door::KnownUsers final : public security::Accounts {
 public:
  KnownUsers(const Door& door, const metadata::Image& image) : door_(door), image_(image) {}

  const std::string* password_of(const std::string& user) const override {
    const auto& listed = door_.sasl()->plain_users;
    if (const auto found = listed.find(user); found != listed.end()) return &found->second;
    return door_.is_own_user(user) ? &door_.config_.inter_broker_login->password : nullptr;
  }

  const ScramCredential* credential_of(const std::string& user, Mechanism mechanism) const override {
    if (door_.is_own_user(user)) return among(door_.own_credentials_, mechanism);
    const metadata::UserPtr* stored = image_.access()->users.find(user);
    return stored != nullptr ? among((*stored)->credentials, mechanism) : nullptr;
  }

  // The cluster's id is not told before a login, and is the same on every broker and after every restart.
  ScramCredential decoy_for(const std::string& user, Mechanism mechanism) const override {
    const auto& users = image_.access()->users;
    const ScramCredential* model = users.empty() ? nullptr : &(*users.begin())->credentials.begin()->second;
    return security::make_decoy(mechanism, image_.cluster_id(), user, model);
  }

 private:
  static const ScramCredential* among(const std::map<Mechanism, ScramCredential>& all, Mechanism mechanism) {
    const auto found = all.find(mechanism);
    return found != all.end() ? &found->second : nullptr;
  }

  const Door& door_;
  const metadata::Image& image_;
};

Door::Door(const config::BrokerConfig& config, const config::Listener& listener)
    : config_(config),
      listener_(listener),
      for_brokers_(config.zookeeper_connect && listener.name == config.inter_broker_listener_name) {}

Result<Door> Door::open(const config::BrokerConfig& config, const config::Listener& listener,
                        io::Random& random) {
  Door door(config, listener);
  if (listener.security.tls) {
    MILLRACE_TRY_VALUE(rules, security::PrincipalRules::parse(listener.security.principal_mapping_rules));
    MILLRACE_TRY_VALUE(tls, io::TlsContext::load(*listener.security.tls, io::TlsContext::Role::server));
    door.rules_ = std::move(rules);
    door.tls_ = std::move(tls);
  }
  if (door.for_brokers_ && door.sasl() && config.inter_broker_login) door.learn_own_login(random);
  if (door.for_brokers_ && door.knows_by_certificate()) {
    if (const Result<std::string> own = door.own_principal(); !own) {
      return fail(
          Errc::invalid_config,
          "brokers know each other by their certificates on the listener {}, and this broker's names no "
          "user: {}",
          listener.name, own.error().message);
    }
  }
  return door;
}

void Door::learn_own_login(io::Random& random) {
  constexpr int32_t kIterations = security::kFewestIterations;
  for (const Mechanism mechanism : sasl()->mechanisms) {
    if (mechanism == Mechanism::plain) continue;
    const Bytes salt = to_bytes(as_bytes(security::scram::make_nonce(random)));
    const Bytes salted =
        security::salt_password(mechanism, config_.inter_broker_login->password, salt, kIterations);
    own_credentials_[mechanism] = security::make_credential(mechanism, salted, salt, kIterations);
  }
}

Result<std::string> Door::principal_of(std::string_view certificate_subject) const {
  MILLRACE_TRY_VALUE(user, rules_->user_of(certificate_subject));
  return "User:" + user;
}

bool Door::knows_by_certificate() const {
  return tls_ && !sasl() && listener_.security.tls->client_auth != io::ClientAuth::none;
}

// An empty name would be shared with every client whose certificate has only alternative names.
Result<std::string> Door::own_principal() const {
  MILLRACE_TRY_VALUE(principal, principal_of(tls_->own_subject().value_or("")));
  if (principal != "User:") return principal;
  return fail(
      Errc::invalid_config,
      "its subject is empty, or ssl.principal.mapping.rules makes it so; give it one such as CN=broker");
}

bool Door::is_own_user(const std::string& user) const {
  return for_brokers_ && config_.inter_broker_login && user == config_.inter_broker_login->user;
}

bool Door::takes_for_broker(const std::string& principal) const {
  if (!for_brokers_) return false;
  if (!sasl() && !knows_by_certificate()) return true;
  // Without an authorizer, anybody could set a super user's password.
  if (config_.authorizer && std::ranges::count(config_.super_users, principal) > 0) return true;
  if (sasl()) return config_.inter_broker_login && principal == "User:" + config_.inter_broker_login->user;
  return own_principal() == principal;
}

Result<Bytes> Door::consult(security::SaslServer& server, ByteView from_client,
                            const metadata::Image& image) const {
  return server.answer(from_client, KnownUsers(*this, image));
}

}  // namespace millrace::broker
