#include "protocol/metadata.h"

#include <algorithm>
#include <map>
#include <set>

#include "broker/api/request.h"
#include "controller/controller.h"
#include "metadata/topic_name.h"
#include "protocol/describe_cluster.h"
#include "protocol/describe_topic_partitions.h"

namespace millrace::broker {
namespace {

using protocol::DescribeClusterRequest;
using protocol::DescribeClusterResponse;
using protocol::DescribeTopicPartitionsRequest;
using protocol::DescribeTopicPartitionsResponse;
using protocol::ErrorCode;
using protocol::MetadataRequest;
using protocol::MetadataResponse;
using security::Operation;
using MayDescribe = OnTopic<Operation::describe>;
using MayDescribeCluster = OnCluster<Operation::describe>;

constexpr int16_t kFirstVersionByTopicId = 12;
constexpr int16_t kFirstVersionWithListenerError = 6;
constexpr int32_t kMaxPartitionsPerPage = 2000;
constexpr int8_t kBrokerEndpoint = 1;
constexpr int8_t kControllerEndpoint = 2;

int32_t cluster_operations(const MayDescribeCluster& may_describe) {
  return may_describe.quietly() ? may_describe.operations() : 0;
}

bool can_reach(const Request& request, const metadata::Image& image, BrokerId id) {
  return image.is_live(id) && image.find_broker(id)->find_endpoint(request.client.listener) != nullptr;
}

// Every broker accepts admin requests, so each names itself, unless it is fenced or about to stop.
int32_t admin_broker(const Request& request, const metadata::Image& image) {
  const BrokerId self = request.config().node_id;
  const auto will_do = [&](BrokerId id) { return image.is_eligible(id) && can_reach(request, image, id); };
  if (will_do(self)) return self.value;
  for (const auto& [id, broker] : image.brokers()) {
    if (will_do(id)) return id.value;
  }
  return can_reach(request, image, self) ? self.value : -1;
}

// Metadata and DescribeTopicPartitions give these fields the same names.
template <typename Reply>
Reply describe_partition(const Request& request, const metadata::Image& image, const metadata::Topic& topic,
                         int32_t index) {
  const metadata::Partition& partition = *topic.find_partition(index);
  const auto is_online = [&](BrokerId broker) {
    return can_reach(request, image, broker) &&
           !request.shard.replicas().is_offline(broker, {topic.id, index});
  };
  Reply reply{.partition_index = index,
              .leader_id = is_online(partition.leader) ? partition.leader.value : -1,
              .leader_epoch = partition.leader_epoch.value,
              .replica_nodes = metadata::to_numbers(partition.replicas),
              .isr_nodes = metadata::to_numbers(partition.isr)};
  for (const BrokerId replica : partition.replicas) {
    if (!is_online(replica)) reply.offline_replicas.push_back(replica.value);
  }
  return reply;
}

MetadataResponse::Topic describe_topic(const Request& request, const metadata::Image& image,
                                       const metadata::Topic& topic) {
  MetadataResponse::Topic reply{
      .name = topic.name, .topic_id = topic.id, .is_internal = metadata::is_internal_topic(topic.name)};
  reply.partitions.reserve(topic.partitions.size());
  for (int32_t index = 0; index < std::ssize(topic.partitions); ++index) {
    auto partition = describe_partition<MetadataResponse::Partition>(request, image, topic, index);
    if (partition.leader_id < 0) {
      const BrokerId leader = topic.find_partition(index)->leader;
      const bool lacks_listener = image.is_live(leader) && !can_reach(request, image, leader);
      partition.error_code = lacks_listener && request.version >= kFirstVersionWithListenerError
                                 ? ErrorCode::listener_not_found
                                 : ErrorCode::leader_not_available;
    }
    reply.partitions.push_back(std::move(partition));
  }
  return reply;
}

ErrorCode error_of_missing(std::string_view name) {
  return metadata::check_topic_name(name) ? ErrorCode::unknown_topic_or_partition
                                          : ErrorCode::invalid_topic_exception;
}

using CreationErrors = std::map<std::string, ErrorCode>;

// Some clients give up on any answer but a finished topic, so the reply waits for the creation.
io::Task<CreationErrors> create_missing(Request& request, const std::vector<MetadataRequest::Topic>& topics,
                                        MayDescribe may_describe, OnCluster<Operation::create> may_create_all,
                                        OnTopic<Operation::create> may_create) {
  CreationErrors errors;
  std::set<std::string_view> missing;
  for (const auto& [id, name] : topics) {
    if (id.valid() || !name || request.shard.image()->find_topic(*name) != nullptr) continue;
    if (!may_describe(*name)) continue;
    if (!may_create_all.quietly() && !may_create(*name)) {
      errors[*name] = ErrorCode::topic_authorization_failed;
    } else if (metadata::check_topic_name(*name)) {
      missing.insert(*name);
    }
  }
  if (missing.empty()) co_return errors;
  const std::vector<std::string> names(missing.begin(), missing.end());
  const auto outcomes = co_await request.controller().ensure_topics(names);
  for (size_t i = 0; i < names.size(); ++i) {
    if (outcomes[i]) continue;
    const Errc cause = outcomes[i].error().code;
    const bool passing = cause == Errc::not_controller || cause == Errc::timed_out;
    errors[names[i]] = passing ? ErrorCode::leader_not_available : protocol::to_error_code(cause);
  }
  co_return errors;
}

std::vector<MetadataResponse::Topic> describe_named(const Request& request, const metadata::Image& image,
                                                    const std::vector<MetadataRequest::Topic>& topics,
                                                    const CreationErrors& creation_errors,
                                                    const MayDescribe& may_describe) {
  std::vector<MetadataResponse::Topic> replies;
  std::set<std::pair<TopicId, std::string_view>> answered;
  for (const auto& [id, name] : topics) {
    const bool by_id = id.valid() || !name;
    if (by_id && request.version < kFirstVersionByTopicId) {
      replies.push_back(
          {.error_code = ErrorCode::invalid_request, .name = name.value_or(""), .topic_id = id});
      continue;
    }
    if (!answered.emplace(id, by_id ? std::string_view() : std::string_view(*name)).second) continue;
    const metadata::Topic* topic = by_id ? image.find_topic(id) : image.find_topic(*name);
    if (by_id ? topic != nullptr && !may_describe(topic->name) : !may_describe(*name)) {
      replies.push_back({.error_code = ErrorCode::topic_authorization_failed,
                         .name = by_id ? std::nullopt : name,
                         .topic_id = id});
    } else if (topic != nullptr) {
      replies.push_back(describe_topic(request, image, *topic));
    } else if (by_id) {
      replies.push_back({.error_code = ErrorCode::unknown_topic_id, .name = std::nullopt, .topic_id = id});
    } else {
      const auto refused = creation_errors.find(*name);
      replies.push_back(
          {.error_code = refused != creation_errors.end() ? refused->second : error_of_missing(*name),
           .name = name,
           .is_internal = metadata::is_internal_topic(*name)});
    }
  }
  return replies;
}

io::Task<MetadataResponse> handle_metadata(Request& request, MetadataRequest message,
                                           MayDescribe may_describe,
                                           OnCluster<Operation::create> may_create_all,
                                           OnTopic<Operation::create> may_create,
                                           MayDescribeCluster may_describe_cluster) {
  const bool wants_all = !message.topics || (request.version == 0 && message.topics->empty());
  CreationErrors creation_errors;
  if (!wants_all && message.allow_auto_topic_creation && request.config().auto_create_topics_enable) {
    creation_errors =
        co_await create_missing(request, *message.topics, may_describe, may_create_all, may_create);
  }

  const metadata::Image& image = *request.shard.image();
  MetadataResponse response{.cluster_id = image.cluster_id(), .controller_id = admin_broker(request, image)};
  for (const auto& [id, broker] : image.brokers()) {
    const auto address = request.address_of(broker);
    if (address && !broker.fenced)
      response.brokers.push_back({id.value, address->host, address->port, broker.rack});
  }
  if (wants_all) {
    for (const metadata::TopicPtr& topic : image.topics()) {
      if (may_describe.quietly(topic->name))
        response.topics.push_back(describe_topic(request, image, *topic));
    }
  } else {
    response.topics = describe_named(request, image, *message.topics, creation_errors, may_describe);
  }
  if (message.include_cluster_authorized_operations)
    response.cluster_authorized_operations = cluster_operations(may_describe_cluster);
  if (message.include_topic_authorized_operations) {
    for (auto& topic : response.topics) {
      if (topic.name && topic.error_code != ErrorCode::topic_authorization_failed)
        topic.topic_authorized_operations = may_describe.operations(*topic.name);
    }
  }
  co_return response;
}

io::Task<DescribeClusterResponse> handle_describe_cluster(Request& request, DescribeClusterRequest message,
                                                          MayDescribeCluster may_describe) {
  if (message.endpoint_type != kBrokerEndpoint) {
    co_return DescribeClusterResponse{
        .error_code = message.endpoint_type == kControllerEndpoint ? ErrorCode::mismatched_endpoint_type
                                                                   : ErrorCode::unsupported_endpoint_type,
        .error_message = "Millrace has only broker endpoints: connect to it as a bootstrap server."};
  }
  const metadata::Image& image = *request.shard.image();
  DescribeClusterResponse response{.cluster_id = image.cluster_id(),
                                   .controller_id = admin_broker(request, image)};
  for (const auto& [id, broker] : image.brokers()) {
    const auto address = request.address_of(broker);
    if (!address || (broker.fenced && !message.include_fenced_brokers)) continue;
    response.brokers.push_back({id.value, address->host, address->port, broker.rack, broker.fenced});
  }
  if (message.include_cluster_authorized_operations)
    response.cluster_authorized_operations = cluster_operations(may_describe);
  co_return response;
}

// One reply's worth of DescribeTopicPartitions.
class Page {
 public:
  Page(const Request& request, const DescribeTopicPartitionsRequest& message, MayDescribe may_describe)
      : request_(request),
        may_describe_(may_describe),
        cursor_(message.cursor.value_or(DescribeTopicPartitionsRequest::Cursor())),
        room_(std::clamp(message.response_partition_limit, 1, kMaxPartitionsPerPage)) {}

  std::string_view first_name() const { return cursor_.topic_name; }
  bool full() const { return response_.next_cursor.has_value(); }
  DescribeTopicPartitionsResponse finish() && { return std::move(response_); }

  void add(std::string_view name) {
    if (room_ == 0) {
      response_.next_cursor = {std::string(name), 0};
      return;
    }
    auto& reply = response_.topics.emplace_back();
    reply.name = name;
    reply.is_internal = metadata::is_internal_topic(name);
    reply.topic_authorized_operations = may_describe_.operations(name);
    const metadata::Image& image = *request_.shard.image();
    const metadata::Topic* topic = image.find_topic(name);
    if (topic == nullptr) {
      reply.error_code = error_of_missing(name);
      return;
    }
    reply.topic_id = topic->id;
    int32_t index = name == first_name() ? cursor_.partition_index : 0;
    for (; index < std::ssize(topic->partitions) && room_ > 0; ++index, --room_) {
      auto partition =
          describe_partition<DescribeTopicPartitionsResponse::Partition>(request_, image, *topic, index);
      partition.eligible_leader_replicas = metadata::to_numbers(topic->find_partition(index)->elr);
      partition.last_known_elr = metadata::to_numbers(topic->find_partition(index)->last_known_elr);
      reply.partitions.push_back(std::move(partition));
    }
    if (index < std::ssize(topic->partitions)) response_.next_cursor = {topic->name, index};
  }

 private:
  const Request& request_;
  const MayDescribe may_describe_;
  const DescribeTopicPartitionsRequest::Cursor cursor_;
  int32_t room_;
  DescribeTopicPartitionsResponse response_;
};

io::Task<DescribeTopicPartitionsResponse> handle_describe_topic_partitions(
    Request& request, DescribeTopicPartitionsRequest message, MayDescribe may_describe) {
  std::set<std::string_view> names;
  for (const auto& topic : message.topics) names.insert(topic.name);
  if (const auto& cursor = message.cursor;
      cursor && (cursor->partition_index < 0 || (!names.empty() && !names.contains(cursor->topic_name)))) {
    DescribeTopicPartitionsResponse refusal;
    for (const auto& topic : message.topics) {
      refusal.topics.push_back({.error_code = ErrorCode::invalid_request, .name = topic.name});
    }
    co_return refusal;
  }

  Page page(request, message, may_describe);
  if (names.empty()) {
    const auto& all = request.shard.image()->topics();
    for (auto topic = all.lower_bound(page.first_name()); topic != all.end() && !page.full(); ++topic) {
      if (may_describe.quietly((*topic)->name)) page.add((*topic)->name);
    }
  }
  std::vector<std::string_view> denied;
  for (auto name = names.lower_bound(page.first_name()); name != names.end() && !page.full(); ++name) {
    if (may_describe(*name)) {
      page.add(*name);
    } else {
      denied.push_back(*name);
    }
  }
  DescribeTopicPartitionsResponse response = std::move(page).finish();
  for (const std::string_view name : denied)
    response.topics.push_back(
        {.error_code = ErrorCode::topic_authorization_failed, .name = std::string(name)});
  co_return response;
}

}  // namespace

std::vector<Api> metadata_apis() {
  return {serve<MetadataRequest, handle_metadata>(), serve<DescribeClusterRequest, handle_describe_cluster>(),
          serve<DescribeTopicPartitionsRequest, handle_describe_topic_partitions>()};
}

}  // namespace millrace::broker
