#pragma once

#include <gtest/gtest.h>

#include "metadata/image_builder.h"
#include "sim/cluster/history.h"
#include "sim/world.h"

namespace millrace::sim::checker_tests {

using Names = std::vector<std::string>;

inline const PartitionId kId{TopicId{{1}}, 0};
inline const ProducerId kProducer(7);

inline Batch batch_at(int64_t offset, Tag tag, int32_t epoch = 0) {
  return {Offset(offset), Offset(offset + 1), LeaderEpoch(epoch), 0, tag};
}

class Checkers : public testing::Test {
 protected:
  Checkers() {
    log::set_level(log::Level::off);
    invariants.on_committed(
        after({metadata::TopicRecord{kId.topic, "t"}, metadata::PartitionRecord{kId, state}}));
  }
  void TearDown() override { log::set_level(log::Level::info); }

  metadata::ImagePtr after(const std::vector<metadata::Record>& records) const {
    return std::make_shared<const metadata::Image>(
        metadata::apply_records(*invariants.image(), records).value());
  }

  // Commits `state` as it now is.
  void change() {
    state.partition_epoch = state.partition_epoch + 1;
    invariants.on_committed(after({metadata::PartitionRecord{kId, state}}));
  }

  // A batch of one record for each tag.
  void hold(int32_t broker, const std::vector<Tag>& tags, int64_t high_watermark, int64_t start = 0) {
    ReplicaState& replica = invariants.replica(kId, BrokerId(broker));
    replica = {Offset(start), Offset(std::ssize(tags)), Offset(high_watermark)};
    for (const Tag tag : tags) replica.batches.push_back(batch_at(std::ssize(replica.batches), tag));
    invariants.on_replica_changed(kId, BrokerId(broker));
  }

  void commit(const std::vector<Tag>& tags) {
    hold(2, tags, 0);
    hold(1, tags, std::ssize(tags));
  }

  Tag send(ProducerId producer = ProducerId(), int attempts = 1) {
    const Tag tag = history.begin_write(kId, -1, producer);
    while (attempts-- > 0) history.on_sent(tag);
    return tag;
  }

  // The checks that have failed since the last call.
  Names failed() {
    Names names;
    for (const std::string& text : violations.take()) names.push_back(text.substr(0, text.find(':')));
    return names;
  }

  SimWorld world;
  Violations violations;
  Invariants invariants{world, violations};
  History history{invariants, violations};
  metadata::Partition state{.replicas = metadata::to_broker_ids({1, 2, 3}),
                            .isr = metadata::to_broker_ids({1, 2}),
                            .leader = BrokerId(1),
                            .leader_epoch = LeaderEpoch(0),
                            .partition_epoch = metadata::PartitionEpoch(0)};
};

}  // namespace millrace::sim::checker_tests
