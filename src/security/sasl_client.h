#pragma once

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
  static std::unique_ptr<SaslClient> start(const config::Login& login, io::Random& random);
  // `nonce` must be printable, without commas, and never used again.
  static std::unique_ptr<SaslClient> start(const config::Login& login, std::string nonce);
  virtual ~SaslClient() = default;

  virtual Bytes first_message() = 0;
  // The answer to the server's message, or nothing once logged in. Errc::authentication_failed if the server
  // does not prove itself.
  virtual Result<std::optional<Bytes>> answer(ByteView from_server) = 0;
};

}  // namespace millrace::security
