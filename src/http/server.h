#pragma once

#include <memory>
#include <string>

#include "base/result.h"

namespace millrace::broker {
class Broker;
}

namespace millrace::http {

// http.listener, on a thread of its own. It must outlive the broker's runtime, which may still answer it.
// Not from a loop.
class Server {
 public:
  Server();
  ~Server();

  // Before the broker starts. It does nothing if the listener is off, or the default address cannot be had.
  Result<> open(const broker::Broker& broker);
  // Logs where it listens, or why it does not. For once the broker has started, so that a refusal to start
  // stays one line. From any thread.
  void announce() const;
  // Before the broker's runtime ends.
  void close();

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
  std::string url_;
  std::string trouble_;
};

}  // namespace millrace::http
