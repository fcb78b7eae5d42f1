#include "metadata/recovery.h"

#include <algorithm>

#include "metadata/image_builder.h"

namespace millrace::metadata {
namespace {

// 32-bit epochs count seconds from 2020, which lasts until 2080 and leaves room to go on from there.
constexpr int64_t kEpochOriginMs = 1'577'836'800'000;
constexpr int64_t kHighestEpochFloor = 1'900'000'000;
// A second's worth of the floor on producer ids, which brokers take a thousand at a time.
constexpr int64_t kProducerIdLeap = 1'000'000;

void recover(PartitionRecord& record, std::span<const View> known, int32_t floor) {
  Partition& partition = record.state;
  for (const View& view : known) {
    const Topic* topic = view.image->find_topic(record.id.topic);
    const Partition* other = topic != nullptr ? topic->find_partition(record.id.index) : nullptr;
    if (other == nullptr) continue;
    partition.leader_epoch = std::max(partition.leader_epoch, other->leader_epoch);
    partition.partition_epoch = std::max(partition.partition_epoch, other->partition_epoch);
  }
  partition.leader_epoch = std::max(partition.leader_epoch + 1, LeaderEpoch(floor));
  partition.partition_epoch = std::max(partition.partition_epoch + 1, PartitionEpoch(floor));
  if (partition.replicas.size() == 1) return;
  // An old ISR may name a replica that has since fallen behind, and would make the others truncate.
  partition.leader = BrokerId();
  partition.isr.clear();
  partition.elr.clear();
  partition.last_known_elr = partition.replicas;
}

}  // namespace

Result<View> recovered_view(const View& source, std::span<const View> known, int64_t wall_ms,
                            uint64_t chain) {
  const int64_t seconds = (wall_ms - kEpochOriginMs) / 1000;
  if (seconds <= 0 || seconds > kHighestEpochFloor) {
    return fail(Errc::invalid_request, "this machine's clock is wrong, and a restore depends on it");
  }
  const auto epoch_floor = static_cast<int32_t>(seconds);
  const int64_t microseconds = wall_ms * 1000;

  LogIndex index = std::max(source.position.index + 1, LogIndex(microseconds));
  ControllerEpoch epoch = std::max(source.epoch + 1, ControllerEpoch(epoch_floor));
  ProducerId next_producer_id = std::max(source.image->next_producer_id(), ProducerId(microseconds));
  for (const View& view : known) {
    index = std::max(index, view.position.index + 1);
    epoch = std::max(epoch, view.epoch + 1);
    next_producer_id = std::max(next_producer_id, view.image->next_producer_id());
  }

  std::vector<Record> records = snapshot_records(*source.image);
  for (Record& record : records) {
    if (auto* partition = std::get_if<PartitionRecord>(&record)) recover(*partition, known, epoch_floor);
    if (auto* broker = std::get_if<BrokerRecord>(&record)) {
      broker->broker.fenced = true;
      broker->broker.stopping = false;
    }
  }
  records.emplace_back(ProducerIdsRecord{{}, {}, next_producer_id + kProducerIdLeap});
  MILLRACE_TRY_VALUE(image, apply_records(Image(), records));
  return View{{index, chain}, epoch, std::make_shared<const Image>(std::move(image))};
}

bool may_span_a_restore(const Image& before, const Image& after) {
  return after.next_producer_id() - before.next_producer_id() >= kProducerIdLeap;
}

}  // namespace millrace::metadata
