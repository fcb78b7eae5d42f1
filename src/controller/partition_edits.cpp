#include "controller/partition_edits.h"

#include <utility>
#include <vector>

#include "controller/partition_rules.h"

namespace millrace::controller {

using metadata::Partition;
using metadata::Topic;

PartitionEdits::PartitionEdits(Draft& draft, const config::BrokerConfig& config)
    : draft_(draft), policies_(draft.image(), config) {}

const Policy& PartitionEdits::policy(const Topic& topic) {
  if (std::exchange(policy_topic_, topic.id) != topic.id) policy_ = policies_.of(topic.configs);
  return policy_;
}

const Partition& PartitionEdits::current(const Topic& topic, int32_t index) const {
  const auto found = changed_.find({topic.id, index});
  return found != changed_.end() ? found->second : *topic.find_partition(index);
}

bool PartitionEdits::put(const Topic& topic, int32_t index, Partition next, IfSame if_same) {
  const Partition& before = current(topic, index);
  settle(image(), policy(topic), next);
  if (if_same == IfSame::skip && next == before) return true;

  const bool new_leader = next.leader != before.leader;
  // A removed replica deletes its log once it hears of this; until then its fetches must not count, even
  // if it is assigned again.
  const bool shrunk = !without(before.replicas, next.replicas).empty();
  if (new_leader || shrunk) next.leader_epoch = before.leader_epoch + 1;
  next.partition_epoch = before.partition_epoch + 1;

  const size_t size =
      metadata::packed_size(index, next) + (topic.id != last_topic_ ? metadata::kRunBytes : 0);
  if (bytes_ + size > draft_.room()) return false;
  bytes_ += size;
  last_topic_ = topic.id;
  if (new_leader) ++(next.leader.valid() ? elected_ : leaderless_);
  changed_[{topic.id, index}] = std::move(next);
  return true;
}

void PartitionEdits::warn_unclean(const Topic& topic, int32_t index) {
  draft_.warn(fmt::format("{}-{}", topic.name, index),
              {fmt::format("broker {} leads after an unclean election, which may have lost records",
                           current(topic, index).leader)});
}

void PartitionEdits::finish() {
  if (changed_.empty()) return;
  std::vector<metadata::Record> records;
  records.reserve(changed_.size());
  for (auto& [id, state] : changed_) records.emplace_back(metadata::PartitionRecord{id, std::move(state)});
  changed_.clear();
  draft_.add(records);
  if (elected_ > 0) draft_.report(fmt::format("elected new leaders (partitions: {})", elected_));
  if (leaderless_ > 0) {
    draft_.warn("no replica that holds every record can lead",
                {fmt::format("{} partitions wait", leaderless_)});
  }
}

}  // namespace millrace::controller
