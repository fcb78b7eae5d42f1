#pragma once

#include <map>

#include "replication/upkeep/compactor.h"
#include "replication/upkeep/copy_search.h"
#include "replication/upkeep/damage_case.h"

namespace millrace::replication {

// Patches the damaged logs of one loop from their other replicas, one at a time, and tells the operator. It
// holds nothing, not even a timer, while no log is damaged.
class Mender {
 public:
  Mender(const Holdings& holdings, Alarms& alarms, const Compactor& compactor)
      : holdings_(holdings), alarms_(alarms), compactor_(compactor) {}

  // The log may have found damage.
  void look_at(const PartitionId& id);
  // Once the holdings have their new image.
  void on_image(const metadata::Image& before);
  void forget(const PartitionId& id) { cases_.erase(id); }

 private:
  void review_soon();
  void review();
  // Null if no damage is left.
  DamageCase* refresh(const PartitionId& id);
  bool is_due(const PartitionId& id, const DamageCase& damaged) const;
  io::Task<> mend_all_due();
  io::Task<> mend(PartitionId id, Peers& peers);
  void report(Partition& partition, const std::vector<storage::Damage>& before, const CopySearch& search);

  const Holdings& holdings_;
  Alarms& alarms_;
  const Compactor& compactor_;
  std::map<PartitionId, DamageCase> cases_;
  io::Timer timer_;
  io::Scope mending_;
};

}  // namespace millrace::replication
