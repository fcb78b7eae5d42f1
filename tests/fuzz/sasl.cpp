// Both sides of every mechanism. The first byte picks them, and the parts are the other side's messages.

#include "base/check.h"
#include "fuzz/targets.h"
#include "security/sasl_client.h"
#include "security/sasl_server.h"

namespace millrace::fuzz {
namespace {

using config::Mechanism;

constexpr uint8_t kMechanisms = 3;
constexpr uint8_t kAsClient = 4;
constexpr const char* kUser = "a=n,n";

class Constant final : public io::Random {
 public:
  uint64_t next() override { return 7; }
};

class OneAccount final : public security::Accounts {
 public:
  OneAccount() {
    for (const Mechanism mechanism : {Mechanism::scram_sha_256, Mechanism::scram_sha_512}) {
      const ByteView salt = as_bytes("salt");
      credentials_[mechanism] = security::make_credential(
          mechanism, security::salt_password(mechanism, password_, salt, security::kFewestIterations), salt,
          security::kFewestIterations);
    }
  }

  const std::string* password_of(const std::string& user) const override {
    return user == kUser ? &password_ : nullptr;
  }
  const security::ScramCredential* credential_of(const std::string& user,
                                                 Mechanism mechanism) const override {
    return user == kUser ? &credentials_.at(mechanism) : nullptr;
  }
  security::ScramCredential decoy_for(const std::string& user, Mechanism mechanism) const override {
    return security::make_decoy(mechanism, "secret", user, nullptr);
  }

 private:
  std::string password_ = "pw";
  std::map<Mechanism, security::ScramCredential> credentials_;
};

const OneAccount& one_account() {
  static const OneAccount account;
  return account;
}

void log_in(ByteView input) {
  const auto mechanism = static_cast<Mechanism>((input[0] & 3) % kMechanisms);
  const std::vector<ByteView> messages = parts_of(input.subspan(1));
  if ((input[0] & kAsClient) != 0) {
    Constant random;
    const auto client = security::SaslClient::start({mechanism, kUser, "pw"}, random);
    client->first_message();
    for (const ByteView message : messages) {
      if (const auto answer = client->answer(message); !answer || !*answer) break;
    }
    return;
  }
  const auto server = security::SaslServer::start(mechanism, "nonce");
  for (const ByteView message : messages) {
    if (!server->answer(message, one_account()) || server->succeeded()) break;
  }
  MILLRACE_CHECK(!server->succeeded() || server->user() == kUser);
}

// What each side says in a login that succeeds.
std::vector<Bytes> login_seeds() {
  std::vector<Bytes> seeds;
  for (uint8_t number = 0; number < kMechanisms; ++number) {
    Constant random;
    const auto client = security::SaslClient::start({static_cast<Mechanism>(number), kUser, "pw"}, random);
    const auto server = security::SaslServer::start(static_cast<Mechanism>(number), "nonce");
    std::vector<Bytes> from_client;
    std::vector<Bytes> from_server;
    for (std::optional<Bytes> next = client->first_message(); next;
         next = client->answer(from_server.back()).value()) {
      from_client.push_back(*next);
      from_server.push_back(server->answer(*next, one_account()).value());
    }
    MILLRACE_CHECK(server->succeeded());
    seeds.push_back(joined(number, from_client));
    seeds.push_back(joined(number | kAsClient, from_server));
  }
  return seeds;
}

}  // namespace

Target sasl_target() { return {"sasl", log_in, login_seeds}; }

}  // namespace millrace::fuzz
