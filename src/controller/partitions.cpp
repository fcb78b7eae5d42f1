#include "controller/partitions.h"

#include <utility>

#include "controller/brokers.h"
#include "controller/duties.h"
#include "controller/items.h"
#include "controller/partition_edits.h"
#include "controller/partition_rules.h"
#include "controller/placement.h"

namespace millrace::controller {
namespace {

using metadata::Image;
using metadata::Partition;
using metadata::Topic;

// A leader that has seen more of the log than this controller may have been granted this very change.
std::unexpected<Error> behind_requester() {
  return fail(Errc::not_controller, "This controller has older metadata than the partition's leader.");
}

Result<> check_epochs(const Partition& partition, BrokerId leader, const IsrChange& change) {
  if (change.leader_epoch > partition.leader_epoch || change.partition_epoch > partition.partition_epoch) {
    return behind_requester();
  }
  if (change.leader_epoch != partition.leader_epoch || leader != partition.leader) {
    return fail(Errc::fenced_leader_epoch, "Broker {} leads the partition, in epoch {}.", partition.leader,
                partition.leader_epoch);
  }
  if (change.partition_epoch != partition.partition_epoch) {
    return fail(Errc::stale_partition_epoch, "The partition's epoch is {}, not {}.",
                partition.partition_epoch, change.partition_epoch);
  }
  return {};
}

Result<> check_disks_of_newcomers(const Image& image, const ReplicaHealth& health, PartitionId id,
                                  const Partition& partition, const Replicas& isr) {
  Replicas unfit = health.offline(image, id, partition);
  if (const Replicas full = health.full(image, id, partition); can_spare(partition, isr, full))
    unfit = joined(unfit, full);
  for (const BrokerId broker : without(isr, partition.isr)) {
    if (contains(unfit, broker))
      return fail(Errc::ineligible_replica, "The disk of broker {} has failed or is full.", broker);
  }
  return {};
}

Result<> change_isr(const Image& image, const ReplicaHealth& health, const IsrChange& change,
                    Partition& partition) {
  Replicas isr;
  for (const auto& [id, epoch] : change.isr) {
    if (!contains(partition.replicas, id) || contains(isr, id)) {
      return fail(Errc::invalid_request, "Broker {} is not a replica, or is named twice.", id);
    }
    isr.push_back(id);
    if (contains(partition.isr, id)) continue;
    if (!image.is_eligible(id)) return fail(Errc::ineligible_replica, "Broker {} is fenced or stopping.", id);
    if (image.find_broker(id)->epoch != epoch) {
      return fail(Errc::ineligible_replica, "Broker {} caught up under another registration.", id);
    }
  }
  if (!contains(isr, partition.leader)) return fail(Errc::invalid_request, "The ISR lacks its leader.");
  MILLRACE_TRY(check_disks_of_newcomers(image, health, change.partition, partition, isr));
  set_isr(partition, std::move(isr));
  return {};
}

// The old leader stays in the ISR: it may be the followers that are gone.
Result<> hand_over(const Image& image, Partition& partition) {
  const BrokerId successor = first_eligible(image, without(partition.isr, {partition.leader}));
  if (!successor.valid()) return fail(Errc::ineligible_replica, "No other replica is in sync and running.");
  partition.leader = successor;
  return {};
}

Result<Partition> alter_one(PartitionEdits& edits, const ReplicaHealth& health, BrokerId leader,
                            const IsrChange& change) {
  const Image& image = edits.image();
  const auto [id, index] = change.partition;
  if (image.was_removed(id)) return fail(Errc::unknown_topic_id, "The topic was deleted.");
  const Topic* topic = image.find_topic(id);
  if (topic == nullptr || topic->find_partition(index) == nullptr) return behind_requester();
  Partition next = edits.current(*topic, index);
  MILLRACE_TRY(check_epochs(next, leader, change));
  MILLRACE_TRY(change.hand_over ? hand_over(image, next) : change_isr(image, health, change, next));
  if (!edits.put(*topic, index, std::move(next), PartitionEdits::IfSame::raise_epoch)) {
    return fail(Errc::timed_out, "Too many partitions are changing at once: try again.");
  }
  return edits.current(*topic, index);
}

Result<const Topic*> find_topic_of(const Image& image, const PartitionName& name) {
  const Topic* topic = image.find_topic(name.topic);
  if (topic == nullptr) return unknown_topic(name.topic);
  if (topic->find_partition(name.index) != nullptr) return topic;
  return fail(Errc::unknown_topic, "Topic '{}' has no partition {}.", topic->name, name.index);
}

Result<> elect(const Image& image, Election election, const LogPositions& positions, PartitionId id,
               Partition& partition) {
  const BrokerId preferred = partition.replicas.front();
  if (image.is_live(partition.leader) && (election == Election::unclean || partition.leader == preferred)) {
    return fail(Errc::election_not_needed, "Broker {} leads the partition already.", partition.leader);
  }
  if (election == Election::unclean) {
    const Replicas unfit = positions.health().in_doubt(image, id, partition);
    if (partition.isr.empty() &&
        elect_unclean(image, partition, positions.best_so_far(image, id, partition), unfit))
      return {};
    return fail(Errc::eligible_leaders_unavailable, "None of the partition's replicas is running.");
  }
  if (!contains(partition.isr, preferred) || !image.is_eligible(preferred)) {
    return fail(Errc::preferred_leader_unavailable, "Broker {} is not running or not in sync.", preferred);
  }
  if (contains(positions.health().full(image, id, partition), preferred)) {
    return fail(Errc::preferred_leader_unavailable, "The disk of broker {} is full.", preferred);
  }
  partition.leader = preferred;
  return {};
}

Result<> elect_one(PartitionEdits& edits, Election election, const PartitionName& name,
                   const LogPositions& positions) {
  MILLRACE_TRY_VALUE(topic, find_topic_of(edits.image(), name));
  Partition next = edits.current(*topic, name.index);
  // A clean election that is due comes first.
  settle(edits.image(), edits.policy(*topic), next);
  MILLRACE_TRY(elect(edits.image(), election, positions, {topic->id, name.index}, next));
  if (!edits.put(*topic, name.index, std::move(next))) return no_room();
  if (election == Election::unclean) edits.warn_unclean(*topic, name.index);
  return {};
}

Result<Replicas> wanted_target(const Image& image, const Partition& partition, const Reassignment& wanted) {
  if (!wanted.replicas) {
    if (partition.reassigning()) return without(partition.replicas, partition.adding);
    return fail(Errc::no_reassignment, "The partition is not being reassigned.");
  }
  MILLRACE_TRY(check_assignment(image, *wanted.replicas, wanted.replicas->size(), partition.replicas));
  const size_t copies = partition.replicas.size() - partition.removing.size();
  if (!wanted.may_change_replication_factor && wanted.replicas->size() != copies) {
    return fail(Errc::invalid_replication_factor,
                "The request forbids changing the replication factor, and would change it from {} to {}.",
                copies, wanted.replicas->size());
  }
  return *wanted.replicas;
}

// Sets `overrules` if it gives a replica to a broker that is getting its share, or takes one from it.
Result<> reassign_one(PartitionEdits& edits, const Reassignment& wanted, bool& overrules) {
  MILLRACE_TRY_VALUE(topic, find_topic_of(edits.image(), wanted.partition));
  Partition next = edits.current(*topic, wanted.partition.index);
  MILLRACE_TRY_VALUE(target, wanted_target(edits.image(), next, wanted));
  const Replicas earlier = target_of(next);
  MILLRACE_TRY(reassign(next, target));
  if (!edits.put(*topic, wanted.partition.index, std::move(next))) return no_room();
  for (const BrokerId broker : joined(without(earlier, target), without(target, earlier)))
    overrules |= is_receiving(edits.image().duty(broker));
  return {};
}

}  // namespace

Outcomes<Partition> alter_isr(Draft& draft, const config::BrokerConfig& config, BrokerId leader,
                              metadata::BrokerEpoch epoch, const std::vector<IsrChange>& changes,
                              const ReplicaHealth& health) {
  if (const Result<> known = check_broker_epoch(draft.image(), leader, epoch); !known) {
    return refuse_all<Partition>(changes.size(), known.error());
  }
  PartitionEdits edits(draft, config);
  Outcomes<Partition> outcomes;
  outcomes.reserve(changes.size());
  for (const IsrChange& change : changes) outcomes.push_back(alter_one(edits, health, leader, change));
  edits.finish();
  return outcomes;
}

Outcomes<> elect_leaders(Draft& draft, const config::BrokerConfig& config, Election election,
                         const std::vector<PartitionName>& partitions, const LogPositions& positions) {
  if (election != Election::preferred && election != Election::unclean) {
    return refuse_all<void>(partitions.size(),
                            {Errc::invalid_request, "An election is preferred (0) or unclean (1)."});
  }
  PartitionEdits edits(draft, config);
  Outcomes<> outcomes;
  outcomes.reserve(partitions.size());
  for (const PartitionName& name : partitions)
    outcomes.push_back(elect_one(edits, election, name, positions));
  edits.finish();
  return outcomes;
}

Outcomes<> alter_reassignments(Draft& draft, const config::BrokerConfig& config,
                               const std::vector<Reassignment>& reassignments) {
  PartitionEdits edits(draft, config);
  bool overrules = false;
  Outcomes<> outcomes = decide_each<void>(
      reassignments, [](const Reassignment& wanted) { return wanted.partition; },
      [&](const Reassignment& wanted) { return reassign_one(edits, wanted, overrules); });
  edits.finish();
  if (overrules) end_balance(draft, "stopped balancing, as an operator is reassigning the same brokers");
  // A new replica may be the first that an unclean election can choose.
  draft.set_needs_reconcile(true);
  return outcomes;
}

}  // namespace millrace::controller
