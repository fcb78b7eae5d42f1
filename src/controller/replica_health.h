#pragma once

#include <map>
#include <set>
#include <vector>

#include "controller/broker_list.h"
#include "metadata/image.h"

namespace millrace::controller {

// The replicas of one process that cannot do their work. Both lists are sorted.
struct Ailments {
  std::vector<PartitionId> offline;  // Their logs have stopped, or could not be opened.
  std::vector<PartitionId> full;     // They hold what they held, and take no more for now.

  bool operator==(const Ailments&) const = default;
};

// By broker, each list sorted.
using OfflineReplicas = std::map<BrokerId, std::vector<PartitionId>>;

// What heartbeats have said of the brokers' disks. It is kept only in the controller's memory, and what a
// process said ends with its registration.
class ReplicaHealth {
 public:
  // For a new term: the brokers that are running may have told the last controller anything.
  void await_word(const metadata::Image& image);
  // True if this is news.
  bool note(BrokerId broker, metadata::BrokerEpoch epoch, Ailments ailments);

  // Each is a part of the partition's replicas.
  Replicas offline(const metadata::Image& image, PartitionId id, const metadata::Partition& partition) const;
  Replicas full(const metadata::Image& image, PartitionId id, const metadata::Partition& partition) const;
  // Those that are offline, or may be.
  Replicas in_doubt(const metadata::Image& image, PartitionId id, const metadata::Partition& partition) const;

  bool is_ailing(BrokerId broker) const { return ailing_.contains(broker); }
  OfflineReplicas all_offline() const;
  int32_t version() const { return version_; }  // Rises when all_offline() changes.

 private:
  struct Word {
    metadata::BrokerEpoch epoch;
    Ailments ailments;
  };

  Replicas listed(std::vector<PartitionId> Ailments::* list, const metadata::Image& image, PartitionId id,
                  const metadata::Partition& partition) const;

  std::map<BrokerId, Word> ailing_;
  std::set<BrokerId> unheard_;
  int32_t version_ = 0;
};

}  // namespace millrace::controller
