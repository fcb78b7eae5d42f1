#include "sim/cluster/client.h"

namespace millrace::sim {

std::string host_of(int32_t broker) { return broker == 0 ? "c" : fmt::format("b{}", broker); }

io::Task<client::Connection*> Client::connect(int32_t broker) {
  std::unique_ptr<client::Connection>& connection = connections_[broker];
  if (!connection || !connection->is_open()) {
    connection.reset();
    auto opened =
        co_await client::Connection::open(network_, {host_of(broker), kBrokerPort}, "sim", timeout_);
    if (opened) connection = std::move(*opened);
  }
  co_return connection.get();
}

}  // namespace millrace::sim
