#include "controller/placement.h"

#include <algorithm>
#include <map>
#include <set>

namespace millrace::controller {
namespace {

using metadata::Broker;
using Ring = std::vector<const Broker*>;

// The eligible brokers that are not draining, one from each rack in turn.
Ring make_ring(const metadata::Image& image) {
  std::map<std::optional<std::string>, size_t> seen_in_rack;
  std::map<std::pair<size_t, std::optional<std::string>>, const Broker*> ordered;
  for (const auto& [id, broker] : image.brokers()) {
    if (broker.eligible() && !image.is_draining(id))
      ordered[{seen_in_rack[broker.rack]++, broker.rack}] = &broker;
  }
  Ring ring;
  for (const auto& [position, broker] : ordered) ring.push_back(broker);
  return ring;
}

void rotate_by(auto& list, size_t steps) {
  if (list.empty()) return;
  std::rotate(list.begin(), list.begin() + static_cast<ptrdiff_t>(steps % list.size()), list.end());
}

// Takes each time the first candidate from a rack that the replicas use least.
void take_across_racks(const metadata::Image& image, Ring candidates, size_t copies, Replicas& replicas) {
  const auto uses = [&](const Broker* candidate) {
    return std::count_if(replicas.begin(), replicas.end(), [&](BrokerId id) {
      const Broker* replica = image.find_broker(id);
      return replica != nullptr && replica->rack == candidate->rack;
    });
  };
  while (replicas.size() < copies && !candidates.empty()) {
    const auto best = std::min_element(candidates.begin(), candidates.end(),
                                       [&](const Broker* a, const Broker* b) { return uses(a) < uses(b); });
    replicas.push_back((*best)->id);
    candidates.erase(best);
  }
}

Replicas place_one(const metadata::Image& image, Ring ring, size_t copies, size_t turn) {
  const size_t round = turn / ring.size();
  rotate_by(ring, turn);
  Replicas replicas{ring.front()->id};
  ring.erase(ring.begin());
  rotate_by(ring, round);
  take_across_racks(image, std::move(ring), copies, replicas);
  if (replicas.size() == copies) return replicas;

  Ring down;
  for (const auto& [id, broker] : image.brokers()) {
    if (!broker.eligible() && !image.is_draining(id)) down.push_back(&broker);
  }
  rotate_by(down, turn);
  take_across_racks(image, std::move(down), copies, replicas);
  return replicas;
}

}  // namespace

Result<std::vector<Replicas>> place(const metadata::Image& image, int32_t partitions,
                                    int16_t replication_factor) {
  if (replication_factor < 1) {
    return fail(Errc::invalid_replication_factor,
                "The replication factor must be at least 1, or -1 for the default; it is {}.",
                replication_factor);
  }
  const auto copies = static_cast<size_t>(replication_factor);
  if (copies > image.staying_brokers()) {
    return fail(Errc::invalid_replication_factor,
                "A replication factor of {} needs as many brokers, and the cluster has {}{}.", copies,
                image.staying_brokers(),
                image.staying_brokers() < image.brokers().size() ? " that are not being drained" : "");
  }
  const Ring ring = make_ring(image);
  if (ring.empty()) return fail(Errc::timed_out, "Every broker is starting or stopping: try again.");
  if (partitions < 1) {
    return fail(Errc::invalid_partitions,
                "The number of partitions must be at least 1, or -1 for the default; it is {}.", partitions);
  }
  std::vector<Replicas> placed(static_cast<size_t>(partitions));
  size_t turn = image.partition_count();
  for (Replicas& replicas : placed) replicas = place_one(image, ring, copies, turn++);
  return placed;
}

Replicas widen(const metadata::Image& image, Replicas replicas, size_t copies, size_t turn) {
  Ring ring = make_ring(image);
  std::erase_if(ring, [&](const Broker* broker) { return contains(replicas, broker->id); });
  rotate_by(ring, turn);
  take_across_racks(image, std::move(ring), copies, replicas);
  std::sort(replicas.begin(), replicas.end());
  rotate_by(replicas, turn);
  return replicas;
}

Result<> check_assignment(const metadata::Image& image, const Replicas& replicas, size_t replication_factor,
                          const Replicas& holders) {
  constexpr Errc kInvalid = Errc::invalid_replica_assignment;
  if (replicas.empty()) return fail(kInvalid, "The assignment leaves a partition without replicas.");
  std::set<BrokerId> seen;
  for (const BrokerId id : replicas) {
    if (image.find_broker(id) == nullptr) {
      return fail(kInvalid, "The assignment names broker {}, which is not in the cluster.", id);
    }
    if (image.is_draining(id) && !contains(holders, id))
      return fail(kInvalid, "The assignment names broker {}, which is being drained.", id);
    if (!seen.insert(id).second)
      return fail(kInvalid, "The assignment gives a partition broker {} twice.", id);
  }
  if (replicas.size() != replication_factor) {
    return fail(kInvalid, "The assignment gives a partition {} replicas where the others have {}.",
                replicas.size(), replication_factor);
  }
  if (std::none_of(replicas.begin(), replicas.end(), [&](BrokerId id) { return image.is_eligible(id); })) {
    return fail(kInvalid, "None of the brokers assigned to a partition is running.");
  }
  return {};
}

metadata::Partition new_partition(const metadata::Image& image, const Policy& policy,
                                  const Replicas& replicas) {
  Replicas isr = replicas;
  std::erase_if(isr, [&](BrokerId id) { return !image.is_eligible(id); });
  return {.replicas = replicas,
          .isr = isr,
          .leader = isr.front(),
          .leader_epoch = LeaderEpoch(0),
          .partition_epoch = metadata::PartitionEpoch(0),
          .min_isr = policy.min_isr_of(replicas.size())};
}

}  // namespace millrace::controller
