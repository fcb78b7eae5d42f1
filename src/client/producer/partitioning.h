#pragma once

#include <cstdint>
#include <string_view>

#include "client/cluster.h"

namespace millrace::client::producer {

// MurmurHash2 with the seed of Kafka's Java client.
uint32_t murmur2(std::string_view key);

// The partition that the Java client picks for a key.
inline size_t partition_of_key(std::string_view key, size_t partition_count) {
  return (murmur2(key) & INT32_MAX) % static_cast<uint32_t>(partition_count);
}

// The first partition after `last` that has a leader, going round; or simply the next if none has.
size_t partition_after(size_t last, const TopicView& topic);

}  // namespace millrace::client::producer
