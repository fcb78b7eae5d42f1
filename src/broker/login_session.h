#pragma once

#include <memory>
#include <optional>

#include "broker/door.h"
#include "protocol/sasl_authenticate.h"
#include "protocol/sasl_handshake.h"

namespace millrace::broker {

// One connection's SASL login, and its renewals (KIP-368). It does no I/O, and moves with its connection.
class LoginSession {
 public:
  // `door` must have SASL. It keeps the references.
  LoginSession(const Door& door, const io::Clock& clock, io::Random& random)
      : door_(door), clock_(clock), random_(random) {}

  // After each of these, look at refusal().
  protocol::SaslHandshakeResponse shake_hands(const protocol::SaslHandshakeRequest& request, int16_t version);
  protocol::SaslAuthenticateResponse authenticate(ByteView token, const metadata::Image& image);

  // Why the connection must close once the last response is sent. It is for the log, and not for the client.
  const std::optional<Error>& refusal() const { return refusal_; }
  // From a handshake until the login succeeds.
  bool is_under_way() const { return exchange_ != nullptr; }
  // Whom the login under way names.
  const std::string& claimed_user() const { return exchange_->user(); }
  // Empty until the first login succeeds.
  const std::string& principal() const { return principal_; }

  // Fails if a request for `key` may not be served now, after the first login.
  Result<> permit(protocol::ApiKey key) const;

 private:
  bool may_renew(int16_t version) const;
  Result<> succeed();

  const Door& door_;
  const io::Clock& clock_;
  io::Random& random_;
  config::Mechanism mechanism_{};  // That of the first handshake.
  bool changed_mechanism_ = false;
  std::unique_ptr<security::SaslServer> exchange_;
  std::string principal_;
  io::Millis lifetime_{};  // 0: for ever.
  io::Instant logged_in_at_;
  std::optional<io::Instant> renewed_at_;
  std::optional<Error> refusal_;
};

}  // namespace millrace::broker
