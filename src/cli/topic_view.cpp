#include "cli/topic_view.h"

#include <algorithm>

#include "cli/kit/json.h"
#include "cli/kit/table.h"
#include "cli/kit/text.h"
#include "cli/kit/units.h"
#include "cli/topic_offsets.h"

namespace millrace::cli {
namespace {

// Shown even where they are inherited, since they decide what a topic keeps.
constexpr std::string_view kTellingConfigs[] = {"cleanup.policy", "min.insync.replicas", "retention.bytes",
                                                "retention.ms"};

struct Description {
  TopicInfo topic;
  std::vector<Config> configs;
  Offsets beginnings;
  Offsets ends;
};

// While replicas are moved, a partition has the old ones and the new.
size_t replicas_of(const TopicInfo& topic) {
  size_t fewest = topic.partitions.empty() ? 0 : SIZE_MAX;
  for (const auto& partition : topic.partitions) fewest = std::min(fewest, partition.replicas.size());
  return fewest;
}

Health health_of(const TopicInfo& topic) {
  Health health;
  health.add(topic);
  return health;
}

std::optional<int64_t> leader_of(const TopicInfo::Partition& partition) {
  return partition.leader < 0 ? std::nullopt : std::optional(partition.leader);
}

kit::JsonArray json_ids(const std::vector<int32_t>& ids) {
  return kit::JsonArray(ids.begin(), ids.end());  // NOLINT(modernize-return-braced-init-list): a list of two.
}

std::string ids_text(const std::vector<int32_t>& ids) { return fmt::to_string(fmt::join(ids, ",")); }

void print_as_json(const Description& found) {
  const TopicInfo& topic = found.topic;
  kit::JsonArray partitions;
  for (TopicPartition name{topic.name, 0}; const TopicInfo::Partition& partition : topic.partitions) {
    partitions.push_back(kit::JsonObject{{"partition", name.partition},
                                         {"leader", kit::or_null(leader_of(partition))},
                                         {"leader_epoch", partition.leader_epoch},
                                         {"replicas", json_ids(partition.replicas)},
                                         {"in_sync", json_ids(partition.in_sync)},
                                         {"offline", json_ids(partition.offline)},
                                         {"beginning", kit::or_null(offset_of(found.beginnings, name))},
                                         {"end", kit::or_null(offset_of(found.ends, name))}});
    ++name.partition;
  }
  kit::JsonObject configs;
  for (const Config& config : found.configs)
    configs[config.name] =
        kit::JsonObject{{"value", kit::or_null(config.value)}, {"overridden", config.overridden}};
  kit::print_json(kit::JsonObject{{"topic", topic.name},
                                  {"id", topic.id},
                                  {"internal", topic.internal},
                                  {"partitions", std::move(partitions)},
                                  {"configs", std::move(configs)}});
}

void print_partitions(const Description& found) {
  kit::Table table({"PARTITION", "LEADER", "EPOCH", "REPLICAS", "IN-SYNC", "BEGINNING", "END"});
  for (TopicPartition name{found.topic.name, 0};
       const TopicInfo::Partition& partition : found.topic.partitions) {
    table.add({cell(name.partition), cell(leader_of(partition)), cell(partition.leader_epoch),
               ids_text(partition.replicas), ids_text(partition.in_sync),
               cell(offset_of(found.beginnings, name)), cell(offset_of(found.ends, name))});
    ++name.partition;
  }
  table.print();
}

void print_configs(const std::vector<Config>& configs, bool all) {
  kit::Table table({"CONFIG", "VALUE", "SOURCE"});
  for (const Config& config : configs) {
    const bool is_telling = std::ranges::find(kTellingConfigs, config.name) != std::end(kTellingConfigs);
    if (!all && !config.overridden && !is_telling) continue;
    const std::string value = config.value.value_or("");
    const std::string human = kit::human_value(config.name, value);
    table.add({config.name, human.empty() ? value : human, config.overridden ? "topic" : "inherited"});
  }
  table.print();
}

void print_as_text(const Description& found, bool all_configs) {
  const TopicInfo& topic = found.topic;
  kit::Table summary;
  summary.add({"Topic", topic.internal ? topic.name + " (internal)" : topic.name});
  summary.add({"Id", topic.id});
  summary.add({"Partitions", std::to_string(topic.partitions.size())});
  summary.add({"Replicas", std::to_string(replicas_of(topic))});
  summary.add({"Health", health_of(topic).text()});
  summary.print();
  kit::say("");
  print_partitions(found);
  kit::say("");
  print_configs(found.configs, all_configs);
}

}  // namespace

void Health::add(const TopicInfo& topic) {
  for (const TopicInfo::Partition& partition : topic.partitions) {
    if (partition.leader < 0) {
      ++without_leader;
    } else if (partition.in_sync.size() < partition.replicas.size()) {
      ++under_replicated;
    }
  }
}

std::string Health::text() const {
  std::vector<std::string> troubles;
  if (without_leader > 0) troubles.push_back(kit::counted(without_leader, "partition") + " without a leader");
  if (under_replicated > 0)
    troubles.push_back(kit::counted(under_replicated, "partition") + " under-replicated");
  return is_good() ? "ok" : fmt::to_string(fmt::join(troubles, ", "));
}

int list_topics(Admin& admin, bool internal, bool json) {
  kit::Table table({"TOPIC", "PARTITIONS", "REPLICAS", "HEALTH"});
  for (const TopicInfo& topic : admin.list_topics()) {
    if (topic.internal && !internal) continue;
    const Health health = health_of(topic);
    if (json) {
      kit::print_json(kit::JsonObject{{"topic", topic.name},
                                      {"internal", topic.internal},
                                      {"partitions", topic.partitions.size()},
                                      {"replicas", replicas_of(topic)},
                                      {"under_replicated", health.under_replicated},
                                      {"without_leader", health.without_leader}});
    } else {
      table.add({topic.name, std::to_string(topic.partitions.size()), std::to_string(replicas_of(topic)),
                 health.text()});
    }
  }
  if (!json) table.print();
  return kit::kSuccess;
}

int describe_topic(Admin& admin, const std::string& name, bool all_configs, bool json) {
  Description found{.topic = find_topic(admin, name),
                    .configs = admin.describe_configs(Resource::topic, name)};
  // When a leader cannot be reached, the rest is worth all the more.
  std::exception_ptr trouble;
  try {
    found.beginnings = admin.offsets_at(led_partitions(found.topic), kBeginning);
    found.ends = admin.offsets_at(led_partitions(found.topic), kEnd);
  } catch (const ClientError&) {
    trouble = std::current_exception();
  }
  json ? print_as_json(found) : print_as_text(found, all_configs);
  if (trouble) std::rethrow_exception(trouble);
  return kit::kSuccess;
}

}  // namespace millrace::cli
