#include "metadata/packed_partition.h"

#include <array>
#include <utility>

#include "protocol/reader.h"

namespace millrace::metadata {
namespace {

using Brokers = std::vector<BrokerId>;

constexpr std::array kRareLists{&Partition::elr, &Partition::last_known_elr, &Partition::adding,
                                &Partition::removing};

void emit(int32_t index, const Partition& partition, auto&& put_byte) {
  const auto put = [&](auto number) {
    auto rest = static_cast<uint32_t>(number);
    for (; rest >= 0x80; rest >>= 7) put_byte(static_cast<uint8_t>(rest | 0x80));
    put_byte(static_cast<uint8_t>(rest));
  };
  const auto put_list = [&](const Brokers& list) {
    put(list.size());
    for (const BrokerId id : list) put(id.value);
  };
  put(index);
  put(int64_t{partition.leader.value} + 1);
  put(partition.leader_epoch.value);
  put(partition.partition_epoch.value);
  put(partition.min_isr);
  put_list(partition.replicas);
  put_list(partition.isr);
  uint32_t present = 0;
  for (size_t bit = 0; bit < kRareLists.size(); ++bit) {
    if (!(partition.*kRareLists[bit]).empty()) present |= 1U << bit;
  }
  put(present);
  for (const auto list : kRareLists) {
    if (!(partition.*list).empty()) put_list(partition.*list);
  }
}

int32_t read_number(protocol::Reader& reader) { return static_cast<int32_t>(reader.read_varint()); }

Brokers read_list(protocol::Reader& reader) {
  Brokers list;
  for (uint32_t count = reader.read_varint(); count > 0 && reader.ok(); --count) {
    list.emplace_back(read_number(reader));
  }
  return list;
}

}  // namespace

void pack_partition(int32_t index, const Partition& partition, Bytes& out) {
  emit(index, partition, [&](uint8_t byte) { out.push_back(byte); });
}

size_t packed_size(int32_t index, const Partition& partition) {
  size_t size = 0;
  emit(index, partition, [&](uint8_t /*byte*/) { ++size; });
  return size;
}

Result<> unpack_partitions(const TopicId& topic, ByteView packed, std::vector<Record>& out) {
  protocol::Reader reader(packed);
  while (reader.remaining() > 0) {
    const int32_t index = read_number(reader);
    Partition partition;
    partition.leader = BrokerId(static_cast<int32_t>(reader.read_varint() - 1));
    partition.leader_epoch = LeaderEpoch(read_number(reader));
    partition.partition_epoch = PartitionEpoch(read_number(reader));
    partition.min_isr = static_cast<int16_t>(read_number(reader));
    partition.replicas = read_list(reader);
    partition.isr = read_list(reader);
    uint32_t present = reader.read_varint();
    for (const auto list : kRareLists) {
      if ((present & 1U) != 0) partition.*list = read_list(reader);
      present >>= 1;
    }
    if (!reader.ok() || present != 0) return fail(Errc::corrupt_file, "a PartitionsRecord is malformed");
    out.emplace_back(PartitionRecord{{topic, index}, std::move(partition)});
  }
  return {};
}

}  // namespace millrace::metadata
