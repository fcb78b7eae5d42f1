#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/bytes.h"
#include "base/result.h"
#include "config/security.h"
#include "security/scram.h"

namespace millrace::security {

// Who may log in. Each pointer is null for a user who may not, and is used before the caller returns.
class Accounts {
 public:
  virtual ~Accounts() = default;

  virtual const std::string* password_of(const std::string& user) const = 0;
  virtual const ScramCredential* credential_of(const std::string& user,
                                               config::Mechanism mechanism) const = 0;
  // What to show of a user who has none: see make_decoy().
  virtual ScramCredential decoy_for(const std::string& user, config::Mechanism mechanism) const = 0;
};

// A credential that no password fits. Its salt is the same whenever `secret` and `user` are, and looks like
// that of `model`, if there is one, so that a challenge does not tell who exists.
ScramCredential make_decoy(config::Mechanism mechanism, std::string_view secret, std::string_view user,
                           const ScramCredential* model);

// The server's side of one login. It does no I/O.
class SaslServer {
 public:
  // `nonce` must be printable, without commas, and never used again.
  static std::unique_ptr<SaslServer> start(config::Mechanism mechanism, std::string nonce);
  virtual ~SaslServer() = default;

  // The answer to the client's next message. An error ends the login. Errc::authentication_failed is for the
  // log alone, since it says whether the user exists; the client may be told of any other.
  virtual Result<Bytes> answer(ByteView from_client, const Accounts& accounts) = 0;

  bool succeeded() const { return succeeded_; }
  // Only a claim, until the login has succeeded.
  const std::string& user() const { return user_; }

 protected:
  std::string user_;
  bool succeeded_ = false;
};

}  // namespace millrace::security
