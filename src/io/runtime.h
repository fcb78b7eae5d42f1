#pragma once

#include <vector>

#include "io/clock.h"
#include "io/disk.h"
#include "io/loop.h"
#include "io/network.h"
#include "io/random.h"

namespace millrace::io {

class ZooKeeperConnector;

// All that a broker knows of the outside world, real or simulated. It outlives the broker.
struct Runtime {
  Clock& clock;
  Random& random;
  Disk& disk;
  Network& network;
  Executor& pool;            // Blocking and heavy work, in no order.
  Loop& control;             // The controller; kept apart because an append can block a data loop.
  std::vector<Loop*> loops;  // Connections, partitions and coordinators.
  ZooKeeperConnector* zookeeper = nullptr;  // Null in a simulated world that has no ZooKeeper.
};

}  // namespace millrace::io
