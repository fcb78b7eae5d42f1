#pragma once

#include <deque>

#include "metadata/zookeeper/store.h"
#include "sim/world.h"
#include "sim/zookeeper.h"
#include "store_contract.h"

namespace millrace::metadata {

// The ZooKeeper store over the fake. The stores that it opens are nodes 0, 1 and so on.
class ZooKeeperRig final : public StoreRig {
 public:
  explicit ZooKeeperRig(uint64_t seed = 1) : world(seed) {}

  io::Runtime& new_node() {
    io::Runtime& runtime = nodes_.emplace_back(world.runtime());
    runtime.zookeeper = &zookeeper.connector(static_cast<int32_t>(nodes_.size()) - 1);
    return runtime;
  }

  std::unique_ptr<Store> open() override { return open_zookeeper_store(new_node(), settings).value(); }
  void run_until(const std::function<bool()>& condition) override {
    MILLRACE_CHECK(world.run_until(condition));
  }
  void obscure_next_write() override { zookeeper.lose_next_reply(); }

  sim::SimWorld world;
  sim::SimZooKeeper zookeeper{world, world, world.loop()};
  ZooKeeperSettings settings{.connect = "zookeeper/apps/events"};

 private:
  std::deque<io::Runtime> nodes_;
};

}  // namespace millrace::metadata
