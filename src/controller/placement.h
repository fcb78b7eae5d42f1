#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/result.h"
#include "controller/broker_list.h"
#include "controller/policy.h"
#include "metadata/image.h"

namespace millrace::controller {

// Leaders go round the eligible brokers from where the last topic stopped. Each broker's followers shift
// with every round, so that its partitions fail over to all the others, and come from the racks that the
// partition uses least. Brokers that are down get replicas only if the rest are too few, and draining ones
// never.
Result<std::vector<Replicas>> place(const metadata::Image& image, int32_t partitions,
                                    int16_t replication_factor);

// Adds eligible brokers, up to `copies` in all. `turn` spreads them and the preferred leader.
Replicas widen(const metadata::Image& image, Replicas replicas, size_t copies, size_t turn);

// For replicas that a client chose. A draining broker may be among them only if it is one of the `holders`.
Result<> check_assignment(const metadata::Image& image, const Replicas& replicas, size_t replication_factor,
                          const Replicas& holders = {});

// Its eligible replicas are in sync, and the first of them leads.
metadata::Partition new_partition(const metadata::Image& image, const Policy& policy,
                                  const Replicas& replicas);

}  // namespace millrace::controller
