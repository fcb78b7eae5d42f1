#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>

#include "io/clock.h"
#include "metadata/image.h"
#include "sim/cluster/counts.h"
#include "sim/cluster/ledger.h"
#include "sim/cluster/violations.h"

namespace millrace::sim {

// What must hold inside a cluster at every moment. It is told of each change as it happens.
class Invariants {
 public:
  Invariants(const io::Clock& clock, Violations& violations) : clock_(clock), violations_(violations) {}

  Counts counts;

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
  // From now on only the offsets of its replicas are checked, and not what their files hold.
  void expect_damage(const PartitionId& id) { partitions_[id].damage_expected = true; }
  // Whether the files of a replica may end before its log does.
  bool may_fall_short(const PartitionId& id, const ReplicaState& replica);

  // What holds back readers of committed transactions, if anything. For a cluster whose clients have left.
  std::optional<std::string> stuck_stable_offset() const;

  const metadata::ImagePtr& image() const { return image_; }
  const Ledger& ledger(const PartitionId& id) { return partitions_[id].ledger; }
  std::string name_of(const PartitionId& id) { return partitions_[id].name; }

 private:
  struct Tracked {
    std::string name;
    Ledger ledger;
    Offset deletable_below{0};
    // The shortest that the topic ever had.
    std::optional<int64_t> retention_ms, retention_bytes, delete_retention_ms;
    uint64_t committed_bytes = 0;
    uint64_t most_bytes = 0;  // From offset 0 to the furthest end that a replica ever had.
    bool damage_expected = false;
    std::map<BrokerId, ReplicaState> replicas;
    std::map<metadata::PartitionEpoch, metadata::Partition> states;
  };

  static void note_settings(Tracked& partition, const metadata::Configs& configs);
  static const Batch* first_lacked(const Tracked& partition, const ReplicaState& replica, Offset limit);
  Offset retention_limit(const Tracked& partition) const;
  void check_step(const Tracked& partition, const metadata::Partition& next);
  void extend_ledger(Tracked& partition, BrokerId broker);
  void check_start(Tracked& partition, BrokerId broker);
  void check_candidates(Tracked& partition, BrokerId only = BrokerId());

  const io::Clock& clock_;
  Violations& violations_;
  metadata::ImagePtr image_ = std::make_shared<const metadata::Image>();
  std::map<PartitionId, Tracked> partitions_;
};

// For messages.
std::string describe(const metadata::Partition& state);

}  // namespace millrace::sim
