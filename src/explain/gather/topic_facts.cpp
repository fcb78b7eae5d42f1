#include <charconv>

#include "client/admin/configs.h"
#include "client/admin/topics.h"
#include "explain/gather.h"
#include "explain/gather/survey.h"
#include "explain/words.h"
#include "protocol/describe_log_dirs.h"
#include "protocol/describe_topic_partitions.h"
#include "protocol/list_partition_reassignments.h"

namespace millrace::explain {
namespace {

using client::Attempts;
using client::failure;
using client::Kind;

// The search for a later record with the same key reads at most so many fetches of this size.
constexpr int kSearchFetches = 64;
constexpr int32_t kSearchBytes = 1 << 20;

std::optional<int64_t> number_in(std::string_view text) {
  int64_t number = 0;
  const auto parsed = std::from_chars(text.data(), text.data() + text.size(), number);
  return parsed.ec == std::errc() ? std::optional(number) : std::nullopt;
}

void take_settings(const std::vector<Config>& configs, TopicFacts& facts) {
  Cleanup& cleanup = facts.cleanup;
  const std::map<std::string_view, int64_t*> numbers = {
      {"min.insync.replicas", &facts.min_in_sync},
      {"retention.ms", &cleanup.retention_ms},
      {"retention.bytes", &cleanup.retention_bytes},
      {"segment.ms", &cleanup.segment_ms},
      {"segment.bytes", &cleanup.segment_bytes},
      {"min.compaction.lag.ms", &cleanup.min_compaction_lag_ms},
      {"max.compaction.lag.ms", &cleanup.max_compaction_lag_ms},
      {"delete.retention.ms", &cleanup.delete_retention_ms}};
  for (const Config& config : configs) {
    const std::string value = config.value.value_or("");
    if (const auto number = numbers.find(config.name); number != numbers.end()) {
      *number->second = number_in(value).value_or(*number->second);
    } else if (config.name == "cleanup.policy") {
      cleanup.deletes = value.contains("delete");
      cleanup.compacts = value.contains("compact");
    } else if (config.name == "min.cleanable.dirty.ratio") {
      cleanup.dirty_ratio = value;
    }
  }
}

Outcome<> choose_partitions(const TopicInfo& topic, TopicFacts& facts) {
  TopicQuestion& question = facts.question;
  const auto count = static_cast<int32_t>(topic.partitions.size());
  const std::string size =
      fmt::format("{} has {}", client::topic_subject(topic.name), amount(count, "partition"));
  if (question.offset && !question.partition) {
    if (count != 1) return failure(Kind::invalid, "{}: say which one the offset is in", size);
    question.partition = 0;
  }
  if (question.partition && (*question.partition < 0 || *question.partition >= count))
    return failure(Kind::not_found, "{}, so there is no partition {}", size, *question.partition);
  for (int32_t index = 0; index < count; ++index) {
    if (question.partition.value_or(index) == index)
      facts.partitions[index].state = topic.partitions[static_cast<size_t>(index)];
  }
  return {};
}

std::vector<int32_t> indexes_in(const TopicFacts& facts) {
  std::vector<int32_t> indexes;
  indexes.reserve(facts.partitions.size());
  for (const auto& [index, partition] : facts.partitions) indexes.push_back(index);
  return indexes;
}

io::Task<> learn_folders(Survey& survey, int32_t id, TopicFacts& facts) {
  protocol::DescribeLogDirsRequest request;
  request.topics.emplace().push_back({facts.question.topic, indexes_in(facts)});
  const auto reply = co_await survey.ask(BrokerId(id), std::move(request));
  BrokerFacts& broker = facts.brokers[id];
  const std::string what = fmt::format("The folders of broker {}", id);
  if (!reply && reply.error().broker_code() != 0) co_return survey.miss(what, reply.error());
  if (!reply) {
    broker.trouble = reply.error().what();
    co_return;
  }
  if (reply->body.error_code != ErrorCode::none)
    survey.miss(what, client::refusal(reply->body.error_code, client::subject(BrokerId(id))));
  for (const auto& each : reply->body.results) {
    Folder& folder = broker.folders.emplace_back(each.log_dir, each.error_code != ErrorCode::none,
                                                 each.total_bytes, each.usable_bytes);
    for (const auto& topic : each.topics) {
      for (const auto& replica : topic.partitions) {
        if (!replica.is_future_key) folder.replica_bytes[replica.partition_index] = replica.partition_size;
      }
    }
  }
}

// Only a partition that is out of sync can be moving, since a move ends when the last replica catches up.
io::Task<> learn_moves(Survey& survey, BrokerId broker, TopicFacts& facts) {
  const auto is_in_sync = [](const auto& entry) {
    return entry.second.state.in_sync.size() >= entry.second.state.replicas.size();
  };
  if (std::ranges::all_of(facts.partitions, is_in_sync)) co_return;
  protocol::ListPartitionReassignmentsRequest request;
  request.topics.emplace().push_back({facts.question.topic, indexes_in(facts)});
  const auto reply = co_await survey.ask(broker, std::move(request));
  if (!reply) co_return survey.miss("Reassignments", reply.error());
  if (reply->body.error_code != ErrorCode::none)
    survey.miss("Reassignments", client::refusal(reply->body.error_code, "the controller"));
  for (const auto& topic : reply->body.topics) {
    for (const auto& move : topic.partitions) {
      const auto partition = facts.partitions.find(move.partition_index);
      if (partition == facts.partitions.end()) continue;
      partition->second.adding = move.adding_replicas;
      partition->second.removing = move.removing_replicas;
    }
  }
}

// It only sharpens the advice for a partition without a leader, so one page is enough and a failure is no
// loss.
io::Task<> learn_eligible(Survey& survey, BrokerId broker, TopicFacts& facts) {
  const auto first =
      std::ranges::find_if(facts.partitions, [](const auto& entry) { return entry.second.state.leader < 0; });
  if (first == facts.partitions.end()) co_return;
  protocol::DescribeTopicPartitionsRequest request{.topics = {{facts.question.topic}}};
  request.cursor = {facts.question.topic, first->first};
  const auto reply = co_await survey.ask(broker, std::move(request));
  if (!reply || reply->body.topics.empty()) co_return;
  for (const auto& described : reply->body.topics[0].partitions) {
    const auto partition = facts.partitions.find(described.partition_index);
    if (partition != facts.partitions.end() && described.eligible_leader_replicas)
      partition->second.eligible = *described.eligible_leader_replicas;
  }
}

io::Task<> learn_broker_settings(Survey& survey, BrokerId leader, Cleanup& cleanup) {
  Attempts attempts(survey.cluster().context());
  const auto configs = co_await client::admin::describe_configs(survey.cluster(), Resource::broker,
                                                                std::to_string(leader.value), attempts);
  if (!configs) co_return survey.miss(fmt::format("The settings of broker {}", leader), configs.error());
  for (const Config& config : *configs) {
    if (config.name == "log.retention.check.interval.ms")
      cleanup.check_interval_ms = number_in(config.value.value_or(""));
    if (config.name == "log.cleaner.enable") cleanup.cleaner_enabled = config.value != "false";
    if (config.name == "log.dir.reserve.bytes") cleanup.trims_segments = true;  // Only Millrace has it.
  }
}

io::Task<> learn_logs(Survey& survey, const Leaders& leaders, TopicFacts& facts) {
  for (const auto& [name, extent] : co_await extents_of(survey, leaders))
    facts.partitions.at(name.partition).extent = extent;
  facts.now_ms = survey.now_ms();
  if (!facts.cleanup.by_time()) co_return;
  const auto oldest = co_await records_at(survey, leaders, 0);
  const auto newest = co_await records_at(survey, leaders, kHighestTimestamp);
  const auto kept =
      co_await records_at(survey, leaders, std::max<int64_t>(facts.now_ms - facts.cleanup.retention_ms, 0));
  for (auto& [index, partition] : facts.partitions) {
    const TopicPartition name{facts.question.topic, index};
    // No answer must not pass for "all have expired".
    if (!kept.contains(name)) partition.extent.reset();
    if (!partition.extent) continue;
    const auto record_in = [&](const std::map<TopicPartition, TimedOffset>& found) {
      const auto record = found.find(name);
      return record != found.end() && record->second.offset >= partition.extent->start
                 ? std::optional(record->second)
                 : std::nullopt;
    };
    partition.oldest = record_in(oldest);
    partition.newest = record_in(newest);
    partition.first_kept = record_in(kept);
  }
}

io::Task<> learn_record(Survey& survey, const Leaders& leaders, TopicFacts& facts) {
  const int64_t offset = *facts.question.offset;
  const auto& [index, partition] = *facts.partitions.begin();
  if (!partition.extent || offset < partition.extent->start || offset >= partition.extent->end) co_return;
  std::map<TopicPartition, Sighting> sightings{{{facts.question.topic, index}, Sighting(offset)}};
  const Sighting& seen = sightings.begin()->second;
  for (int fetches = 0; fetches < kSearchFetches; ++fetches) {
    const int64_t from = seen.read_to;
    co_await read_on(survey, leaders, sightings, kSearchBytes, offset < partition.extent->stable);
    const bool wants_more = facts.cleanup.compacts && seen.key && !seen.replaced_at;
    if (!wants_more || seen.read_to == from || seen.read_to >= partition.extent->stable) break;
  }
  if (seen.read_to > offset) {
    facts.sighting = seen;
  } else {
    survey.miss(fmt::format("Offset {}", offset),
                failure(Kind::refused, "its leader gave no batch for it").error());
  }
}

io::Task<> learn_brokers(Survey& survey, const ClusterInfo& cluster, TopicFacts& facts) {
  std::set<int32_t> holders;
  for (const auto& [index, partition] : facts.partitions)
    holders.insert(partition.state.replicas.begin(), partition.state.replicas.end());
  std::vector<io::Task<>> questions;
  for (const ClusterInfo::Broker& broker : cluster.brokers) {
    if (holders.contains(broker.id)) questions.push_back(learn_folders(survey, broker.id, facts));
  }
  co_await all_of(std::move(questions));
  const auto answers = [&](int32_t id) {
    return !facts.brokers.contains(id) || !facts.brokers.at(id).trouble;
  };
  const auto any = std::ranges::find_if(cluster.brokers, answers, &ClusterInfo::Broker::id);
  if (any == cluster.brokers.end()) co_return;
  co_await learn_moves(survey, BrokerId(any->id), facts);
  co_await learn_eligible(survey, BrokerId(any->id), facts);
}

}  // namespace

io::Task<Outcome<TopicFacts>> gather_topic(client::Cluster& cluster, TopicQuestion question) {
  TopicFacts facts{.question = std::move(question)};
  const std::string& name = facts.question.topic;
  Attempts attempts(cluster.context());
  const Outcome<TopicInfo> topic = co_await client::admin::describe_topic(cluster, name, attempts);
  if (!topic) co_return failure(topic.error());
  if (const Outcome<> chosen = choose_partitions(*topic, facts); !chosen) co_return failure(chosen.error());
  const auto configs = co_await client::admin::describe_configs(cluster, Resource::topic, name, attempts);
  if (!configs) co_return failure(configs.error());
  take_settings(*configs, facts);
  const Outcome<ClusterInfo> brokers = co_await client::admin::describe_cluster(cluster, attempts);
  if (!brokers) co_return failure(brokers.error());

  Survey survey(cluster);
  co_await learn_brokers(survey, *brokers, facts);
  Leaders leaders;
  for (const auto& [index, partition] : facts.partitions) {
    if (partition.state.leader >= 0) leaders[BrokerId(partition.state.leader)].push_back({name, index});
  }
  co_await learn_logs(survey, leaders, facts);
  Leaders blocked;
  std::optional<BrokerId> serving;
  for (const auto& [index, partition] : facts.partitions) {
    if (!partition.extent) continue;
    serving = BrokerId(partition.state.leader);
    if (partition.extent->stable < partition.extent->end) blocked[*serving].push_back({name, index});
  }
  if (serving) co_await learn_broker_settings(survey, *serving, facts.cleanup);
  facts.transactions = co_await open_transactions(survey, std::move(blocked));
  if (facts.question.offset) co_await learn_record(survey, leaders, facts);
  facts.unseen = survey.unseen();
  co_return facts;
}

}  // namespace millrace::explain
