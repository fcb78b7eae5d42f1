#include "security/sasl_server.h"

#include <algorithm>

#include "security/scram_text.h"

namespace millrace::security {
namespace {

using config::Mechanism;

constexpr size_t kDecoySaltSize = 32;
constexpr std::string_view kSaltLetters = "0123456789abcdefghijklmnopqrstuvwxyz";  // Those of Kafka's tools.

// Enough of a name to know it by, since a stranger chooses it.
std::string quoted(std::string_view name) {
  constexpr size_t kLongest = 100;
  return fmt::format("\"{}{}\"", name.substr(0, kLongest), name.size() > kLongest ? "..." : "");
}

std::unexpected<Error> wrong_password(std::string_view user) {
  return fail(Errc::authentication_failed, "wrong password for the user {}", quoted(user));
}

std::unexpected<Error> acts_for_another() {
  return fail(Errc::unsupported, "the authorization id must be empty, or the user's own name");
}

// RFC 4616.
class PlainServer final : public SaslServer {
 public:
  Result<Bytes> answer(ByteView from_client, const Accounts& accounts) override {
    const std::string_view text = as_text(from_client);
    if (std::ranges::count(text, '\0') != 2) {
      return fail(Errc::malformed, "a PLAIN message must have three parts, with a zero byte between them");
    }
    const size_t first = text.find('\0');
    const size_t second = text.rfind('\0');
    user_ = text.substr(first + 1, second - first - 1);
    const std::string_view given = text.substr(second + 1);
    if (user_.empty() || given.empty()) return fail(Errc::malformed, "the user or the password is empty");
    if (first > 0 && text.substr(0, first) != user_) return acts_for_another();

    // Digests are compared, so that the time does not tell the password's length.
    const std::string* password = accounts.password_of(user_);
    const auto digest = [](std::string_view secret) {
      return scram::hash(Mechanism::scram_sha_256, as_bytes(secret));
    };
    const bool same = scram::same_secret(digest(given), digest(password != nullptr ? *password : user_));
    if (password == nullptr) {
      return fail(Errc::authentication_failed, "unknown user {}: this listener's sasl.jaas.config lacks it",
                  quoted(user_));
    }
    if (!same) return wrong_password(user_);
    succeeded_ = true;
    return Bytes();
  }
};

// RFC 5802 and RFC 7677, without channel binding.
class ScramServer final : public SaslServer {
 public:
  ScramServer(Mechanism mechanism, std::string nonce) : mechanism_(mechanism), nonce_(std::move(nonce)) {}

  Result<Bytes> answer(ByteView from_client, const Accounts& accounts) override {
    if (from_client.size() > kLongestMessage) {
      return fail(Errc::malformed, "a SCRAM message may have {} bytes at most", kLongestMessage);
    }
    const std::string_view text = as_text(from_client);
    return transcript_.empty() ? challenge(text, accounts) : verify(text, accounts);
  }

 private:
  // The first one is kept until the second comes, for a stranger.
  static constexpr size_t kLongestMessage = 4096;

  static std::unexpected<Error> not_scram(std::string_view which) {
    return fail(Errc::malformed, "the {} message is not one of SCRAM", which);
  }

  Result<Bytes> challenge(const std::string_view text, const Accounts& accounts) {
    if (text.starts_with("p=")) return fail(Errc::unsupported, "SCRAM's channel binding is not supported");
    if (!text.starts_with("n,") && !text.starts_with("y,")) return not_scram("first");
    std::string_view fields = text.substr(2);
    const std::optional<std::string_view> acting_for = scram::take_field(fields, 'a');
    if (!acting_for && !fields.starts_with(',')) return not_scram("first");
    if (!acting_for) fields.remove_prefix(1);
    const std::string_view introduction = fields;
    std::optional<std::string> user = scram::unescape_name(scram::take_field(fields, 'n').value_or(""));
    const std::string_view nonce = scram::take_field(fields, 'r').value_or("");
    const auto is_printable = [](char letter) { return letter > ' ' && letter <= '~'; };
    if (!user || nonce.empty() || !std::ranges::all_of(nonce, is_printable)) return not_scram("first");
    user_ = std::move(*user);
    if (acting_for && scram::unescape_name(*acting_for) != user_) return acts_for_another();
    if (fields.contains("tokenauth=true"))
      return fail(Errc::unsupported, "delegation tokens are not supported");

    const ScramCredential decoy = accounts.decoy_for(user_, mechanism_);
    const ScramCredential* real = accounts.credential_of(user_, mechanism_);
    const ScramCredential& shown = real != nullptr ? *real : decoy;
    binding_ = scram::to_base64(as_bytes(text.substr(0, text.size() - introduction.size())));
    nonce_.insert(0, nonce);
    const std::string reply =
        fmt::format("r={},s={},i={}", nonce_, scram::to_base64(shown.salt), shown.iterations);
    transcript_ = fmt::format("{},{},", introduction, reply);
    return to_bytes(as_bytes(reply));
  }

  // The credential is looked up again, since it may have been withdrawn meanwhile.
  Result<Bytes> verify(const std::string_view text, const Accounts& accounts) {
    const size_t proof_at = text.rfind(",p=");
    if (proof_at == std::string_view::npos) return not_scram("second");
    const std::optional<Bytes> proof = scram::from_base64(text.substr(proof_at + 3));
    std::string_view fields = text.substr(0, proof_at);
    const std::optional<std::string_view> binding = scram::take_field(fields, 'c');
    const std::optional<std::string_view> nonce = scram::take_field(fields, 'r');
    // Some clients send the binding of "n,," whatever they began with.
    if (!proof || !nonce || (binding != binding_ && binding != "biws")) return not_scram("second");
    // Older releases of librdkafka put their own nonce in front a second time.
    if (!nonce->ends_with(nonce_)) return fail(Errc::malformed, "the proof is for another challenge");

    const ScramCredential decoy = accounts.decoy_for(user_, mechanism_);
    const ScramCredential* real = accounts.credential_of(user_, mechanism_);
    const ScramCredential& credential = real != nullptr ? *real : decoy;
    transcript_ += text.substr(0, proof_at);
    const Bytes client_key =
        scram::exclusive_or(*proof, scram::hmac(mechanism_, credential.stored_key, transcript_));
    const bool same = scram::same_secret(scram::hash(mechanism_, client_key), credential.stored_key);
    if (real == nullptr) {
      return fail(Errc::authentication_failed, "unknown user {}: it has no {} credential", quoted(user_),
                  name(mechanism_));
    }
    if (!same) return wrong_password(user_);
    succeeded_ = true;
    return to_bytes(
        as_bytes("v=" + scram::to_base64(scram::hmac(mechanism_, real->server_key, transcript_))));
  }

  const Mechanism mechanism_;
  std::string nonce_;  // The server's part, and from the challenge on the whole.
  std::string binding_;
  std::string transcript_;  // Empty until the challenge.
};

}  // namespace

ScramCredential make_decoy(Mechanism mechanism, std::string_view secret, std::string_view user,
                           const ScramCredential* model) {
  const std::string subject = fmt::format("{},{}", name(mechanism), user);
  Bytes salt = scram::hmac(Mechanism::scram_sha_512, as_bytes(secret), subject);
  salt.resize(std::min(salt.size(), model != nullptr ? model->salt.size() : kDecoySaltSize));
  if (model != nullptr && as_text(model->salt).find_first_not_of(kSaltLetters) == std::string_view::npos) {
    for (uint8_t& letter : salt) letter = static_cast<uint8_t>(kSaltLetters[letter % kSaltLetters.size()]);
  }
  return {.salt = std::move(salt), .iterations = model != nullptr ? model->iterations : kFewestIterations};
}

std::unique_ptr<SaslServer> SaslServer::start(Mechanism mechanism, std::string nonce) {
  if (mechanism == Mechanism::plain) return std::make_unique<PlainServer>();
  return std::make_unique<ScramServer>(mechanism, std::move(nonce));
}

}  // namespace millrace::security
