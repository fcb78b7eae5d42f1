#pragma once

#include <map>
#include <memory>
#include <set>

#include "replication/upkeep/holdings.h"
#include "replication/upkeep/peer.h"

namespace millrace::replication {

using Peers = std::map<BrokerId, Peer>;

// Asks a partition's other replicas for what one mend needs, and notes how they answered.
class CopySearch : public std::enable_shared_from_this<CopySearch> {
 public:
  CopySearch(const Holdings& holdings, Peers& peers, PartitionId id)
      : holdings_(holdings), peers_(peers), id_(id) {}

  // It may outlive this search, and then finds nothing.
  storage::CopySource source();

  const std::set<BrokerId>& donors() const { return donors_; }
  // Those that might have had what no other had.
  const std::set<BrokerId>& unheard() const { return unheard_; }

 private:
  io::Task<storage::Copy> find(storage::CopyRequest request);
  std::vector<BrokerId> candidates() const;

  const Holdings& holdings_;
  Peers& peers_;
  const PartitionId id_;
  std::set<BrokerId> donors_, unheard_;
  io::Scope scope_;
};

}  // namespace millrace::replication
