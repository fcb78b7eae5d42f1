#pragma once

#include <optional>
#include <set>

#include "replication/upkeep/alarms.h"
#include "replication/upkeep/cleaned_offsets.h"
#include "replication/upkeep/holdings.h"

namespace millrace::replication {

// Compacts the logs of one loop, one at a time. Each round takes all that are due, the neediest first, so a
// busy partition starves no other.
class Compactor {
 public:
  Compactor(const Holdings& holdings, Alarms& alarms) : holdings_(holdings), alarms_(alarms) {}

  // After each change to a partition's settings.
  void update(const Partition& partition);
  void forget(const PartitionId& id) { compacted_.erase(id); }

  bool is_working_on(const PartitionId& id) const { return working_on_ == id; }

 private:
  io::Task<> run();
  // These two return whether a log got any further.
  io::Task<bool> round();
  io::Task<bool> compact(PartitionPtr partition, storage::CompactionBounds bounds);
  PartitionPtr find_ready(const PartitionId& id) const;
  std::vector<PartitionId> awaiting_expiry() const;
  storage::CompactionBounds bounds_of(Partition& partition, const CleanedOffsets& cleaned) const;

  const Holdings& holdings_;
  Alarms& alarms_;
  std::set<PartitionId> compacted_;
  std::optional<PartitionId> working_on_;
  io::Scope scope_;
};

}  // namespace millrace::replication
