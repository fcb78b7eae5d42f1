#include "client/producer/partitioning.h"

#include <bit>

namespace millrace::client::producer {

uint32_t murmur2(std::string_view key) {
  constexpr uint32_t kSeed = 0x9747b28c;
  constexpr uint32_t kMultiplier = 0x5bd1e995;
  ByteView rest = as_bytes(key);
  uint32_t hash = kSeed ^ static_cast<uint32_t>(rest.size());
  for (; rest.size() >= 4; rest = rest.subspan(4)) {
    const uint32_t word = std::byteswap(load_big_endian<uint32_t>(rest.data())) * kMultiplier;
    hash = (hash * kMultiplier) ^ ((word ^ (word >> 24)) * kMultiplier);
  }
  for (size_t index = 0; index < rest.size(); ++index) hash ^= uint32_t{rest[index]} << (8 * index);
  if (!rest.empty()) hash *= kMultiplier;
  hash = (hash ^ (hash >> 13)) * kMultiplier;
  return hash ^ (hash >> 15);
}

size_t partition_after(size_t last, const TopicView& topic) {
  const size_t count = topic.partitions.size();
  for (size_t step = 1; step <= count; ++step) {
    const size_t candidate = (last + step) % count;
    if (topic.partitions[candidate].leader.valid()) return candidate;
  }
  return (last + 1) % count;
}

}  // namespace millrace::client::producer
