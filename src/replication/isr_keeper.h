#pragma once

#include <map>
#include <memory>
#include <set>

#include "controller/leader_link.h"
#include "replication/partition.h"

namespace millrace::replication {

// Reviews the ISR of each replicated partition that one loop leads, and takes the changes to the controller,
// one request at a time. With no such partition it never wakes.
class IsrKeeper {
 public:
  IsrKeeper(const io::Clock& clock, controller::LeaderLink& link, io::Duration silence)
      : clock_(clock), link_(link), silence_(silence), follower_clocks_(clock) {}

  FollowerClocks& follower_clocks() { return follower_clocks_; }
  bool controller_silent() const { return clock_.now() - link_.last_contact() > silence_; }

  void add(const std::shared_ptr<Partition>& partition);
  void remove(const PartitionId& id) { led_.erase(id); }
  void review_soon(const PartitionId& id);
  void stop();

 private:
  void tick();
  void review(Partition& partition, bool controller_silent);
  void send();
  io::Task<> send_all();

  const io::Clock& clock_;
  controller::LeaderLink& link_;
  const io::Duration silence_;
  FollowerClocks follower_clocks_;
  std::map<PartitionId, std::shared_ptr<Partition>> led_;
  std::set<PartitionId> urgent_;
  std::map<PartitionId, controller::IsrChange> unsent_;
  io::Timer tick_, soon_;
  io::Scope sending_;
};

}  // namespace millrace::replication
