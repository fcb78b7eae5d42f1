#include "controller/topics.h"

#include <algorithm>
#include <utility>

#include "controller/items.h"
#include "controller/placement.h"
#include "metadata/topic_name.h"

namespace millrace::controller {
namespace {

using metadata::Image;
using metadata::MetricName;
using metadata::Record;
using metadata::Topic;

bool is_coordinator_topic(std::string_view name) {
  return name == metadata::kOffsetsTopic || name == metadata::kTransactionsTopic;
}

// The coordinators' topics do not count, so that a full cluster can still serve its first group.
Result<> check_partition_room(const Image& image, const config::BrokerConfig& config, int64_t added) {
  auto held = static_cast<int64_t>(image.partition_count());
  for (const auto name : {metadata::kOffsetsTopic, metadata::kTransactionsTopic}) {
    if (const Topic* topic = image.find_topic(name)) held -= std::ssize(topic->partitions);
  }
  if (added <= 0 || held + added <= config.max_partitions) return {};
  return fail(Errc::policy_violation,
              "The cluster has {} partitions, and {} more would pass max.partitions={}: delete a topic, or "
              "raise that setting.",
              held, added, config.max_partitions);
}

Error too_many_partitions(const Image& image, const config::BrokerConfig& config, int64_t count) {
  if (const Result<> room = check_partition_room(image, config, count); !room) return room.error();
  return {Errc::policy_violation, fmt::format("One request may add {} partitions; this one would add {}.",
                                              kMaxNewPartitionsPerRequest, count)};
}

Result<> check_new_name(const Image& image, std::string_view name) {
  MILLRACE_TRY(metadata::check_topic_name(name));
  if (name == "__cluster_metadata") return fail(Errc::invalid_request, "The name '{}' is reserved.", name);
  const auto collision = [&](std::string_view other) {
    return fail(Errc::invalid_topic, "Topic '{}' collides with '{}': metrics cannot tell '.' from '_'.", name,
                other);
  };
  if (const Topic* other = image.find_topic(MetricName{name})) {
    return other->name == name ? fail(Errc::topic_exists, "Topic '{}' already exists.", name)
                               : collision(other->name);
  }
  // Such a topic would stand in the way of the internal one when that is first needed.
  for (const auto internal :
       {metadata::kOffsetsTopic, metadata::kTransactionsTopic, metadata::kShareGroupsTopic}) {
    if (name != internal && MetricName{name} == MetricName{internal}) return collision(internal);
  }
  return {};
}

Result<metadata::Configs> collect_settings(const NewTopic& topic) {
  metadata::Configs configs;
  for (const auto& [name, value] : topic.settings) {
    if (!value) return fail(Errc::invalid_config, "Setting {} has no value.", in_quotes(name));
    configs[name] = *value;
  }
  return configs;
}

Result<std::vector<Replicas>> assigned_replicas(const Image& image, const NewTopic& topic) {
  if (topic.partitions != -1 || topic.replication_factor != -1) {
    return fail(Errc::invalid_request,
                "With an assignment, the number of partitions and the replication factor must both be -1.");
  }
  std::vector<Replicas> placed(topic.assignments.size());
  for (const auto& [partition, replicas] : topic.assignments) {
    const auto index = static_cast<size_t>(partition);
    if (index >= placed.size() || !placed[index].empty()) {
      return fail(Errc::invalid_replica_assignment, "The assignment must name partitions 0 to {} once each.",
                  placed.size() - 1);
    }
    MILLRACE_TRY(check_assignment(image, replicas, topic.assignments.front().replicas.size()));
    placed[index] = replicas;
  }
  return placed;
}

int32_t partitions_of(const config::BrokerConfig& config, const NewTopic& topic) {
  if (!topic.assignments.empty()) return static_cast<int32_t>(topic.assignments.size());
  return topic.partitions == -1 ? config.num_partitions : topic.partitions;
}

Result<std::vector<Replicas>> replicas_of(const Image& image, const config::BrokerConfig& config,
                                          const NewTopic& topic) {
  if (!topic.assignments.empty()) return assigned_replicas(image, topic);
  return place(
      image, partitions_of(config, topic),
      topic.replication_factor == -1 ? default_replication_factor(image, config) : topic.replication_factor);
}

void add_partitions(std::vector<Record>& records, const Image& image, const Policy& policy, PartitionId first,
                    const std::vector<Replicas>& placed) {
  for (const Replicas& replicas : placed) {
    records.emplace_back(metadata::PartitionRecord{first, new_partition(image, policy, replicas)});
    ++first.index;
  }
}

TopicId unused_id(const Image& image, io::Random& random) {
  for (;;) {
    const TopicId id = random.uuid();
    if (image.find_topic(id) == nullptr && !image.was_removed(id)) return id;
  }
}

Result<CreatedTopic> create_topic(Draft& draft, const config::BrokerConfig& config, io::Random& random,
                                  const NewTopic& topic) {
  const Image& image = draft.image();
  MILLRACE_TRY(check_new_name(image, topic.name));
  MILLRACE_TRY_VALUE(configs, collect_settings(topic));
  MILLRACE_TRY_VALUE(warnings, config::validate_topic_settings(configs));
  if (!is_coordinator_topic(topic.name))
    MILLRACE_TRY(check_partition_room(image, config, partitions_of(config, topic)));
  MILLRACE_TRY_VALUE(placed, replicas_of(image, config, topic));

  const TopicId id = unused_id(image, random);
  std::vector<Record> records{metadata::TopicRecord{id, topic.name}};
  for (const auto& [name, value] : configs)
    records.emplace_back(metadata::TopicConfigRecord{id, name, value});
  add_partitions(records, image, Policies(image, config).of(configs), {id, 0}, placed);
  MILLRACE_TRY(draft.add_if_room(records));
  if (!metadata::is_internal_topic(topic.name)) draft.warn("topic " + topic.name, warnings);
  draft.report(fmt::format("created topic {} (partitions: {})", topic.name, placed.size()));
  return CreatedTopic{.id = id,
                      .partitions = static_cast<int32_t>(placed.size()),
                      .replication_factor = static_cast<int16_t>(placed.front().size()),
                      .configs = std::move(configs)};
}

NewTopic default_topic(const Image& image, const config::BrokerConfig& config, const std::string& name) {
  if (!is_coordinator_topic(name)) return {.name = name};
  const size_t copies = std::min(internal_replication_factor(config, name), image.staying_brokers());
  const auto factor = static_cast<int16_t>(copies);
  if (name == metadata::kOffsetsTopic) {
    return {.name = name,
            .partitions = config.offsets_topic_num_partitions,
            .replication_factor = factor,
            .settings = {{"cleanup.policy", "compact"},
                         {"compression.type", "producer"},
                         {"segment.bytes", std::to_string(config.offsets_topic_segment_bytes)}}};
  }
  return {.name = name,
          .partitions = config.transaction_state_log_num_partitions,
          .replication_factor = factor,
          .settings = {{"cleanup.policy", "compact"},
                       {"compression.type", "uncompressed"},
                       {"min.insync.replicas", std::to_string(config.transaction_state_log_min_isr)},
                       {"segment.bytes", std::to_string(config.transaction_state_log_segment_bytes)},
                       {"unclean.leader.election.enable", "false"}}};
}

Result<> check_not_coordinator_topic(const Topic& topic, std::string_view action) {
  if (!is_coordinator_topic(topic.name)) return {};
  return fail(Errc::invalid_request, "Topic '{}' cannot be {}: {}.", topic.name, action,
              topic.name == metadata::kOffsetsTopic ? "consumer groups would lose their offsets"
                                                    : "transactions would lose their state");
}

Result<const Topic*> find_named(const Image& image, const TopicName& named) {
  if (named.name.has_value() == named.id.valid()) {
    return fail(Errc::invalid_request, "Name a topic either by its name or by its id.");
  }
  if (const Topic* topic = named.name ? image.find_topic(*named.name) : image.find_topic(named.id))
    return topic;
  if (named.name) return unknown_topic(*named.name);
  return fail(Errc::unknown_topic_id, "No topic has the id {}.", named.id.to_string());
}

Result<std::vector<Replicas>> added_replicas(const Image& image, const Topic& topic,
                                             const TopicGrowth& growth) {
  const auto current = static_cast<int32_t>(topic.partitions.size());
  if (growth.partitions <= current) {
    return fail(Errc::invalid_partitions,
                "Topic '{}' has {} partitions and can only grow; {} were asked for.", topic.name, current,
                growth.partitions);
  }
  const int32_t added = growth.partitions - current;
  const size_t copies = topic.partitions.empty() ? 1
                                                 : topic.partitions.front().replicas.size() -
                                                       topic.partitions.front().removing.size();
  if (!growth.assignments) return place(image, added, static_cast<int16_t>(copies));
  if (growth.assignments->size() != static_cast<size_t>(added)) {
    return fail(Errc::invalid_replica_assignment, "The request adds {} partitions but assigns {}.", added,
                growth.assignments->size());
  }
  for (const Replicas& replicas : *growth.assignments)
    MILLRACE_TRY(check_assignment(image, replicas, copies));
  return *growth.assignments;
}

Result<> grow_topic(Draft& draft, const config::BrokerConfig& config, const TopicGrowth& growth) {
  const Topic* topic = draft.image().find_topic(growth.name);
  if (topic == nullptr) return unknown_topic(growth.name);
  MILLRACE_TRY(check_not_coordinator_topic(*topic, "given more partitions"));
  MILLRACE_TRY(
      check_partition_room(draft.image(), config, growth.partitions - std::ssize(topic->partitions)));
  MILLRACE_TRY_VALUE(placed, added_replicas(draft.image(), *topic, growth));
  std::vector<Record> records;
  add_partitions(records, draft.image(), Policies(draft.image(), config).of(topic->configs),
                 {topic->id, static_cast<int32_t>(topic->partitions.size())}, placed);
  MILLRACE_TRY(draft.add_if_room(records));
  draft.report(fmt::format("grew topic {} to {} partitions", growth.name, growth.partitions));
  return {};
}

constexpr auto kByName = [](const auto& item) { return std::string_view(item.name); };

}  // namespace

Outcomes<CreatedTopic> create_topics(Draft& draft, const config::BrokerConfig& config, io::Random& random,
                                     const std::vector<NewTopic>& topics) {
  int64_t total = 0;
  for (const NewTopic& topic : topics) total += std::max(partitions_of(config, topic), 0);
  if (total > kMaxNewPartitionsPerRequest)
    return refuse_all<CreatedTopic>(topics.size(), too_many_partitions(draft.image(), config, total));
  return decide_each<CreatedTopic>(
      topics, kByName, [&](const NewTopic& topic) { return create_topic(draft, config, random, topic); });
}

Outcomes<> ensure_topics(Draft& draft, const config::BrokerConfig& config, io::Random& random,
                         const std::vector<std::string>& names, bool with_transactions) {
  const auto is_missing = [&](const std::string& name) { return draft.image().find_topic(name) == nullptr; };
  int64_t total = 0;
  for (const std::string& name : names) {
    if (is_missing(name)) total += partitions_of(config, default_topic(draft.image(), config, name));
  }
  if (total > kMaxNewPartitionsPerRequest)
    return refuse_all<void>(names.size(), too_many_partitions(draft.image(), config, total));

  const auto ensure = [&](const std::string& name) -> Result<> {
    if (!is_missing(name)) return {};
    // The other internal topics need settings of their own, from the coordinators that use them.
    const bool has_coordinator =
        with_transactions ? is_coordinator_topic(name) : name == metadata::kOffsetsTopic;
    if (metadata::is_internal_topic(name) && !has_coordinator) return unknown_topic(name);
    MILLRACE_TRY(create_topic(draft, config, random, default_topic(draft.image(), config, name)));
    return {};
  };
  Outcomes<> outcomes;
  outcomes.reserve(names.size());
  for (const std::string& name : names) outcomes.push_back(ensure(name));
  return outcomes;
}

Outcomes<TopicName> delete_topics(Draft& draft, const config::BrokerConfig& config,
                                  const std::vector<TopicName>& topics) {
  if (!config.delete_topic_enable) {
    return refuse_all<TopicName>(topics.size(), {Errc::topic_deletion_disabled,
                                                 "Topics cannot be deleted: delete.topic.enable is false."});
  }
  const Image before = draft.image();
  // A topic that is named once by name and once by id is named twice.
  const auto key_of = [&](const TopicName& named) {
    const auto topic = find_named(before, named);
    return topic ? std::pair(std::optional((*topic)->name), TopicId()) : std::pair(named.name, named.id);
  };
  return decide_each<TopicName>(topics, key_of, [&](const TopicName& named) -> Result<TopicName> {
    MILLRACE_TRY_VALUE(topic, find_named(before, named));
    MILLRACE_TRY(check_not_coordinator_topic(*topic, "deleted"));
    MILLRACE_TRY(draft.add_if_room(std::vector<Record>{metadata::TopicRemovalRecord{topic->id}}));
    draft.report("deleted topic " + topic->name);
    return TopicName{topic->name, topic->id};
  });
}

Outcomes<> grow_topics(Draft& draft, const config::BrokerConfig& config,
                       const std::vector<TopicGrowth>& topics) {
  int64_t total = 0;
  for (const TopicGrowth& growth : topics) {
    if (const Topic* topic = draft.image().find_topic(growth.name)) {
      total += std::max<int64_t>(growth.partitions - std::ssize(topic->partitions), 0);
    }
  }
  if (total > kMaxNewPartitionsPerRequest)
    return refuse_all<void>(topics.size(), too_many_partitions(draft.image(), config, total));
  return decide_each<void>(topics, kByName,
                           [&](const TopicGrowth& growth) { return grow_topic(draft, config, growth); });
}

}  // namespace millrace::controller
