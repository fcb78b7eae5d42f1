#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <vector>

#include "base/ids.h"

namespace millrace::coordinators {

// Sorted, and none twice.
using Partitions = std::vector<PartitionId>;
// The partitions that a member has, each with the epoch in which it got it.
using Holdings = std::map<PartitionId, int32_t>;

template <typename T>
void make_set(std::vector<T>& items) {
  std::ranges::sort(items);
  items.erase(std::ranges::unique(items).begin(), items.end());
}

// From a message's list of topics, each with a `topic_id` and `partitions`.
template <typename Topic>
Partitions partitions_in(const std::vector<Topic>& topics) {
  Partitions partitions;
  for (const Topic& topic : topics) {
    for (const int32_t index : topic.partitions) partitions.push_back({topic.topic_id, index});
  }
  make_set(partitions);
  return partitions;
}

// The reverse.
template <typename Topic>
std::vector<Topic> by_topic(const auto& partitions) {
  std::vector<Topic> topics;
  for (const PartitionId& partition : partitions) {
    if (topics.empty() || topics.back().topic_id != partition.topic)
      topics.emplace_back().topic_id = partition.topic;
    topics.back().partitions.push_back(partition.index);
  }
  return topics;
}

inline Partitions partitions_in(const Holdings& holdings) {
  Partitions partitions;
  partitions.reserve(holdings.size());
  for (const auto& [partition, epoch] : holdings) partitions.push_back(partition);
  return partitions;
}

}  // namespace millrace::coordinators
