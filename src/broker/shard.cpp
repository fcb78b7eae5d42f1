#include "broker/shard.h"

#include "broker/batch_checker.h"
#include "broker/counters.h"
#include "broker/transactions/transactions.h"
#include "controller/controller.h"
#include "coordinators/groups/service.h"
#include "replication/topic_settings.h"

namespace millrace::broker {

Shard::Shard(Node& node, size_t index, size_t max_open_files)
    : node_(node),
      index_(index),
      replicas_(node.runtime, node.config, *node.controller, index, max_open_files),
      groups_(std::make_unique<coordinators::GroupService>(node.runtime, node.config, node.capacity)),
      transactions_(std::make_unique<Transactions>(*this)),
      batch_checker_(std::make_unique<BatchChecker>(node)),
      counters_(std::make_unique<Counters>()) {}

Shard::~Shard() = default;

void Shard::publish(metadata::ImagePtr image) {
  const metadata::ImagePtr before = std::exchange(image_, std::move(image));
  if (replication::topic_defaults_differ(*before, *image_)) rules_.clear();
  groups_->on_image(image_);
  for (const metadata::TopicChange& change : metadata::changed_topics(*before, *image_)) {
    if (change.before) rules_.erase(change.before->id);
    if (!change.after) counters_->retire(change.before->id);
    const std::string& name = (change.after ? change.after : change.before)->name;
    if (name == metadata::kOffsetsTopic) update_coordinators(*groups_, change);
    if (name == metadata::kTransactionsTopic) update_coordinators(transactions_->service, change);
  }
  for (const PartitionId& id : replicas_.opened_late()) start_late_coordinator(id);
}

void Shard::start_late_coordinator(const PartitionId& id) {
  const metadata::Topic* topic = image_->find_topic(id.topic);
  if (topic == nullptr || !replicas_.find(id) || coordinator_of(id) != nullptr) return;
  if (topic->name == metadata::kOffsetsTopic) groups_->on_leading(replicas_.share(id));
  if (topic->name == metadata::kTransactionsTopic) transactions_->service.on_leading(replicas_.share(id));
}

coordinators::Shard* Shard::coordinator_of(const PartitionId& id) {
  const metadata::Topic* topic = image_->find_topic(id.topic);
  if (topic == nullptr || !transactions_) return nullptr;
  if (topic->name == metadata::kOffsetsTopic) return groups_->find(id.index);
  return topic->name == metadata::kTransactionsTopic ? transactions_->service.find(id.index) : nullptr;
}

// The epoch in which this broker leads the partition, if it does.
LeaderEpoch Shard::led_in(const metadata::TopicPtr& topic, int32_t index) const {
  const metadata::Partition* state = topic ? topic->find_partition(index) : nullptr;
  return state != nullptr && state->leader == node_.config.node_id ? state->leader_epoch : LeaderEpoch();
}

template <typename Service>
void Shard::update_coordinators(Service& service, const metadata::TopicChange& change) {
  const metadata::Topic& topic = change.after ? *change.after : *change.before;
  for (int32_t index = 0; topic.find_partition(index) != nullptr; ++index) {
    const LeaderEpoch was = led_in(change.before, index);
    const LeaderEpoch is = led_in(change.after, index);
    if (was == is || &node_.owner_of({topic.id, index}) != this) continue;
    if (was.valid()) service.on_resigned(index);
    if (!is.valid()) continue;
    if (auto partition = replicas_.share({topic.id, index})) service.on_leading(std::move(partition));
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
  transactions_.reset();
  groups_.reset();
  return replicas_.close();
}

}  // namespace millrace::broker
