#pragma once

#include <span>

#include "replication/fetch.h"

// What a fetch may read of a partition, and what a follower's fetch tells its leader. On the partitions'
// loop.
namespace millrace::replication {

// Fills in all of `outcome` but the batches. Null if there is nothing to read.
Partition* inspect(const Replicas& replicas, const Fetching& by, const FetchPlan::Item& item,
                   FetchOutcome& outcome);

// Once for each request of a follower.
void report_positions(const Replicas& replicas, const Fetching& by, std::span<const FetchPlan::Item> items);

}  // namespace millrace::replication
