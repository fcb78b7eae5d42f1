#include "controller/partition_rules.h"

#include <utility>

namespace millrace::controller {
namespace {

using metadata::Image;
using metadata::Partition;

// The members of `set` in the order of preference.
Replicas ranked(const Partition& partition, const Replicas& set) {
  return without(partition.replicas, without(partition.replicas, set));
}

void evict_ineligible(const Image& image, Partition& partition) {
  Replicas kept = partition.isr;
  std::erase_if(kept, [&](BrokerId id) { return !image.is_eligible(id); });
  // With nobody to hand over to, a stopping leader serves to the end.
  if (kept.empty() && image.is_live(partition.leader)) kept = {partition.leader};
  if (kept != partition.isr) set_isr(partition, std::move(kept));
  if (!contains(partition.isr, partition.leader)) partition.leader = BrokerId();
}

void elect_clean(const Image& image, Partition& partition) {
  if (!partition.isr.empty()) {
    partition.leader = first_eligible(image, ranked(partition, partition.isr));
    return;
  }
  if (const BrokerId leader = first_eligible(image, ranked(partition, partition.elr)); leader.valid())
    elect_alone(partition, leader);
}

void drop_replicas(Partition& partition, const Replicas& dropped) {
  for (Replicas* list : {&partition.replicas, &partition.isr, &partition.elr, &partition.last_known_elr}) {
    *list = without(*list, dropped);
  }
  if (contains(dropped, partition.leader)) partition.leader = BrokerId();
}

void complete_reassignment(const Image& image, const Policy& policy, Partition& partition) {
  const size_t copies = partition.replicas.size() - partition.removing.size();
  if (!without(partition.adding, partition.isr).empty()) return;
  if (std::ssize(without(partition.isr, partition.removing)) < policy.min_isr_of(copies)) return;
  partition.adding.clear();
  drop_replicas(partition, std::exchange(partition.removing, {}));
  if (!partition.leader.valid()) elect_clean(image, partition);
}

int16_t min_isr_due(const Policy& policy, const Partition& partition) {
  return policy.min_isr_of(partition.replicas.size() - partition.adding.size());
}

// Under a lower min ISR the leader commits without the ELR, which then falls behind.
void change_min_isr(Partition& partition, int16_t min_isr) {
  partition.min_isr = min_isr;
  partition.last_known_elr = joined(partition.last_known_elr, std::exchange(partition.elr, {}));
  if (std::ssize(partition.isr) >= min_isr) partition.last_known_elr.clear();
}

}  // namespace

void set_isr(Partition& partition, Replicas isr) {
  if (std::ssize(isr) >= partition.min_isr) {
    partition.elr.clear();
    partition.last_known_elr.clear();
  } else {
    partition.elr = without(joined(partition.elr, partition.isr), isr);
    partition.last_known_elr = without(partition.last_known_elr, isr);
  }
  partition.isr = std::move(isr);
}

void elect_alone(Partition& partition, BrokerId leader) {
  set_isr(partition, {leader});
  partition.leader = leader;
}

bool elect_unclean(const Image& image, Partition& partition, BrokerId best_log, const Replicas& unfit) {
  const Replicas likeliest = joined(partition.last_known_elr, without(partition.replicas, partition.adding));
  const BrokerId leader = best_log.valid()
                              ? best_log
                              : first_eligible(image, without(joined(likeliest, partition.adding), unfit));
  if (!leader.valid()) return false;
  // What they hold is about to be overwritten.
  partition.elr.clear();
  partition.last_known_elr.clear();
  elect_alone(partition, leader);
  return true;
}

void distrust(Partition& partition, BrokerId broker, Loss loss) {
  if (contains(partition.isr, broker)) set_isr(partition, without(partition.isr, {broker}));
  if (partition.leader == broker) partition.leader = BrokerId();
  if (std::erase(partition.elr, broker) > 0) partition.last_known_elr.push_back(broker);
  // An empty log must not win for want of rivals: any other replica has more.
  const bool last_hope =
      partition.isr.empty() && partition.elr.empty() && partition.last_known_elr == Replicas{broker};
  if (loss == Loss::everything && last_hope) partition.last_known_elr = partition.replicas;
}

bool can_spare(const Partition& partition, const Replicas& isr, const Replicas& full) {
  return std::ssize(without(isr, full)) >= partition.min_isr;
}

// Leadership never moves to a full replica, so it cannot go back and forth.
void relieve(const Image& image, Partition& partition, const Replicas& full) {
  if (contains(full, partition.leader)) {
    const BrokerId successor = first_eligible(image, ranked(partition, without(partition.isr, full)));
    if (!successor.valid()) return;
    partition.leader = successor;
  }
  if (can_spare(partition, partition.isr, full)) set_isr(partition, without(partition.isr, full));
}

Result<> reassign(Partition& partition, const Replicas& target) {
  const Replicas original = without(partition.replicas, partition.adding);
  const Replicas abandoned = without(partition.adding, target);
  // Below min ISR, those that have left the ISR may hold the only other copies of what is committed.
  const Replicas holders = joined(partition.isr, joined(partition.elr, partition.last_known_elr));
  if (without(holders, abandoned) != holders &&
      std::ssize(without(partition.isr, abandoned)) < partition.min_isr) {
    return fail(Errc::invalid_replica_assignment,
                "Without the replicas being added, fewer than {} would be in sync: wait for the others to "
                "catch up.",
                partition.min_isr);
  }
  drop_replicas(partition, abandoned);
  partition.adding = without(target, original);
  partition.removing = without(original, target);
  partition.replicas = joined(target, partition.removing);
  return {};
}

void settle(const Image& image, const Policy& policy, Partition& partition) {
  if (partition.replicas.size() > 1) evict_ineligible(image, partition);
  if (!partition.leader.valid()) elect_clean(image, partition);
  // Without a leader nothing is committed, and the ELR is all that there is to elect from.
  if (!partition.leader.valid()) return;
  if (partition.reassigning()) complete_reassignment(image, policy, partition);
  if (const int16_t due = min_isr_due(policy, partition); due != partition.min_isr)
    change_min_isr(partition, due);
}

bool is_settled(const Image& image, const Policy& policy, const Partition& partition) {
  return partition.leader.valid() && !partition.reassigning() &&
         partition.min_isr == min_isr_due(policy, partition) &&
         (partition.replicas.size() == 1 || all_eligible(image, partition.isr));
}

bool awaits_positions(const Partition& partition) {
  return partition.isr.empty() && partition.elr.empty() && partition.last_known_elr.size() > 1;
}

BrokerId first_eligible(const Image& image, const Replicas& candidates) {
  for (const BrokerId id : candidates) {
    if (image.is_eligible(id)) return id;
  }
  return {};
}

bool all_eligible(const Image& image, const Replicas& brokers) {
  return std::all_of(brokers.begin(), brokers.end(), [&](BrokerId id) { return image.is_eligible(id); });
}

}  // namespace millrace::controller
