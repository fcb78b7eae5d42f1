#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "config/broker_config.h"
#include "http/message.h"

namespace millrace::http {

// The two ends of a connection.
struct Peer {
  io::Address address;
  std::string reached;                 // The local address that it connected to.
  std::optional<std::string> subject;  // Of its verified certificate.
};

// Keeps other sites from using a browser that can reach the listener.
class Guard {
 public:
  Guard(const config::BrokerConfig& config, std::string_view host_name);

  Expected<> check(const Request& request, const Peer& peer) const;

 private:
  std::set<std::string> hosts_;  // In lower case, without brackets.
};

struct Credentials {
  std::string user;
  std::string password;
};

// From the value of an Authorization header.
std::optional<Credentials> parse_basic(std::string_view authorization);
std::optional<std::string_view> cookie_of(const Request& request, std::string_view name);

}  // namespace millrace::http
