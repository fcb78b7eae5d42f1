#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include <millrace/common.h>

#include "base/bytes.h"

// What the members of a classic group tell each other through their coordinator, as Java's consumer writes
// it.
namespace millrace::client {

// The last generation makes each join differ from the one before, so the coordinator starts a rebalance.
Bytes write_subscription(const std::set<std::string>& topics, int32_t generation);
std::optional<std::vector<std::string>> read_subscription(ByteView payload);

Bytes write_assignment(std::vector<TopicPartition> partitions);
// No bytes at all are no partitions.
std::optional<std::set<TopicPartition>> read_assignment(ByteView payload);

}  // namespace millrace::client
