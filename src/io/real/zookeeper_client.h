#pragma once

#include <memory>

#include "io/loop.h"
#include "io/zookeeper.h"

namespace millrace::io {

// Clients over libzookeeper-mt. Resolving names and closing sessions block, so they run on `pool`.
class RealZooKeeperConnector final : public ZooKeeperConnector {
 public:
  explicit RealZooKeeperConnector(Executor& pool) : pool_(pool) {}

  std::unique_ptr<ZooKeeper> open(ZooKeeperOptions options, Callback on_event) override;

 private:
  Executor& pool_;
};

}  // namespace millrace::io
