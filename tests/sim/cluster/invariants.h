#pragma once

#include <map>
#include <string>
#include <utility>

#include "metadata/image.h"
#include "sim/cluster/ledger.h"
#include "sim/cluster/violations.h"

namespace millrace::sim {

// What must hold inside a cluster at every moment. It is told of each change as it happens.
class Invariants {
 public:
  explicit Invariants(Violations& violations) : violations_(violations) {}

  // The store has committed this image, whether or not any broker knows yet.
  void on_committed(metadata::ImagePtr image);
  // A running broker has gone from one image to another.
  void on_applied(BrokerId broker, const metadata::Image& before, const metadata::Image& after);
  // Call on_replica_changed() after each change. While a broker is down its replicas stay as they were last
  // seen.
  ReplicaState& replica(const PartitionId& id, BrokerId broker) { return partitions_[id].replicas[broker]; }
  void on_replica_changed(const PartitionId& id, BrokerId broker);
  // A client has asked for this. Any other deletion needs retention settings on the topic.
  void allow_deletion(const PartitionId& id, Offset below);

  const metadata::ImagePtr& image() const { return image_; }
  const Ledger& ledger(const PartitionId& id) { return partitions_[id].ledger; }
  std::string name_of(const PartitionId& id) { return partitions_[id].name; }

 private:
  struct Tracked {
    std::string name;
    Ledger ledger;
    Offset deletable_below{0};
    bool has_retention = false;
    std::map<BrokerId, ReplicaState> replicas;
    std::map<metadata::PartitionEpoch, metadata::Partition> states;
  };

  void check_step(const Tracked& partition, const metadata::Partition& next);
  void extend_ledger(Tracked& partition, BrokerId broker);
  void check_start(Tracked& partition, BrokerId broker);
  void check_candidates(Tracked& partition, BrokerId only = BrokerId());

  Violations& violations_;
  metadata::ImagePtr image_ = std::make_shared<const metadata::Image>();
  std::map<PartitionId, Tracked> partitions_;
};

// For messages.
std::string describe(const metadata::Partition& state);

}  // namespace millrace::sim
