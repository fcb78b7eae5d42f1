#include "controller/reconcile.h"

#include <utility>

#include "base/check.h"
#include "controller/brokers.h"
#include "controller/partition_edits.h"
#include "controller/partition_rules.h"
#include "controller/placement.h"

namespace millrace::controller {
namespace {

using metadata::Image;
using metadata::Partition;
using metadata::Topic;

size_t copies_due(const Image& image, const config::BrokerConfig& config, const Topic& topic) {
  if (!metadata::is_internal_topic(topic.name)) return 0;
  return std::min(internal_replication_factor(config, topic.name), image.staying_brokers());
}

// As a reassignment, so that min ISR rises only once the new replicas are in sync.
void grow(const Image& image, int32_t index, size_t copies, Partition& partition) {
  if (!partition.removing.empty()) return;
  const Replicas target = widen(image, partition.replicas, copies, static_cast<size_t>(index));
  if (target.size() > partition.replicas.size()) MILLRACE_CHECK(reassign(partition, target).has_value());
}

// For a partition that settle() has left without a leader. True if the election was unclean.
bool elect_as_last_resort(const Image& image, const Policy& policy, const LogPositions& positions,
                          PartitionId id, Partition& partition) {
  const Replicas last_known = partition.last_known_elr;
  const Replicas in_doubt = positions.health().in_doubt(image, id, partition);
  const bool all_there = partition.isr.empty() && partition.elr.empty() && !last_known.empty() &&
                         all_eligible(image, last_known) &&
                         without(last_known, positions.health().offline(image, id, partition)) == last_known;
  if (!all_there) {
    return policy.unclean_election &&
           elect_unclean(image, partition, positions.best_so_far(image, id, partition), in_doubt);
  }
  if (last_known.size() == 1) {
    // There are no logs to compare.
    if (!contains(in_doubt, last_known.front())) elect_alone(partition, last_known.front());
  } else if (const auto best = positions.best(image, id, partition)) {
    elect_alone(partition, *best);
  }
  return false;
}

Progress finish(PartitionEdits& edits, bool complete) {
  edits.finish();
  return complete ? Progress::done : Progress::more;
}

}  // namespace

Progress reconcile(Draft& draft, const config::BrokerConfig& config, LogPositions& positions) {
  positions.forget_decided(draft.image());
  raise_level(draft);
  PartitionEdits edits(draft, config);
  const Image& image = edits.image();
  const bool complete =
      each_partition(image, [&](const Topic& topic, int32_t index, const Partition& partition) {
        const Policy& policy = edits.policy(topic);
        const size_t copies = copies_due(image, config, topic);
        const PartitionId id{topic.id, index};
        const Replicas offline = positions.health().offline(image, id, partition);
        const Replicas full = positions.health().full(image, id, partition);
        if (offline.empty() && full.empty() && is_settled(image, policy, partition) &&
            partition.replicas.size() >= copies)
          return true;
        Partition next = partition;
        // A failed disk may have dropped writes that were not synced.
        for (const BrokerId broker : offline) {
          if (next.replicas.size() > 1) distrust(next, broker, Loss::unsynced_writes);
        }
        settle(image, policy, next);
        if (!full.empty()) relieve(image, next, full);
        const bool unclean = !next.leader.valid() && elect_as_last_resort(image, policy, positions, id, next);
        if (next.replicas.size() < copies && image.is_eligible(next.leader)) grow(image, index, copies, next);
        if (!edits.put(topic, index, std::move(next))) return false;
        if (unclean) edits.warn_unclean(topic, index);
        return true;
      });
  draft.set_needs_reconcile(!complete);
  return finish(edits, complete);
}

Progress rebalance_leaders(Draft& draft, const config::BrokerConfig& config, const ReplicaHealth& health) {
  PartitionEdits edits(draft, config);
  const Image& image = edits.image();
  const bool complete =
      each_partition(image, [&](const Topic& topic, int32_t index, const Partition& partition) {
        const BrokerId preferred = partition.replicas.front();
        if (partition.leader == preferred || partition.reassigning()) return true;
        if (!contains(partition.isr, preferred) || !image.is_eligible(preferred)) return true;
        if (contains(health.full(image, {topic.id, index}, partition), preferred)) return true;
        Partition next = partition;
        next.leader = preferred;
        return edits.put(topic, index, std::move(next));
      });
  return finish(edits, complete);
}

std::optional<std::string> internal_topics_warning(const Image& image, const config::BrokerConfig& config) {
  for (const auto name :
       {metadata::kOffsetsTopic, metadata::kTransactionsTopic, metadata::kShareGroupsTopic}) {
    const Topic* topic = image.find_topic(name);
    if (topic == nullptr) continue;
    const size_t wanted = internal_replication_factor(config, name);
    size_t fewest = wanted;
    for (const Partition& partition : topic->partitions) {
      fewest = std::min(fewest, partition.replicas.size() - partition.adding.size());
    }
    if (fewest < wanted) {
      return fmt::format("{} has {} of its {} replicas: it gains the rest as brokers join and catch up", name,
                         fewest, wanted);
    }
  }
  return std::nullopt;
}

}  // namespace millrace::controller
