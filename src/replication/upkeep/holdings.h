#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <vector>

#include "config/broker_config.h"
#include "io/runtime.h"
#include "metadata/image.h"
#include "replication/partition.h"

namespace millrace::replication {

using PartitionPtr = std::shared_ptr<Partition>;

// What the background jobs of one loop work on. It changes at any co_await.
struct Holdings {
  io::Runtime& runtime;
  const config::BrokerConfig& config;
  metadata::ImagePtr image = std::make_shared<const metadata::Image>();
  std::map<PartitionId, PartitionPtr> partitions;
  // Appends to any of them so far. Shared, since a chore that was left behind may still read it.
  std::shared_ptr<uint64_t> writes = std::make_shared<uint64_t>(0);

  // Null unless it is held and its log works.
  PartitionPtr find(const PartitionId& id) const {
    const auto found = partitions.find(id);
    return found == partitions.end() || found->second->log().failure() != nullptr ? nullptr : found->second;
  }

  bool holds(const PartitionPtr& partition) const { return find(partition->id()) == partition; }

  // One loop's part of a limit for the whole broker.
  int64_t share_of(int64_t limit) const {
    return std::max<int64_t>(limit / static_cast<int64_t>(runtime.loops.size()), 1);
  }
};

// Null if the image does not know the partition.
inline const metadata::Partition* state_in(const metadata::Image& image, const PartitionId& id) {
  const metadata::Topic* topic = image.find_topic(id.topic);
  return topic != nullptr ? topic->find_partition(id.index) : nullptr;
}

// A chore that ended so met another, a cut or retention. Nothing is wrong.
inline bool means_later(const Error& error) {
  return error.code == Errc::in_use || error.code == Errc::not_leader || error.code == Errc::not_found;
}

// A setting as a timer's delay: never a spin, and no clock overflows on it.
inline io::Millis as_delay(int64_t ms) { return io::Millis(std::clamp<int64_t>(ms, 10, 86'400'000)); }

}  // namespace millrace::replication
