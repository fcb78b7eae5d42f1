#pragma once

#include <memory>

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

  // Before the broker starts. It does nothing if the listener is off, and only warns if the default address
  // cannot be had.
  Result<> open(const broker::Broker& broker);
  // Before the broker's runtime ends.
  void close();

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace millrace::http
