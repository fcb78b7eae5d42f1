#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/bytes.h"
#include "base/result.h"
#include "config/security.h"
#include "io/random.h"

namespace millrace::security {

// The client's side of one login. It does no I/O.
class SaslClient {
 public:
  // Gives what salt_password() would for the login's password, perhaps from memory.
  using Salter = std::function<Bytes(ByteView salt, int32_t iterations)>;

  static std::unique_ptr<SaslClient> start(const config::Login& login, io::Random& random,
                                           Salter salter = {});
  // `nonce` must be printable, without commas, and never used again.
  static std::unique_ptr<SaslClient> start(const config::Login& login, std::string nonce, Salter salter = {});
  virtual ~SaslClient() = default;

  virtual Bytes first_message() = 0;
  // The answer to the server's message, or nothing once logged in. Errc::authentication_failed if the server
  // does not prove itself.
  virtual Result<std::optional<Bytes>> answer(ByteView from_server) = 0;
};

}  // namespace millrace::security
