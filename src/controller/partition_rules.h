#pragma once

#include "base/result.h"
#include "controller/broker_list.h"
#include "controller/policy.h"
#include "metadata/image.h"

// How one partition's state may change. Together the rules keep this true: every member of the ISR and the
// ELR holds every committed record. They leave the epochs to PartitionEdits.
namespace millrace::controller {

// Nothing is committed while the ISR is below min ISR, so those who leave it then stay electable.
void set_isr(metadata::Partition& partition, Replicas isr);

// Elects a replica from outside the ISR, which must be empty.
void elect_alone(metadata::Partition& partition, BrokerId leader);

// Gives up the committed records that the new leader lacks. False if no replica but the `unfit` is eligible.
bool elect_unclean(const metadata::Image& image, metadata::Partition& partition, BrokerId best_log,
                   const Replicas& unfit = {});

enum class Loss { unsynced_writes, everything };
// For a broker that no longer holds all that it acknowledged.
void distrust(metadata::Partition& partition, BrokerId broker, Loss loss);

// Takes the replicas whose disks are full out of the lead and the ISR, as far as others can stand in.
void relieve(const metadata::Image& image, metadata::Partition& partition, const Replicas& full);
// Whether an ISR reaches min ISR without them.
bool can_spare(const metadata::Partition& partition, const Replicas& isr, const Replicas& full);

// Starts a reassignment, or redirects the one in progress. It only adds: settle() removes, later.
Result<> reassign(metadata::Partition& partition, const Replicas& target);

// Ends every change: takes out the brokers that are not eligible, elects if that loses nothing, completes
// a reassignment that has caught up, and applies min ISR.
void settle(const metadata::Image& image, const Policy& policy, metadata::Partition& partition);

// A quick test, without a copy, that settle() has nothing to do.
bool is_settled(const metadata::Image& image, const Policy& policy, const metadata::Partition& partition);

bool awaits_positions(const metadata::Partition& partition);

// The first of the candidates that may lead; not valid if none may.
BrokerId first_eligible(const metadata::Image& image, const Replicas& candidates);
bool all_eligible(const metadata::Image& image, const Replicas& brokers);

}  // namespace millrace::controller
