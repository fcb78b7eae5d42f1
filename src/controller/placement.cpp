#include "controller/placement.h"

#include <algorithm>
#include <set>

namespace millrace::controller {

std::vector<BrokerId> live_brokers(const metadata::Image& image) {
  std::vector<BrokerId> live;
  for (const auto& [id, broker] : image.brokers()) {
    if (!broker.fenced) live.push_back(id);
  }
  return live;
}

Result<std::vector<Replicas>> place(const metadata::Image& image, int32_t partitions,
                                    int16_t replication_factor) {
  const std::vector<BrokerId> brokers = live_brokers(image);
  const size_t count = brokers.size();
  if (replication_factor < 1) {
    return fail(Errc::invalid_replication_factor,
                "The replication factor must be at least 1, or -1 for the default; it is {}.",
                replication_factor);
  }
  const auto copies = static_cast<size_t>(replication_factor);
  if (copies > count) {
    return fail(Errc::invalid_replication_factor,
                "A replication factor of {} needs as many brokers, and the cluster has {} running.", copies,
                count);
  }
  if (partitions < 1) {
    return fail(Errc::invalid_partitions,
                "The number of partitions must be at least 1, or -1 for the default; it is {}.", partitions);
  }
  std::vector<Replicas> placed(static_cast<size_t>(partitions));
  size_t turn = image.partition_count();
  for (Replicas& replicas : placed) {
    replicas.push_back(brokers[turn % count]);
    for (size_t follower = 0; follower + 1 < copies; ++follower) {
      const size_t distance = 1 + (turn / count + follower) % (count - 1);
      replicas.push_back(brokers[(turn + distance) % count]);
    }
    ++turn;
  }
  return placed;
}

Result<> check_assignment(const metadata::Image& image, const Replicas& replicas, size_t replication_factor) {
  constexpr Errc kInvalid = Errc::invalid_replica_assignment;
  if (replicas.empty()) return fail(kInvalid, "The assignment leaves a partition without replicas.");
  std::set<BrokerId> seen;
  for (const BrokerId id : replicas) {
    if (image.find_broker(id) == nullptr) {
      return fail(kInvalid, "The assignment names broker {}, which is not in the cluster.", id);
    }
    if (!seen.insert(id).second)
      return fail(kInvalid, "The assignment gives a partition broker {} twice.", id);
  }
  if (replicas.size() != replication_factor) {
    return fail(kInvalid, "The assignment gives a partition {} replicas where the others have {}.",
                replicas.size(), replication_factor);
  }
  if (std::none_of(replicas.begin(), replicas.end(), [&](BrokerId id) { return image.is_live(id); })) {
    return fail(kInvalid, "None of the brokers assigned to a partition is running.");
  }
  return {};
}

metadata::Partition new_partition(const metadata::Image& image, const Replicas& replicas) {
  Replicas isr = replicas;
  std::erase_if(isr, [&](BrokerId id) { return !image.is_live(id); });
  return {.replicas = replicas,
          .isr = isr,
          .leader = isr.front(),
          .leader_epoch = LeaderEpoch(0),
          .partition_epoch = metadata::PartitionEpoch(0)};
}

}  // namespace millrace::controller
