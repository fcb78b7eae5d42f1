#include "http/api/look.h"

#include <algorithm>

#include "config/text.h"

namespace millrace::http::api {
namespace {

using client::Kind;

Status status_of(const ClientError& error) {
  using enum ErrorCode;
  switch (static_cast<ErrorCode>(error.broker_code())) {
    case sasl_authentication_failed:
      return Status::unauthorized;
    case topic_authorization_failed:
    case group_authorization_failed:
    case cluster_authorization_failed:
    case transactional_id_authorization_failed:
      return Status::forbidden;
    case topic_already_exists:
    case illegal_generation:
    case unknown_member_id:
    case rebalance_in_progress:
    case stale_member_epoch:
      return Status::conflict;
    default:
      break;
  }
  if (error.kind() == Kind::not_found) return Status::not_found;
  const bool is_lasting = error.broker_code() != 0 && !client::is_retriable(error);
  return is_lasting || error.kind() == Kind::invalid ? Status::bad_request : Status::unavailable;
}

std::string code_of(const ClientError& error) {
  if (error.broker_code() != 0)
    return config::uppercase(protocol::name(static_cast<ErrorCode>(error.broker_code())));
  if (error.kind() == Kind::invalid) return "BAD_ARGUMENT";
  return error.kind() == Kind::not_found ? "NOT_FOUND" : "UNREACHABLE";
}

io::Task<Outcome<Layout>> ask_home(Session& session, const protocol::MetadataRequest& request) {
  const auto channel = co_await session.home();
  if (!channel) co_return client::failure(channel.error());
  auto reply = co_await (*channel)->call(request);
  if (!reply) co_return client::failure(reply.error());
  co_return std::move(reply->body);
}

bool has_moved(const client::Cluster& cluster, const Layout::Broker& broker) {
  const auto known = cluster.brokers().find(BrokerId(broker.node_id));
  return known != cluster.brokers().end() &&
         known->second != io::Address{broker.host, static_cast<uint16_t>(broker.port)};
}

JsonArray ids_json(const std::vector<int32_t>& ids) { return JsonArray(ids.begin(), ids.end()); }

}  // namespace

std::unexpected<Failure> pass_on(const ClientError& error) {
  return refuse(Failure{status_of(error), code_of(error), error.what()});
}

io::Task<Expected<Layout>> layout_of(Session& session, std::optional<std::vector<std::string>> topics) {
  protocol::MetadataRequest request{.allow_auto_topic_creation = false};
  if (topics) {
    request.topics.emplace();
    for (std::string& name : *topics) request.topics->push_back({.name = std::move(name)});
  }
  Outcome<Layout> layout = co_await ask_home(session, request);
  if (!layout) co_return pass_on(layout.error());
  client::Cluster& cluster = session.cluster();
  if (std::ranges::any_of(layout->brokers, std::bind_front(has_moved, std::cref(cluster)))) {
    client::Attempts attempts(session.context());
    std::ignore = co_await attempts.bound(cluster.refresh(), "");
  }
  std::ranges::sort(layout->brokers, {}, &Layout::Broker::node_id);
  std::ranges::sort(layout->topics, {}, &Layout::Topic::name);
  for (Layout::Topic& topic : layout->topics)
    std::ranges::sort(topic.partitions, {}, &Layout::Partition::partition_index);
  co_return std::move(*layout);
}

io::Task<Expected<Layout::Topic>> topic_named(Session& session, std::string name) {
  Expected<Layout> layout = co_await layout_of(session, std::vector{name});
  if (!layout) co_return refuse(std::move(layout.error()));
  ErrorCode code =
      layout->topics.empty() ? ErrorCode::unknown_topic_or_partition : layout->topics[0].error_code;
  if (code == ErrorCode::none && layout->topics[0].partitions.empty()) code = ErrorCode::leader_not_available;
  if (code != ErrorCode::none) co_return pass_on(client::refusal(code, client::topic_subject(name)));
  layout->topics[0].name = std::move(name);
  co_return std::move(layout->topics[0]);
}

Expected<> check_partition(const Layout::Topic& topic, int32_t partition) {
  if (std::cmp_less(partition, topic.partitions.size())) return {};
  return pass_on(client::refusal(ErrorCode::unknown_topic_or_partition,
                                 client::subject(TopicPartition{*topic.name, partition})));
}

explain::Leaders leaders_of(const Layout::Topic& topic) {
  explain::Leaders leaders;
  for (const Layout::Partition& partition : topic.partitions) {
    if (partition.leader_id >= 0)
      leaders[BrokerId(partition.leader_id)].push_back({*topic.name, partition.partition_index});
  }
  return leaders;
}

JsonObject layout_json(const Layout::Topic& topic) {
  JsonArray partitions;
  partitions.reserve(topic.partitions.size());
  for (const Layout::Partition& partition : topic.partitions)
    partitions.push_back(
        JsonArray{partition.leader_id, ids_json(partition.replica_nodes), ids_json(partition.isr_nodes)});
  return {{"name", topic.name.value_or("")},
          {"internal", topic.is_internal},
          {"partitions", std::move(partitions)}};
}

}  // namespace millrace::http::api
