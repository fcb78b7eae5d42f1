#include "controller/log_positions.h"

#include <algorithm>

#include "controller/brokers.h"
#include "controller/partition_edits.h"
#include "controller/partition_rules.h"

namespace millrace::controller {
namespace {

using metadata::Image;
using metadata::Partition;

bool is_awaited(const Image& image, PartitionId id, BrokerId broker, LeaderEpoch asked_at) {
  const metadata::Topic* topic = image.find_topic(id.topic);
  const Partition* partition = topic != nullptr ? topic->find_partition(id.index) : nullptr;
  return partition != nullptr && partition->leader_epoch == asked_at && awaits_positions(*partition) &&
         contains(partition->last_known_elr, broker);
}

}  // namespace

std::vector<AwaitedPosition> awaited_positions(const Image& image, BrokerId broker) {
  std::vector<AwaitedPosition> awaited;
  each_partition(image, [&](const metadata::Topic& topic, int32_t index, const Partition& partition) {
    if (awaits_positions(partition) && contains(partition.last_known_elr, broker)) {
      awaited.push_back({{topic.id, index}, partition.leader_epoch});
    }
    return true;
  });
  return awaited;
}

bool LogPositions::note(const Image& image, BrokerId broker, metadata::BrokerEpoch epoch,
                        LeaderEpoch asked_at, const LogPosition& position) {
  if (!is_awaited(image, position.partition, broker, asked_at)) return false;
  if (!check_broker_epoch(image, broker, epoch)) return false;
  const Report report{epoch, asked_at, {position.last_epoch, position.end_offset, !position.damaged}};
  return std::exchange(reports_[{position.partition, broker}], report) != report;
}

const LogPositions::Report* LogPositions::current_report(const Image& image, PartitionId id,
                                                         const Partition& partition, BrokerId broker) const {
  const auto found = reports_.find({id, broker});
  if (found == reports_.end() || !image.is_eligible(broker)) return nullptr;
  if (contains(health_.offline(image, id, partition), broker)) return nullptr;
  const Report& report = found->second;
  const bool current =
      report.asked_at == partition.leader_epoch && report.broker_epoch == image.find_broker(broker)->epoch;
  return current ? &report : nullptr;
}

BrokerId LogPositions::best_so_far(const Image& image, PartitionId id, const Partition& partition) const {
  std::vector<std::pair<BrokerId, Rank>> ranks;
  // A log that began afresh and is still empty knows no epoch, but all below its offset was committed.
  Offset committed;
  for (const BrokerId broker : partition.replicas) {
    if (!contains(partition.last_known_elr, broker)) continue;
    const Report* report = current_report(image, id, partition, broker);
    if (report == nullptr) continue;
    ranks.emplace_back(broker, report->rank);
    const auto& [epoch, end, is_sound] = report->rank;
    if (!epoch.valid() && is_sound) committed = std::max(committed, end);
  }
  const auto furthest = std::ranges::max_element(ranks, {}, [&](const auto& each) {
    return std::pair(std::get<Offset>(each.second) >= committed, each.second);
  });
  return furthest == ranks.end() ? BrokerId() : furthest->first;
}

std::optional<BrokerId> LogPositions::best(const Image& image, PartitionId id,
                                           const Partition& partition) const {
  for (const BrokerId broker : partition.last_known_elr) {
    if (current_report(image, id, partition, broker) == nullptr) return std::nullopt;
  }
  const BrokerId winner = best_so_far(image, id, partition);
  return winner.valid() ? std::optional(winner) : std::nullopt;
}

void LogPositions::forget_decided(const Image& image) {
  std::erase_if(reports_, [&](const auto& entry) {
    return !is_awaited(image, entry.first.first, entry.first.second, entry.second.asked_at);
  });
}

}  // namespace millrace::controller
