#pragma once

#include <memory>

#include "config/broker_config.h"
#include "io/runtime.h"
#include "io/tls.h"

namespace millrace::broker {

// How a broker reaches the others: with the TLS and the login that their inter-broker listeners ask for.
class PeerNetwork final : public io::Network {
 public:
  explicit PeerNetwork(io::Runtime& outside);

  // The outside world, with this for its network if calls between brokers need it.
  io::Runtime& runtime_for(const config::BrokerConfig& config);
  // Before the first connect(). Blocks on the inter-broker listener's key and trust stores.
  Result<> prepare(const config::BrokerConfig& config);
  const std::shared_ptr<io::TlsContext>& tls() const { return tls_; }  // Null without TLS.

  Result<std::unique_ptr<io::Listener>> listen(const io::Address& address) override {
    return outside_.network.listen(address);
  }
  io::Task<Result<std::unique_ptr<io::Stream>>> connect(io::Address address, io::Duration timeout) override {
    return dialer_->connect(std::move(address), timeout);
  }

 private:
  io::Runtime& outside_;
  io::Runtime secured_;
  std::shared_ptr<io::TlsContext> tls_;
  std::unique_ptr<io::Network> dialer_;
};

}  // namespace millrace::broker
