#include "broker/shard.h"

#include "controller/controller.h"
#include "coordinators/groups/service.h"
#include "replication/topic_settings.h"

namespace millrace::broker {

Shard::Shard(Node& node, size_t index, size_t max_open_files)
    : node_(node),
      index_(index),
      replicas_(node.runtime, node.config, *node.controller, index, max_open_files),
      groups_(std::make_unique<coordinators::GroupService>(node.runtime, node.config)) {}

Shard::~Shard() = default;

void Shard::publish(metadata::ImagePtr image) {
  const metadata::ImagePtr before = std::exchange(image_, std::move(image));
  if (replication::topic_defaults_differ(*before, *image_)) rules_.clear();
  groups_->on_image(image_);
  for (const metadata::TopicChange& change : metadata::changed_topics(*before, *image_)) {
    if (change.before) rules_.erase(change.before->id);
    if ((change.after ? change.after : change.before)->name == metadata::kOffsetsTopic)
      update_coordinators(change);
  }
}

// The epoch in which this broker leads the partition, if it does.
LeaderEpoch Shard::led_in(const metadata::TopicPtr& topic, int32_t index) const {
  const metadata::Partition* state = topic ? topic->find_partition(index) : nullptr;
  return state != nullptr && state->leader == node_.config.node_id ? state->leader_epoch : LeaderEpoch();
}

void Shard::update_coordinators(const metadata::TopicChange& offsets_topic) {
  const metadata::Topic& topic = offsets_topic.after ? *offsets_topic.after : *offsets_topic.before;
  for (int32_t index = 0; topic.find_partition(index) != nullptr; ++index) {
    const LeaderEpoch was = led_in(offsets_topic.before, index);
    const LeaderEpoch is = led_in(offsets_topic.after, index);
    if (was == is || &node_.owner_of({topic.id, index}) != this) continue;
    if (was.valid()) groups_->on_resigned(index);
    if (!is.valid()) continue;
    if (auto partition = replicas_.share({topic.id, index})) groups_->on_leading(std::move(partition));
  }
}

const records::ValidationRules& Shard::rules_of(const metadata::Topic& topic) {
  const auto [entry, fresh] = rules_.try_emplace(topic.id);
  if (fresh)
    entry->second =
        replication::validation_rules_of(replication::topic_config_of(node_.config, *image_, topic));
  return entry->second;
}

io::Task<bool> Shard::close() {
  groups_.reset();
  return replicas_.close();
}

}  // namespace millrace::broker
