#pragma once

#include <memory>
#include <string>

#include "security/acl.h"

namespace millrace::broker {

class LoginSession;

// Who is at the other end of a connection.
struct Identity {
  std::string principal{security::kAnonymous};
  // It came through a cluster's inter-broker listener and, if that authenticates, proved to be a broker.
  bool is_broker = false;
  std::shared_ptr<LoginSession> login;  // Null without SASL.
};

}  // namespace millrace::broker
