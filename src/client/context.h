#pragma once

#include "client/settings.h"
#include "io/clock.h"
#include "io/network.h"
#include "io/random.h"

namespace millrace::client {

// A client's settings and all that it knows of the outside world, real or simulated. It outlives the client.
struct Context {
  io::Clock& clock;
  io::Random& random;
  io::Network& network;  // With TLS and a login, if the settings ask for them.
  ClientSettings settings;
  io::Network& plain = network;  // Without, for finding out why a connection fails.
};

}  // namespace millrace::client
