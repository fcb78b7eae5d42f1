#pragma once

#include <functional>
#include <memory>

#include "broker/door.h"
#include "broker/identity.h"
#include "io/log_limiter.h"

namespace millrace::broker {

// One for each kind of refusal, so that a port scanner cannot crowd wrong passwords out of the log.
struct RefusalLogs {
  io::LogLimiter handshakes;
  io::LogLimiter& passwords;
  io::LogLimiter& others;
};

// Where one loop keeps connections until they have shaken hands in TLS and logged in. Make it anywhere; use
// it and clear() it on that loop.
class Lobby {
 public:
  struct Host {
    io::Runtime& runtime;
    const config::BrokerConfig& config;
    RefusalLogs& logs;
    std::function<metadata::ImagePtr()> image;  // Null while the broker has none.
    // The stream is not watched, and nothing past the login has been read from it.
    std::function<void(const Door&, std::unique_ptr<io::Stream>, Identity)> welcome;
  };

  explicit Lobby(Host host) : host_(std::move(host)) {}

  void receive(const Door& door, std::unique_ptr<io::Stream> stream) {
    visits_.spawn(vet(door, std::move(stream)));
  }
  void clear() { visits_.cancel(); }

 private:
  class Visit;

  io::Task<> vet(const Door& door, std::unique_ptr<io::Stream> stream);

  const Host host_;
  size_t large_bytes_ = 0;  // Held for messages that are longer than any ordinary login's.
  io::Scope visits_;
};

}  // namespace millrace::broker
