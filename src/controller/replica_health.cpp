#include "controller/replica_health.h"

#include <algorithm>

namespace millrace::controller {

using metadata::Image;
using metadata::Partition;

void ReplicaHealth::await_word(const Image& image) {
  for (const auto& [id, broker] : image.brokers()) {
    if (!broker.fenced) unheard_.insert(id);
  }
}

bool ReplicaHealth::note(BrokerId broker, metadata::BrokerEpoch epoch, Ailments ailments) {
  Word& word = ailing_[broker];
  const bool changed = word.ailments != ailments || (word.epoch != epoch && ailments != Ailments());
  if (word.ailments.offline != ailments.offline) ++version_;
  word = {epoch, std::move(ailments)};
  if (word.ailments == Ailments()) ailing_.erase(broker);
  return unheard_.erase(broker) > 0 || changed;
}

Replicas ReplicaHealth::listed(std::vector<PartitionId> Ailments::* list, const Image& image, PartitionId id,
                               const Partition& partition) const {
  Replicas found;
  for (const auto& [broker, word] : ailing_) {
    if (!contains(partition.replicas, broker) || !std::ranges::binary_search(word.ailments.*list, id))
      continue;
    const metadata::Broker* registered = image.find_broker(broker);
    if (registered != nullptr && registered->epoch == word.epoch) found.push_back(broker);
  }
  return found;
}

Replicas ReplicaHealth::offline(const Image& image, PartitionId id, const Partition& partition) const {
  return listed(&Ailments::offline, image, id, partition);
}

Replicas ReplicaHealth::full(const Image& image, PartitionId id, const Partition& partition) const {
  return listed(&Ailments::full, image, id, partition);
}

Replicas ReplicaHealth::in_doubt(const Image& image, PartitionId id, const Partition& partition) const {
  Replicas doubtful = offline(image, id, partition);
  for (const BrokerId broker : partition.replicas) {
    if (unheard_.contains(broker) && !contains(doubtful, broker)) doubtful.push_back(broker);
  }
  return doubtful;
}

OfflineReplicas ReplicaHealth::all_offline() const {
  OfflineReplicas all;
  for (const auto& [broker, word] : ailing_) {
    if (!word.ailments.offline.empty()) all.emplace(broker, word.ailments.offline);
  }
  return all;
}

}  // namespace millrace::controller
