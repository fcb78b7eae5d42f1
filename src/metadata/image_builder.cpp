#include "metadata/image_builder.h"

#include <algorithm>
#include <map>
#include <utility>

#include "metadata/access.h"
#include "metadata/topic_name.h"

namespace millrace::metadata {
namespace {

void set_or_remove(Configs& configs, const std::string& name, const std::optional<std::string>& value) {
  if (value) {
    configs[name] = *value;
  } else {
    configs.erase(name);
  }
}

void append_access(const Access& access, std::vector<Record>& records) {
  for (const AclPtr& acl : access.acls) records.emplace_back(AclRecord{*acl});
  if (access.had_users && access.users.empty()) records.emplace_back(CredentialRecord());
  for (const UserPtr& user : access.users) {
    for (const auto& [mechanism, credential] : user->credentials) {
      records.emplace_back(CredentialRecord{user->name, mechanism, credential});
    }
  }
  for (const QuotaPtr& quota : access.quotas) records.emplace_back(QuotaRecord{*quota});
}

}  // namespace

// Copies a shared part when a record first touches it, and edits that copy for the records that follow.
class ImageBuilder {
 public:
  explicit ImageBuilder(Image base) : image_(std::move(base)) {}

  Result<> add(std::span<const Record> records) {
    for (const Record& record : records) MILLRACE_TRY(std::visit(*this, record));
    return {};
  }

  Image finish() && { return std::move(image_); }

  Result<> operator()(const ClusterRecord& record) {
    if (record.level > kNewestLevel) {
      return fail(Errc::unsupported,
                  "the metadata is at level {} and this Millrace reads up to {}: run a newer one",
                  record.level, kNewestLevel);
    }
    if (!image_.cluster_id().empty() && image_.cluster_id() != record.id) {
      return fail(Errc::corrupt_file, "a record changes the cluster id to '{}'", record.id);
    }
    cluster().id = record.id;
    cluster().level = record.level;
    return {};
  }

  Result<> operator()(const BrokerRecord& record) {
    cluster().brokers[record.broker.id] = record.broker;
    cluster().retirements.erase(record.broker.id);
    return {};
  }

  Result<> operator()(const DutyRecord& record) {
    if (image_.find_broker(record.broker) == nullptr)
      return fail(Errc::corrupt_file, "a record gives a duty to unknown broker {}", record.broker);
    cluster().duties.erase(record.broker);
    if (record.duty != Duty::none) cluster().duties.emplace(record.broker, record.duty);
    return {};
  }

  Result<> operator()(const RetirementRecord& record) {
    cluster().retirements.erase(record.broker);
    if (!record.retirement) return {};
    cluster().brokers.erase(record.broker);
    cluster().duties.erase(record.broker);
    cluster().retirements.emplace(record.broker, *record.retirement);
    return {};
  }

  Result<> operator()(const TopicRecord& record) {
    // The name becomes a path, so even a stored one is not trusted.
    if (!check_topic_name(record.name) || !record.id.valid() || image_.find_topic(record.id) != nullptr ||
        image_.was_removed(record.id) || image_.find_topic(MetricName{record.name}) != nullptr) {
      return fail(Errc::corrupt_file, "a record adds topic '{}' with a name or id that is invalid or taken",
                  record.name);
    }
    adopt({.id = record.id, .name = record.name, .partitions = {}, .configs = {}});
    return {};
  }

  Result<> operator()(const PartitionRecord& record) {
    MILLRACE_TRY_VALUE(topic, edit(record.id.topic));
    const auto index = static_cast<size_t>(record.id.index);
    if (index > topic->partitions.size() || record.state.replicas.empty()) {
      return fail(Errc::corrupt_file, "a record for partition {} of '{}' leaves a gap or has no replicas",
                  record.id.index, topic->name);
    }
    if (index < topic->partitions.size()) {
      topic->partitions[index] = record.state;
    } else {
      topic->partitions.push_back(record.state);
      ++image_.partition_count_;
    }
    return {};
  }

  // In a snapshot the topic is not there to be removed; only its id is remembered.
  Result<> operator()(const TopicRemovalRecord& record) {
    image_.removed_.put(record.id);
    const TopicPtr* found = image_.by_id_.find(record.id);
    if (found == nullptr) return {};
    const Topic& topic = **found;
    image_.partition_count_ -= topic.partitions.size();
    image_.by_name_.erase(topic.name);
    image_.by_metric_name_.erase({topic.name});
    image_.by_id_.erase(record.id);
    own_topics_.erase(record.id);
    return {};
  }

  Result<> operator()(const TopicConfigRecord& record) {
    MILLRACE_TRY_VALUE(topic, edit(record.topic));
    set_or_remove(topic->configs, record.name, record.value);
    return {};
  }

  Result<> operator()(const ImportRecord& record) {
    MILLRACE_TRY_VALUE(topic, edit(record.topic));
    topic->imported = record.state;
    image_.next_producer_id_ = std::max(image_.next_producer_id_, record.state.producer_ceiling);
    image_.producer_id_floor_ = std::max(image_.producer_id_floor_, record.state.producer_ceiling);
    return {};
  }

  Result<> operator()(const BrokerConfigRecord& record) {
    Configs& configs = cluster().configs[record.broker];
    set_or_remove(configs, record.name, record.value);
    if (configs.empty()) cluster().configs.erase(record.broker);
    return {};
  }

  Result<> operator()(const GroupConfigRecord& record) {
    Group group{record.group, image_.group_configs(record.group)};
    set_or_remove(group.configs, record.name, record.value);
    if (group.configs.empty()) {
      image_.groups_.erase(record.group);
    } else {
      image_.groups_.put(std::make_shared<const Group>(std::move(group)));
    }
    return {};
  }

  Result<> operator()(const ProducerIdsRecord& record) {
    if (record.next < image_.next_producer_id_) {
      return fail(Errc::corrupt_file, "a record takes producer ids back from {} to {}",
                  image_.next_producer_id_, record.next);
    }
    image_.next_producer_id_ = record.next;
    return {};
  }

  Result<> operator()(const RestartRecord& record) {
    const auto leads = [&](const Partition& partition) { return partition.leader == record.broker; };
    const Image::Topics topics = image_.topics();
    for (const TopicPtr& seen : topics) {
      if (std::none_of(seen->partitions.begin(), seen->partitions.end(), leads)) continue;
      MILLRACE_TRY_VALUE(topic, edit(seen->id));
      for (Partition& partition : topic->partitions) {
        if (!leads(partition)) continue;
        partition.leader_epoch = partition.leader_epoch + 1;
        partition.partition_epoch = partition.partition_epoch + 1;
      }
    }
    return {};
  }

  Result<> operator()(const AclRecord& record) {
    const auto acl = std::make_shared<const security::Acl>(record.acl);
    if (record.removed) {
      access().acls.erase(Access::ByResource{}(acl));
      access().acls_by_principal.erase(Access::ByPrincipal{}(acl));
    } else {
      access().acls.put(acl);
      access().acls_by_principal.put(acl);
    }
    return {};
  }

  Result<> operator()(const CredentialRecord& record) {
    const UserPtr* known = access().users.find(record.user);
    User user = known != nullptr ? **known : User{record.user};
    user.credentials.erase(record.mechanism);
    if (record.credential) user.credentials.emplace(record.mechanism, *record.credential);
    if (user.credentials.empty()) {
      access().users.erase(record.user);
    } else {
      access().users.put(std::make_shared<const User>(std::move(user)));
    }
    access().had_users = true;
    return {};
  }

  Result<> operator()(const QuotaRecord& record) {
    const auto quota = std::make_shared<const security::Quota>(record.quota);
    if (std::ranges::none_of(quota->limits, [](const auto& limit) { return limit.has_value(); })) {
      access().quotas.erase(Access::ByEntity{}(quota));
    } else {
      access().quotas.put(quota);
    }
    return {};
  }

 private:
  Access& access() {
    if (!own_access_) image_.access_ = own_access_ = std::make_shared<Access>(*image_.access_);
    return *own_access_;
  }

  Image::Cluster& cluster() {
    if (!own_cluster_) image_.cluster_ = own_cluster_ = std::make_shared<Image::Cluster>(*image_.cluster_);
    return *own_cluster_;
  }

  Result<Topic*> edit(const TopicId& id) {
    if (const auto own = own_topics_.find(id); own != own_topics_.end()) return own->second;
    const Topic* shared = image_.find_topic(id);
    if (shared == nullptr)
      return fail(Errc::corrupt_file, "a record changes unknown topic {}", id.to_string());
    return adopt(*shared);
  }

  Topic* adopt(Topic topic) {
    const auto own = std::make_shared<Topic>(std::move(topic));
    image_.by_name_.put(own);
    image_.by_id_.put(own);
    image_.by_metric_name_.put(own);
    return own_topics_[own->id] = own.get();
  }

  Image image_;
  std::shared_ptr<Image::Cluster> own_cluster_;
  std::shared_ptr<Access> own_access_;
  std::map<TopicId, Topic*> own_topics_;
};

Result<Image> apply_records(Image image, std::span<const Record> records) {
  ImageBuilder builder(std::move(image));
  MILLRACE_TRY(builder.add(records));
  return std::move(builder).finish();
}

Result<Image> replay(Image image, const Tail& tail) {
  ImageBuilder builder(tail.snapshot ? Image() : std::move(image));
  const auto add = [&](const Entry& entry) -> Result<> {
    const auto records = decode_records(entry.records);
    const Result<> added = records ? builder.add(*records) : fail(records.error());
    if (added) return {};
    return fail(added.error().code, "cannot read metadata entry {}: {}", entry.index, added.error().message);
  };
  if (tail.snapshot) MILLRACE_TRY(add(*tail.snapshot));
  for (const Entry& entry : tail.entries) MILLRACE_TRY(add(entry));
  return std::move(builder).finish();
}

std::vector<Record> snapshot_records(const Image& image) {
  std::vector<Record> records{ClusterRecord{image.cluster_id(), image.level()},
                              ProducerIdsRecord{{}, {}, image.next_producer_id()}};
  for (const auto& [id, broker] : image.brokers()) records.emplace_back(BrokerRecord{broker});
  for (const auto& [id, duty] : image.duties()) records.emplace_back(DutyRecord{id, duty});
  for (const auto& [id, retirement] : image.retirements())
    records.emplace_back(RetirementRecord{id, retirement});
  for (const auto& [id, configs] : image.all_broker_configs()) {
    for (const auto& [name, value] : configs) records.emplace_back(BrokerConfigRecord{id, name, value});
  }
  for (const auto& group : image.configured_groups()) {
    for (const auto& [name, value] : group->configs) {
      records.emplace_back(GroupConfigRecord{group->id, name, value});
    }
  }
  append_access(*image.access(), records);
  for (const TopicId& id : image.removed_topics()) records.emplace_back(TopicRemovalRecord{id});
  for (const TopicPtr& topic : image.topics()) {
    records.emplace_back(TopicRecord{topic->id, topic->name});
    for (const auto& [name, value] : topic->configs) {
      records.emplace_back(TopicConfigRecord{topic->id, name, value});
    }
    if (topic->imported) records.emplace_back(ImportRecord{topic->id, *topic->imported});
    int32_t index = 0;
    for (const Partition& partition : topic->partitions) {
      records.emplace_back(PartitionRecord{{topic->id, index++}, partition});
    }
  }
  return records;
}

}  // namespace millrace::metadata
