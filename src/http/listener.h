#pragma once

#include <functional>
#include <list>
#include <memory>

#include "http/guard.h"
#include "io/log_limiter.h"
#include "io/tls.h"

namespace millrace::http {

struct Limits {
  size_t connections;
  io::Duration handshake;  // For TLS.
  io::Duration idle;       // Between requests.
  io::Duration transfer;   // For a request to arrive once it has begun, and for a response to be taken.
};

// Accepts connections and speaks HTTP on them, one request at a time each. One loop.
class Listener {
 public:
  using Handler = std::function<io::Task<Response>(const Request&, const Peer&)>;

  // `tls` is null for plain HTTP.
  Listener(std::unique_ptr<io::Listener> port, std::shared_ptr<io::TlsContext> tls, const io::Clock& clock,
           Limits limits, Handler handler);
  ~Listener();

 private:
  class Visit;

  void admit(std::unique_ptr<io::Stream> stream);

  const std::unique_ptr<io::Listener> port_;
  const std::shared_ptr<io::TlsContext> tls_;
  const io::Clock& clock_;
  const Limits limits_;
  const Handler handler_;
  io::LogLimiter refusals_;
  size_t request_bytes_ = 0;  // Held by large bodies, as is the next.
  size_t response_bytes_ = 0;
  std::list<Visit> visits_;  // The one that has been longest without a request comes first.
};

Response response_to(const Failure& failure);

}  // namespace millrace::http
