#include "client/admin/topics.h"

#include "client/admin/answers.h"
#include "client/offsets.h"
#include "protocol/create_partitions.h"
#include "protocol/create_topics.h"
#include "protocol/delete_records.h"
#include "protocol/delete_topics.h"

namespace millrace::client::admin {
namespace {

using protocol::MetadataRequest;
using protocol::MetadataResponse;

// Earlier versions would create a topic that is only asked about.
constexpr Versions kMetadataVersions{.min = 4};
// Earlier versions know no default for the counts.
constexpr Versions kCreateVersions{.min = 4};
constexpr int16_t kBrokersDefault = -1;

// Has the cluster forget these topics when a call ends. An admin client may touch any number of them, and
// must not answer from what it knew of an earlier topic of the same name.
class TopicsInUse {
 public:
  TopicsInUse(Cluster& cluster, const std::vector<TopicPartition>& partitions) : cluster_(cluster) {
    for (const TopicPartition& partition : partitions) names_.insert(partition.topic);
  }
  TopicsInUse(const TopicsInUse&) = delete;
  ~TopicsInUse() {
    for (const std::string& name : names_) cluster_.untrack(name);
  }

 private:
  Cluster& cluster_;
  std::set<std::string> names_;
};

MetadataRequest metadata_of(const std::string& name) {
  return {.topics = std::vector<MetadataRequest::Topic>{{.name = name}}, .allow_auto_topic_creation = false};
}

// Of all topics, or of none.
io::Task<Outcome<MetadataResponse>> survey(Cluster& cluster, bool with_topics, Attempts& attempts) {
  MetadataRequest request{.allow_auto_topic_creation = false};
  request.topics = with_topics ? std::nullopt : std::optional(std::vector<MetadataRequest::Topic>());
  const auto code_of = [](const MetadataResponse& response) {
    return response.brokers.empty() ? ErrorCode::broker_not_available : response.error_code;
  };
  auto response =
      co_await ask(cluster, AnyBroker(), std::move(request), attempts, code_of, kMetadataVersions);
  if (response && response->error_code != ErrorCode::none)
    co_return failure(refusal(response->error_code, subject(AnyBroker())));
  co_return response;
}

TopicInfo info_of(MetadataResponse::Topic topic) {
  TopicInfo info{.name = topic.name.value_or(""),
                 .id = topic.topic_id.valid() ? topic.topic_id.to_string() : "",
                 .internal = topic.is_internal};
  std::ranges::sort(topic.partitions, {}, &MetadataResponse::Partition::partition_index);
  for (MetadataResponse::Partition& partition : topic.partitions) {
    std::ranges::sort(partition.isr_nodes);
    std::ranges::sort(partition.offline_replicas);
    info.partitions.push_back({partition.leader_id, partition.leader_epoch,
                               std::move(partition.replica_nodes), std::move(partition.isr_nodes),
                               std::move(partition.offline_replicas)});
  }
  return info;
}

// Waits until a topic that was just made or grown has `count` partitions, and their leaders answer.
io::Task<Outcome<>> await_service(Cluster& cluster, std::string name, int32_t count, Attempts& attempts) {
  const auto shows = [count](const MetadataResponse& response) {
    return !response.topics.empty() &&
           std::cmp_greater_equal(response.topics.front().partitions.size(), count);
  };
  co_await await_spread(cluster, metadata_of(name), shows, attempts, kMetadataVersions);
  std::vector<TopicPartition> partitions;
  partitions.reserve(static_cast<size_t>(count));
  for (int32_t index = 0; index < count; ++index) partitions.push_back({name, index});
  while (true) {
    const Outcome<Offsets> served = co_await list_offsets(cluster, partitions, kBeginning, attempts);
    if (served) co_return Outcome<>();
    const ClientError& cause = served.error();
    const Outcome<> again = cause.kind() == Kind::not_found ? co_await attempts.pause(cause) : failure(cause);
    if (again) continue;
    const std::string message =
        fmt::format("{} was made, but is not served yet: {}", topic_subject(name), again.error().what());
    co_return failure(ClientError(again.error().kind(), message, again.error().broker_code()));
  }
}

io::Task<Outcome<Codes>> delete_at_leader(Channel& leader, const Led& led, const Offsets& before,
                                          const Attempts& attempts, Offsets& beginnings) {
  protocol::DeleteRecordsRequest request{.timeout_ms = millis_left(attempts)};
  for (const auto& [topic, partitions] : led) {
    for (const auto& [index, epoch] : partitions)
      entry_for(request.topics, topic).partitions.push_back({index, before.at({topic, index})});
  }
  const auto reply = co_await leader.call(request, {}, attempts.left());
  if (!reply) co_return failure(reply.error());
  Codes codes;
  for (const auto& topic : reply->body.topics) {
    for (const auto& partition : topic.partitions) {
      const TopicPartition name{topic.name, partition.partition_index};
      codes[name] = partition.error_code;
      if (partition.error_code == ErrorCode::none) beginnings[name] = partition.low_watermark;
    }
  }
  co_return codes;
}

}  // namespace

io::Task<Outcome<ClusterInfo>> describe_cluster(Cluster& cluster, Attempts& attempts) {
  const auto response = co_await survey(cluster, false, attempts);
  if (!response) co_return failure(response.error());
  ClusterInfo info{.id = response->cluster_id.value_or(""), .controller = response->controller_id};
  for (const auto& broker : response->brokers)
    info.brokers.push_back({broker.node_id, broker.host, broker.port, broker.rack});
  std::ranges::sort(info.brokers, {}, &ClusterInfo::Broker::id);
  co_return info;
}

io::Task<Outcome<>> create_topic(Cluster& cluster, NewTopic topic, Attempts& attempts) {
  const std::string about = topic_subject(topic.name);
  if (topic.partitions.value_or(1) < 1 || topic.replicas.value_or(1) < 1)
    co_return failure(Kind::invalid, "{} needs at least 1 partition and 1 replica", about);
  protocol::CreateTopicsRequest request{.timeout_ms = millis_left(attempts)};
  request.topics.push_back(
      {topic.name, topic.partitions.value_or(kBrokersDefault), topic.replicas.value_or(kBrokersDefault)});
  for (const auto& [name, value] : topic.configs) request.topics.front().configs.push_back({name, value});
  const auto made =
      co_await ask_about(cluster, AnyBroker(), std::move(request), &protocol::CreateTopicsResponse::topics,
                         about, attempts, kCreateVersions);
  if (!made) co_return failure(made.error());
  const int32_t count = topic.partitions.value_or(std::max(made->num_partitions, 1));
  co_return co_await await_service(cluster, topic.name, count, attempts);
}

io::Task<Outcome<>> grow_topic(Cluster& cluster, std::string name, int32_t partitions, Attempts& attempts) {
  protocol::CreatePartitionsRequest request{.timeout_ms = millis_left(attempts)};
  request.topics.push_back({name, partitions, std::nullopt});
  const auto grown =
      co_await ask_about(cluster, AnyBroker(), std::move(request),
                         &protocol::CreatePartitionsResponse::results, topic_subject(name), attempts);
  if (!grown) co_return failure(grown.error());
  co_return co_await await_service(cluster, name, partitions, attempts);
}

io::Task<Outcome<std::vector<TopicInfo>>> list_topics(Cluster& cluster, Attempts& attempts) {
  auto response = co_await survey(cluster, true, attempts);
  if (!response) co_return failure(response.error());
  std::vector<TopicInfo> topics;
  for (auto& topic : response->topics) {
    if (topic.error_code == ErrorCode::none) topics.push_back(info_of(std::move(topic)));
  }
  std::ranges::sort(topics, {}, &TopicInfo::name);
  co_return topics;
}

io::Task<Outcome<TopicInfo>> describe_topic(Cluster& cluster, std::string name, Attempts& attempts) {
  auto topic = co_await ask_about(cluster, AnyBroker(), metadata_of(name), &MetadataResponse::topics,
                                  topic_subject(name), attempts, kMetadataVersions);
  if (!topic) co_return failure(topic.error());
  co_return info_of(std::move(*topic));
}

// By id, so that a second try can neither fail because the first worked nor hit a new topic of that name.
io::Task<Outcome<>> delete_topic(Cluster& cluster, std::string name, Attempts& attempts) {
  const Outcome<TopicInfo> topic = co_await describe_topic(cluster, name, attempts);
  if (!topic) co_return failure(topic.error());
  const TopicId id = TopicId::parse(topic->id).value_or(TopicId());
  protocol::DeleteTopicsRequest request{.topic_names = {name}, .timeout_ms = millis_left(attempts)};
  request.topics.push_back({id.valid() ? std::nullopt : std::optional(name), id});
  const auto deleted =
      co_await ask_about(cluster, AnyBroker(), std::move(request), &protocol::DeleteTopicsResponse::responses,
                         topic_subject(name), attempts);
  if (!deleted && deleted.error().kind() != Kind::not_found) co_return failure(deleted.error());
  const auto shows = [id](const MetadataResponse& response) {
    return std::ranges::none_of(response.topics, [&](const MetadataResponse::Topic& listed) {
      return listed.error_code == ErrorCode::none && listed.topic_id == id;
    });
  };
  co_await await_spread(cluster, metadata_of(name), shows, attempts, kMetadataVersions);
  co_return Outcome<>();
}

io::Task<Outcome<Offsets>> list_offsets(Cluster& cluster, std::vector<TopicPartition> partitions,
                                        int64_t time, Attempts& attempts) {
  const TopicsInUse in_use(cluster, partitions);
  const bool committed = cluster.context().settings.text("isolation.level") == "read_committed";
  co_return co_await offsets_at(cluster, std::move(partitions), time,
                                committed ? Isolation::read_committed : Isolation::read_uncommitted,
                                attempts);
}

io::Task<Outcome<Offsets>> delete_records(Cluster& cluster, Offsets before, Attempts& attempts) {
  std::vector<TopicPartition> partitions;
  for (const auto& [partition, offset] : before) {
    if (offset < kEnd)
      co_return failure(Kind::invalid, "{}: {} is not an offset", subject(partition), offset);
    partitions.push_back(partition);
  }
  const TopicsInUse in_use(cluster, partitions);
  Offsets beginnings;
  const Outcome<> deleted = co_await ask_leaders(
      cluster, {partitions.begin(), partitions.end()}, attempts, [&](Channel& leader, const Led& led) {
        return delete_at_leader(leader, led, before, attempts, beginnings);
      });
  if (!deleted) co_return failure(deleted.error());
  co_return beginnings;
}

}  // namespace millrace::client::admin
