#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/ids.h"
#include "base/result.h"
#include "metadata/image.h"

namespace millrace::controller {

using Replicas = std::vector<BrokerId>;

std::vector<BrokerId> live_brokers(const metadata::Image& image);

// Leaders go round the live brokers from where the last topic stopped. Each broker's followers shift
// with every round, so that its partitions fail over to all the others.
Result<std::vector<Replicas>> place(const metadata::Image& image, int32_t partitions,
                                    int16_t replication_factor);

// For replicas that a client chose.
Result<> check_assignment(const metadata::Image& image, const Replicas& replicas, size_t replication_factor);

// Its live replicas are in sync, and the first of them leads.
metadata::Partition new_partition(const metadata::Image& image, const Replicas& replicas);

}  // namespace millrace::controller
