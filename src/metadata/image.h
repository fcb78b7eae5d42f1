#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/ids.h"
#include "metadata/shared_tree.h"
#include "metadata/state.h"

namespace millrace::metadata {

struct Access;
using TopicPtr = std::shared_ptr<const Topic>;

// A topic's name as metrics see it: '.' and '_' are the same character.
struct MetricName {
  std::string_view text;

  std::strong_ordering operator<=>(const MetricName& other) const;
  bool operator==(const MetricName& other) const { return (*this <=> other) == 0; }
};

// The cluster's metadata at one point of its log. It never changes, so any thread may read it; pointers
// into it last as long as it does. Images share what is equal: an unchanged topic is the same object.
class Image {
  struct ByName {
    std::string_view operator()(const TopicPtr& topic) const { return topic->name; }
  };
  struct ById {
    TopicId operator()(const TopicPtr& topic) const { return topic->id; }
    TopicId operator()(const TopicId& id) const { return id; }
  };
  struct ByMetricName {
    MetricName operator()(const TopicPtr& topic) const { return {topic->name}; }
  };

  using GroupPtr = std::shared_ptr<const Group>;
  struct ByGroupId {
    std::string_view operator()(const GroupPtr& group) const { return group->id; }
  };

 public:
  using Groups = SharedTree<GroupPtr, ByGroupId>;
  using Topics = SharedTree<TopicPtr, ByName>;
  using TopicIds = SharedTree<TopicId, ById>;
  using Brokers = std::map<BrokerId, Broker>;
  using Duties = std::map<BrokerId, Duty>;
  using Retirements = std::map<BrokerId, Retirement>;
  using BrokerConfigs = std::map<BrokerId, Configs>;

  // Empty until the first controller has started.
  const std::string& cluster_id() const { return cluster_->id; }
  int16_t level() const { return cluster_->level; }
  const Brokers& brokers() const { return cluster_->brokers; }
  const Broker* find_broker(BrokerId id) const;
  bool is_live(BrokerId id) const;
  // Live, and not stopping.
  bool is_eligible(BrokerId id) const;

  // Only brokers that have one are listed.
  const Duties& duties() const { return cluster_->duties; }
  Duty duty(BrokerId id) const;
  bool is_draining(BrokerId id) const { return duty(id) == Duty::draining; }
  // How many registered brokers are not draining.
  size_t staying_brokers() const;
  // None of these is registered.
  const Retirements& retirements() const { return cluster_->retirements; }
  const Retirement* find_retirement(BrokerId id) const;

  // Dynamic settings: of one broker, and the defaults for all, which are kept under BrokerId().
  const Configs& broker_configs(BrokerId id) const;
  const Configs& cluster_configs() const { return broker_configs(BrokerId()); }
  const BrokerConfigs& all_broker_configs() const { return cluster_->configs; }

  // A group's own settings, whether or not it has members. Only groups that have some are listed.
  const Configs& group_configs(std::string_view id) const;
  const Groups& configured_groups() const { return groups_; }

  // `for (const TopicPtr& topic : image.topics())` goes in order of name.
  const Topics& topics() const { return by_name_; }
  const Topic* find_topic(std::string_view name) const { return pointee(by_name_.find(name)); }
  const Topic* find_topic(const TopicId& id) const { return pointee(by_id_.find(id)); }
  const Topic* find_topic(MetricName name) const { return pointee(by_metric_name_.find(name)); }
  size_t partition_count() const { return partition_count_; }

  // A topic's data may be deleted only if it is listed here, never because the image does not know it.
  const TopicIds& removed_topics() const { return removed_; }
  bool was_removed(const TopicId& id) const { return removed_.find(id) != nullptr; }

  // ACLs, users and quotas; never null.
  const std::shared_ptr<const Access>& access() const { return access_; }

  // The lowest that no broker has been given.
  ProducerId next_producer_id() const { return next_producer_id_; }
  // Imported batches may have any id below this, so a broker must not give out one that it still holds.
  ProducerId producer_id_floor() const { return producer_id_floor_; }

 private:
  friend class ImageBuilder;

  struct Cluster {
    std::string id;
    int16_t level = kOldestLevel;
    Brokers brokers;
    BrokerConfigs configs;
    Duties duties;
    Retirements retirements;
  };

  static std::shared_ptr<const Access> no_access();
  static const Topic* pointee(const TopicPtr* found) { return found != nullptr ? found->get() : nullptr; }

  std::shared_ptr<const Cluster> cluster_ = std::make_shared<const Cluster>();
  Topics by_name_;
  SharedTree<TopicPtr, ById> by_id_;
  SharedTree<TopicPtr, ByMetricName> by_metric_name_;
  TopicIds removed_;
  Groups groups_;
  std::shared_ptr<const Access> access_ = no_access();
  size_t partition_count_ = 0;
  ProducerId next_producer_id_{0};
  ProducerId producer_id_floor_{0};
};

using ImagePtr = std::shared_ptr<const Image>;

// One topic id in two images. `before` is null for a new topic and `after` for one that is gone.
struct TopicChange {
  TopicPtr before;
  TopicPtr after;
};

// In order of name; a topic that is gone comes before a new one with its name. Takes time in proportion
// to the changes when one image was built from the other.
std::vector<TopicChange> changed_topics(const Image& before, const Image& after);

}  // namespace millrace::metadata
