#pragma once

#include <map>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "controller/leader_link.h"
#include "controller/replica_health.h"
#include "metadata/image.h"

// The election of last resort: with ISR and ELR empty, the last known ELR's best log leads.
namespace millrace::controller {

struct AwaitedPosition {
  PartitionId partition;
  LeaderEpoch leader_epoch;  // The partition's. It tells this election from an earlier one.
};

// What `broker` should report, again and again until an image no longer asks. It must read each position
// after it has applied this image. A log that it does not have is reported with an invalid epoch.
std::vector<AwaitedPosition> awaited_positions(const metadata::Image& image, BrokerId broker);

// The reports so far. They are kept only in the controller's memory.
class LogPositions {
 public:
  // `asked_at` is AwaitedPosition::leader_epoch. True if this is news that an election waits for.
  bool note(const metadata::Image& image, BrokerId broker, metadata::BrokerEpoch epoch, LeaderEpoch asked_at,
            const LogPosition& position);

  // Highest epoch, then highest offset, then one without damage. None until the whole last known ELR is
  // eligible and online, and has reported.
  std::optional<BrokerId> best(const metadata::Image& image, PartitionId id,
                               const metadata::Partition& partition) const;

  // The same among those that are eligible and have reported; not valid if there is none.
  BrokerId best_so_far(const metadata::Image& image, PartitionId id,
                       const metadata::Partition& partition) const;

  void forget_decided(const metadata::Image& image);

  ReplicaHealth& health() { return health_; }
  const ReplicaHealth& health() const { return health_; }

 private:
  using Rank = std::tuple<LeaderEpoch, Offset, bool>;

  struct Report {
    metadata::BrokerEpoch broker_epoch;
    LeaderEpoch asked_at;
    Rank rank;

    bool operator==(const Report&) const = default;
  };

  const Report* current_report(const metadata::Image& image, PartitionId id,
                               const metadata::Partition& partition, BrokerId broker) const;

  std::map<std::pair<PartitionId, BrokerId>, Report> reports_;
  ReplicaHealth health_;
};

}  // namespace millrace::controller
