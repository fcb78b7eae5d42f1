#include "broker/login_session.h"

#include <algorithm>

#include "security/scram_text.h"

namespace millrace::broker {
namespace {

using protocol::ErrorCode;

constexpr std::chrono::seconds kTimeBetweenRenewals{1};
constexpr size_t kLongestMechanismName = 20;  // RFC 4422.

}  // namespace

// Version 0 would go on in bare frames, which only a connection that has yet to log in may send.
bool LoginSession::may_renew(int16_t version) const {
  return lifetime_ > io::Millis() && version > 0 &&
         (!renewed_at_ || clock_.now() - *renewed_at_ >= kTimeBetweenRenewals);
}

protocol::SaslHandshakeResponse LoginSession::shake_hands(const protocol::SaslHandshakeRequest& request,
                                                          int16_t version) {
  if (is_under_way()) {
    refusal_ = Error{Errc::invalid_request, "it sent SaslHandshake in the middle of a login"};
    return {ErrorCode::illegal_sasl_state};
  }
  const bool renewing = !principal_.empty();
  if (renewing && !may_renew(version)) return {ErrorCode::illegal_sasl_state};

  const std::vector<config::Mechanism>& offered = door_.sasl()->mechanisms;
  protocol::SaslHandshakeResponse response;
  for (const config::Mechanism mechanism : offered) response.mechanisms.emplace_back(name(mechanism));
  const auto chosen = std::ranges::find(offered, request.mechanism, config::name);
  if (chosen == offered.end()) {
    refusal_ = Error{Errc::unsupported,
                     fmt::format("it asked for the SASL mechanism \"{}\", and sasl.enabled.mechanisms has {}",
                                 request.mechanism.substr(0, kLongestMechanismName),
                                 fmt::join(response.mechanisms, ", "))};
    response.error_code = ErrorCode::unsupported_sasl_mechanism;
    return response;
  }
  if (renewing) renewed_at_ = clock_.now();
  if (!renewing) mechanism_ = *chosen;
  changed_mechanism_ = *chosen != mechanism_;
  exchange_ = security::SaslServer::start(*chosen, security::scram::make_nonce(random_));
  return response;
}

protocol::SaslAuthenticateResponse LoginSession::authenticate(ByteView token, const metadata::Image& image) {
  if (!is_under_way()) return {ErrorCode::illegal_sasl_state, "this connection is logged in already"};
  Result<Bytes> answer = changed_mechanism_
                             ? fail(Errc::invalid_request, "a login must be renewed with the same mechanism")
                             : door_.consult(*exchange_, token, image);
  if (answer && exchange_->succeeded()) {
    if (Result<> succeeded = succeed(); !succeeded) answer = fail(std::move(succeeded.error()));
  }
  if (answer) {
    return {.auth_bytes = std::move(*answer), .session_lifetime_ms = is_under_way() ? 0 : lifetime_.count()};
  }
  const auto& [code, cause, element] = answer.error();
  refusal_ = Error{code, fmt::format("its {} login failed: {}", name(mechanism_), cause)};
  return {ErrorCode::sasl_authentication_failed,
          fmt::format("Authentication failed: {}",
                      code == Errc::authentication_failed ? "wrong user name or password" : cause)};
}

Result<> LoginSession::succeed() {
  std::string principal = "User:" + exchange_->user();
  if (!principal_.empty() && principal != principal_) {
    return fail(Errc::invalid_request, "the login of {} cannot be renewed as {}", principal_, principal);
  }
  principal_ = std::move(principal);
  exchange_.reset();
  logged_in_at_ = clock_.now();
  lifetime_ = io::Millis(door_.takes_for_broker(principal_) ? 0 : door_.sasl()->max_reauth_ms);
  return {};
}

Result<> LoginSession::permit(protocol::ApiKey key) const {
  using enum protocol::ApiKey;
  if (refusal_) return fail(*refusal_);
  if (lifetime_ == io::Millis()) return {};
  if (is_under_way()) {
    if (key == sasl_handshake || key == sasl_authenticate) return {};
    return fail(Errc::invalid_request, "{} sent {} while it was renewing its login", principal_, name(key));
  }
  const auto age = std::chrono::floor<io::Millis>(clock_.now() - logged_in_at_);
  if (age <= lifetime_ || key == sasl_handshake) return {};
  return fail(Errc::authentication_failed,
              "the login of {} has expired: it was not renewed within connections.max.reauth.ms ({})",
              principal_, lifetime_.count());
}

}  // namespace millrace::broker
