#include "security/sasl_client.h"

#include <charconv>

#include "security/scram.h"
#include "security/scram_text.h"

namespace millrace::security {
namespace {

using Answer = Result<std::optional<Bytes>>;

// Well above what Kafka lets a credential have, and still no way for a server to hold a loop for long.
constexpr int32_t kMostIterationsOfAnyServer = 4 * kMostIterations;

class PlainClient final : public SaslClient {
 public:
  explicit PlainClient(config::Login login) : login_(std::move(login)) {}

  Bytes first_message() override { return to_bytes(as_bytes('\0' + login_.user + '\0' + login_.password)); }
  Answer answer(ByteView) override { return std::nullopt; }

 private:
  const config::Login login_;
};

class ScramClient final : public SaslClient {
 public:
  ScramClient(config::Login login, std::string nonce, Salter salter)
      : login_(std::move(login)), nonce_(std::move(nonce)), salter_(std::move(salter)) {}

  Bytes first_message() override { return to_bytes(as_bytes("n,," + introduction())); }

  Answer answer(ByteView from_server) override {
    return server_signature_.empty() ? prove(as_text(from_server)) : verify(as_text(from_server));
  }

 private:
  std::string introduction() const {
    return fmt::format("n={},r={}", scram::escape_name(login_.user), nonce_);
  }

  Answer prove(const std::string_view challenge) {
    std::string_view fields = challenge;
    const std::string_view nonce = scram::take_field(fields, 'r').value_or("");
    const std::optional<Bytes> salt = scram::from_base64(scram::take_field(fields, 's').value_or(""));
    const std::string_view count = scram::take_field(fields, 'i').value_or("");
    int32_t iterations = 0;
    const auto [end, error] = std::from_chars(count.data(), count.data() + count.size(), iterations);
    if (!salt || error != std::errc() || end != count.data() + count.size()) {
      return fail(Errc::authentication_failed, "the server's challenge is not one of SCRAM");
    }
    if (!nonce.starts_with(nonce_) || nonce.size() == nonce_.size()) {
      return fail(Errc::authentication_failed, "the server's challenge is not for this login");
    }
    if (iterations < kFewestIterations || iterations > kMostIterationsOfAnyServer) {
      return fail(Errc::authentication_failed,
                  "the server asks for {} SCRAM iterations, and {} to {} are safe", iterations,
                  kFewestIterations, kMostIterationsOfAnyServer);
    }
    const config::Mechanism mechanism = login_.mechanism;
    const Bytes salted =
        salter_ ? salter_(*salt, iterations) : salt_password(mechanism, login_.password, *salt, iterations);
    const ScramCredential credential = make_credential(mechanism, salted, *salt, iterations);
    const std::string unproven = fmt::format("c=biws,r={}", nonce);
    const std::string transcript = fmt::format("{},{},{}", introduction(), challenge, unproven);
    const Bytes proof = scram::exclusive_or(scram::hmac(mechanism, salted, "Client Key"),
                                            scram::hmac(mechanism, credential.stored_key, transcript));
    server_signature_ = scram::hmac(mechanism, credential.server_key, transcript);
    return to_bytes(as_bytes(fmt::format("{},p={}", unproven, scram::to_base64(proof))));
  }

  Answer verify(std::string_view fields) const {
    if (fields.starts_with("e=")) return fail(Errc::authentication_failed, "the server refused the password");
    const std::optional<Bytes> signature = scram::from_base64(scram::take_field(fields, 'v').value_or(""));
    if (!signature || !scram::same_secret(*signature, server_signature_)) {
      return fail(Errc::authentication_failed,
                  "the server could not prove that it knows this user's password");
    }
    return std::nullopt;
  }

  const config::Login login_;
  const std::string nonce_;
  const Salter salter_;
  Bytes server_signature_;  // Empty until the challenge is answered.
};

}  // namespace

std::unique_ptr<SaslClient> SaslClient::start(const config::Login& login, io::Random& random, Salter salter) {
  return start(login, scram::make_nonce(random), std::move(salter));
}

std::unique_ptr<SaslClient> SaslClient::start(const config::Login& login, std::string nonce, Salter salter) {
  if (login.mechanism == config::Mechanism::plain) return std::make_unique<PlainClient>(login);
  return std::make_unique<ScramClient>(login, std::move(nonce), std::move(salter));
}

}  // namespace millrace::security
