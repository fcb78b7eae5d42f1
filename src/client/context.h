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
  io::Network& network;
  ClientSettings settings;
};

}  // namespace millrace::client
