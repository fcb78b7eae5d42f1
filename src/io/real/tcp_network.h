#pragma once

#include "io/network.h"

namespace millrace::io {

class TcpNetwork final : public Network {
 public:
  // Names are resolved on `pool`.
  explicit TcpNetwork(Executor& pool) : pool_(pool) {}

  Result<std::unique_ptr<Listener>> listen(const Address& address) override;
  Task<Result<std::unique_ptr<Stream>>> connect(Address address, Duration timeout) override;

 private:
  Executor& pool_;
};

}  // namespace millrace::io
