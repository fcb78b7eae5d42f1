#pragma once

#include <map>
#include <memory>
#include <vector>

#include "broker/shard.h"
#include "broker/warden.h"
#include "controller/member/signal.h"

namespace millrace::broker {

class Connection;

// The connections of one loop. Made, used and destroyed there.
class Connections {
 public:
  // `all` has each loop's, by loop index.
  Connections(Shard& shard, const std::vector<std::unique_ptr<Connections>>& all);

  Shard& shard() const { return shard_; }
  Warden& warden() { return warden_; }

  void adopt(std::shared_ptr<Connection> connection);
  // Drops a connection, or hands it to the loop of `next`, once its own calls have returned.
  void release(uint64_t arrival, Shard* next);
  // Lets requests in flight finish for up to `limit`, then closes all, and any that come later.
  io::Task<io::Done> close_all(io::Duration limit);

 private:
  void sweep_idle();

  Shard& shard_;
  const std::vector<std::unique_ptr<Connections>>& all_;
  Warden warden_;
  std::map<uint64_t, std::shared_ptr<Connection>> open_;  // In order of arrival.
  uint64_t arrivals_ = 0;
  bool closed_ = false;
  controller::Signal emptied_;
  io::Timer idle_timer_;
};

}  // namespace millrace::broker
