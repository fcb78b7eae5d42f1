#pragma once

#include <map>
#include <memory>
#include <vector>

#include "client/channel.h"
#include "io/signal.h"

namespace millrace::client {

// A broker answers a connection's requests in order, so those that it may hold get connections of their own.
enum class Lane { general, data, group };

// A client's connections, opened when first needed and again after a failure. One loop.
class Channels {
 public:
  explicit Channels(const Context& context) : context_(context) {}

  // One try. Callers who come while it lasts share it.
  io::Task<Outcome<std::shared_ptr<Channel>>> to(io::Address address, Lane lane);
  // A general channel that is open, or else the first that opens. A silent address holds up the rest only
  // briefly.
  io::Task<Outcome<std::shared_ptr<Channel>>> to_any(std::vector<io::Address> addresses);

 private:
  struct Entry {
    std::optional<Outcome<std::shared_ptr<Channel>>> last;
    bool dialling = false;
    bool suspects_login = false;
    io::Signal dialled;

    bool is_open() const { return last && *last && (**last)->is_open(); }
  };
  struct Race;

  io::Task<> dial(io::Address address, Entry& entry);
  io::Task<> enter(io::Address address, Race& race);

  const Context& context_;
  std::map<std::pair<std::string, Lane>, Entry> entries_;
  io::Scope dials_;
};

}  // namespace millrace::client
