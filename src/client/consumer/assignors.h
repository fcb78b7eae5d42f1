#pragma once

// How the leader of a classic group deals out partitions. Any member may lead, so each function must give
// what the Java assignor of the same protocol name gives.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <millrace/common.h>

namespace millrace::client {

struct Subscriber {
  std::string member_id;
  std::optional<std::string> instance_id;
  std::vector<std::string> topics;
};

using Subscriptions = std::vector<Subscriber>;

// By member id. Every member is present, and its partitions are sorted.
using Assignment = std::map<std::string, std::vector<TopicPartition>>;

// Both put the members in line: static ones first, by instance id, and then the rest by member id. Both pass
// over a topic that has no count.

// "range": cuts each topic into one run for each subscriber. The first in line get the longer runs of every
// topic, so the imbalance grows with the number of topics. Racks play no part.
Assignment assign_range(const Subscriptions& members, const std::map<std::string, int32_t>& partition_counts);

// "roundrobin": deals all partitions in order, each to the next member that subscribes to its topic.
Assignment assign_round_robin(const Subscriptions& members,
                              const std::map<std::string, int32_t>& partition_counts);

}  // namespace millrace::client
