#pragma once

#include <vector>

#include "base/bytes.h"
#include "base/result.h"
#include "metadata/records.h"

// A partition's state in about 15 bytes, so that a change to thousands fits one entry. Every number is an
// unsigned varint, and a list is a count and broker ids: index, leader + 1, leader epoch, partition epoch,
// min ISR, replicas, ISR, then a bit for each of ELR, last known ELR, adding and removing that follows.
namespace millrace::metadata {

void pack_partition(int32_t index, const Partition& partition, Bytes& out);

// Appends a PartitionRecord for each.
Result<> unpack_partitions(const TopicId& topic, ByteView packed, std::vector<Record>& out);

}  // namespace millrace::metadata
