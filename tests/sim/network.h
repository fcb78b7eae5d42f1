#pragma once

#include <map>
#include <memory>

#include "io/network.h"
#include "io/random.h"

namespace millrace::sim {

// Byte streams in memory. They hold little and split writes at random, and read a file range only
// when it is sent.
class SimNetwork final : public io::Network {
 public:
  explicit SimNetwork(io::Random& random) : random_(random) {}

  Result<std::unique_ptr<io::Listener>> listen(const io::Address& address) override;
  io::Task<Result<std::unique_ptr<io::Stream>>> connect(io::Address address, io::Duration timeout) override;

 private:
  class SimListener;

  io::Random& random_;
  std::map<uint16_t, SimListener*> listeners_;
  uint16_t next_port_ = 40000;
};

}  // namespace millrace::sim
