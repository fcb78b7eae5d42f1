#pragma once

#include <cstdint>
#include <memory>

#include "io/clock.h"
#include "io/loop.h"
#include "io/random.h"
#include "io/zookeeper.h"

namespace millrace::sim {

// One ZooKeeper ensemble in memory, shared by simulated nodes. It outlives their clients.
class SimZooKeeper {
 public:
  struct Behaviour {
    io::Duration max_latency = io::Millis(2);     // Each way.
    io::Duration max_staleness = io::Millis(20);  // How long a read may miss another session's write.
    // Of a thousand writes, how many lose their connection: half before they commit and half after.
    uint32_t broken_writes_per_thousand = 0;
  };

  // The ensemble's own work runs on `timeline`, which must not be a loop that pauses or crashes.
  SimZooKeeper(io::Clock& clock, io::Random& random, io::Loop& timeline);
  ~SimZooKeeper();

  // For a node's Runtime::zookeeper. `node` is any number; the controls below act on all its clients.
  io::ZooKeeperConnector& connector(int32_t node);

  Behaviour& behaviour();

  // While it is down no session expires; their clocks start again when it returns.
  void set_down(bool down);
  // Silence between one node and the ensemble. Its session expires if that lasts.
  void set_cut(int32_t node, bool cut);
  // The next multi that changes something commits, and its caller loses the connection instead of hearing so.
  void lose_next_reply();
  void expire_session(int32_t node);
  // Call before destroying a crashed node's objects: its clients hear nothing more, and their sessions
  // linger until they expire. Writes already sent may still land.
  void crash(int32_t node);

  // The number of writes so far: a point to roll back to.
  int64_t now() const;
  // Forgets all later writes, and every session.
  void roll_back(int64_t point);
  void wipe() { roll_back(0); }

  // How many nodes have a path that starts with `prefix`.
  size_t count_nodes(const std::string& prefix) const;

 private:
  class Ensemble;
  std::unique_ptr<Ensemble> ensemble_;
};

}  // namespace millrace::sim
