#pragma once

#include <memory>
#include <optional>

#include "config/security.h"
#include "io/network.h"
#include "io/random.h"
#include "io/tls.h"

namespace millrace::client {

// A network whose connect() also shakes hands in TLS, if `tls` is not null, and logs in, if there is a
// `login`. Any loop may use it. It keeps the references.
std::unique_ptr<io::Network> make_dialer(io::Network& plain, io::Clock& clock, io::Random& random,
                                         std::shared_ptr<io::TlsContext> tls,
                                         std::optional<config::Login> login);

}  // namespace millrace::client
