#pragma once

#include <map>
#include <memory>
#include <string>

#include "client/connection.h"

namespace millrace::sim {

inline constexpr uint16_t kBrokerPort = 9092;

// "b<id>"; 0 is the clients' host.
std::string host_of(int32_t broker);

// One client's connections, by broker id. For one task at a time.
class Client {
 public:
  Client(io::Network& network, io::Duration timeout) : network_(network), timeout_(timeout) {}

  io::Duration timeout() const { return timeout_; }

  // Null if the broker cannot be reached.
  io::Task<client::Connection*> connect(int32_t broker);

  template <typename Request>
  io::Task<Result<client::Reply<typename Request::Response>>> call(int32_t broker, const Request& request,
                                                                   int16_t version) {
    client::Connection* connection = co_await connect(broker);
    if (connection == nullptr)
      co_return fail(Errc::connection_refused, "broker {} cannot be reached", broker);
    co_return co_await connection->call(request, version, timeout_);
  }

 private:
  io::Network& network_;
  const io::Duration timeout_;
  std::map<int32_t, std::unique_ptr<client::Connection>> connections_;
};

}  // namespace millrace::sim
