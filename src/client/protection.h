#pragma once

#include <memory>
#include <optional>

#include "client/outcome.h"
#include "config/security.h"
#include "io/network.h"
#include "io/random.h"

namespace millrace::client {

class ClientSettings;

// How a client protects its connections, from security.protocol and the ssl.* and sasl.* settings.
struct Protection {
  std::optional<io::TlsSettings> tls;
  std::optional<config::Login> login;

  // Opens no file. An error never quotes a secret.
  static Outcome<Protection> from(const ClientSettings& settings);

  config::SecurityProtocol protocol() const {
    return config::SecurityProtocol((tls ? 1 : 0) + (login ? 2 : 0));
  }
  // Blocks on the files of certificates and keys. The dialer keeps the references.
  Outcome<std::unique_ptr<io::Network>> dialer(io::Network& plain, io::Clock& clock,
                                               io::Random& random) const;
};

}  // namespace millrace::client
