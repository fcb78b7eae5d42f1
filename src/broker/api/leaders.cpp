#include "broker/api/request.h"
#include "broker/api/topics_outcome.h"
#include "controller/controller.h"
#include "protocol/alter_partition_reassignments.h"
#include "protocol/elect_leaders.h"
#include "protocol/list_partition_reassignments.h"

// Which brokers lead partitions, and which hold them.
namespace millrace::broker {
namespace {

using controller::Election;
using controller::PartitionName;
using protocol::AlterPartitionReassignmentsRequest;
using protocol::AlterPartitionReassignmentsResponse;
using protocol::ElectLeadersRequest;
using protocol::ElectLeadersResponse;
using protocol::ErrorCode;
using protocol::ListPartitionReassignmentsRequest;
using protocol::ListPartitionReassignmentsResponse;
using MayAlter = OnCluster<security::Operation::alter>;

constexpr ErrorCode kDenied = ErrorCode::cluster_authorization_failed;
constexpr const char* kDeniedMessage = "Cluster authorization failed.";

std::vector<PartitionName> lacking_leader(const metadata::Image& image, Election election) {
  std::vector<PartitionName> names;
  for (const metadata::TopicPtr& topic : image.topics()) {
    for (int32_t index = 0; index < std::ssize(topic->partitions); ++index) {
      const metadata::Partition& partition = *topic->find_partition(index);
      const bool will_do = election == Election::unclean || partition.leader == partition.replicas.front();
      if (!will_do || !image.is_live(partition.leader)) names.push_back({topic->name, index});
    }
  }
  return names;
}

// Each item goes to the controller with its topic's name, so a long name must not be multiplied.
std::string bounded(const std::string& topic) {
  constexpr size_t kLongerThanAnyTopic = 250;
  return topic.substr(0, kLongerThanAnyTopic);
}

io::Task<ElectLeadersResponse> elect_all(Request& request, Election election) {
  const std::vector<PartitionName> names = lacking_leader(*request.shard.image(), election);
  const auto outcomes = co_await request.controller().elect_leaders(election, names);
  ElectLeadersResponse response;
  auto& topics = response.replica_election_results;
  for (size_t i = 0; i < names.size(); ++i) {
    if (!outcomes[i] && outcomes[i].error().code == Errc::election_not_needed) continue;
    if (topics.empty() || topics.back().topic != names[i].topic) topics.push_back({.topic = names[i].topic});
    topics.back().partition_result.push_back({.partition_id = names[i].index});
    note_outcome(topics.back().partition_result.back(), outcomes[i]);
  }
  co_return response;
}

// A denial is given for the whole and for each partition, since clients differ in where they look.
ElectLeadersResponse deny(const ElectLeadersRequest& message) {
  ElectLeadersResponse response{.error_code = kDenied};
  if (!message.topic_partitions) return response;
  for (const auto& [topic, indexes] : *message.topic_partitions) {
    auto& replies = response.replica_election_results.emplace_back(topic).partition_result;
    for (const int32_t index : indexes) replies.push_back({index, kDenied, kDeniedMessage});
  }
  return response;
}

AlterPartitionReassignmentsResponse deny(const AlterPartitionReassignmentsRequest& message) {
  AlterPartitionReassignmentsResponse response{.error_code = kDenied, .error_message = kDeniedMessage};
  for (const auto& [topic, partitions] : message.topics) {
    auto& replies = response.responses.emplace_back(topic).partitions;
    for (const auto& partition : partitions)
      replies.push_back({partition.partition_index, kDenied, kDeniedMessage});
  }
  return response;
}

ListPartitionReassignmentsResponse deny(const ListPartitionReassignmentsRequest& message) {
  ListPartitionReassignmentsResponse response{.error_code = kDenied, .error_message = kDeniedMessage};
  if (!message.topics) return response;
  for (const auto& [topic, indexes] : *message.topics) {
    auto& replies = response.topics.emplace_back(topic).partitions;
    for (const int32_t index : indexes) replies.push_back({index});
  }
  return response;
}

io::Task<ElectLeadersResponse> handle_elect_leaders(Request& request, ElectLeadersRequest message,
                                                    MayAlter may_alter) {
  if (!may_alter()) co_return deny(message);
  const auto election = static_cast<Election>(message.election_type);
  if (election != Election::preferred && election != Election::unclean) {
    co_return ElectLeadersResponse{.error_code = ErrorCode::invalid_request};
  }
  if (!message.topic_partitions) co_return co_await elect_all(request, election);

  std::vector<PartitionName> names;
  for (const auto& [topic, indexes] : *message.topic_partitions) {
    for (const int32_t index : indexes) names.push_back({bounded(topic), index});
  }
  const auto outcomes = co_await request.controller().elect_leaders(election, std::move(names));
  ElectLeadersResponse response;
  auto outcome = outcomes.begin();
  for (const auto& [topic, indexes] : *message.topic_partitions) {
    response.replica_election_results.push_back({.topic = topic});
    auto& replies = response.replica_election_results.back().partition_result;
    for (const int32_t index : indexes) {
      replies.push_back({.partition_id = index});
      note_outcome(replies.back(), *outcome++);
    }
  }
  co_return response;
}

io::Task<AlterPartitionReassignmentsResponse> handle_alter_reassignments(
    Request& request, AlterPartitionReassignmentsRequest message, MayAlter may_alter) {
  if (!may_alter()) co_return deny(message);
  std::vector<controller::Reassignment> wanted;
  for (const auto& [topic, partitions] : message.topics) {
    for (const auto& [index, replicas] : partitions) {
      wanted.push_back({{bounded(topic), index}, std::nullopt, message.allow_replication_factor_change});
      if (replicas) wanted.back().replicas = metadata::to_broker_ids(*replicas);
    }
  }
  const auto outcomes = co_await request.controller().alter_reassignments(std::move(wanted));
  AlterPartitionReassignmentsResponse response{.allow_replication_factor_change =
                                                   message.allow_replication_factor_change};
  auto outcome = outcomes.begin();
  for (const auto& [topic, partitions] : message.topics) {
    response.responses.push_back({.name = topic});
    auto& replies = response.responses.back().partitions;
    for (const auto& partition : partitions) {
      replies.push_back({.partition_index = partition.partition_index});
      note_outcome(replies.back(), *outcome++);
    }
  }
  co_return response;
}

void list_if_moving(const metadata::Topic& topic, int32_t index,
                    ListPartitionReassignmentsResponse& response) {
  const metadata::Partition* partition = topic.find_partition(index);
  if (partition == nullptr || !partition->reassigning()) return;
  auto& topics = response.topics;
  if (topics.empty() || topics.back().name != topic.name) topics.push_back({.name = topic.name});
  topics.back().partitions.push_back({index, metadata::to_numbers(partition->replicas),
                                      metadata::to_numbers(partition->adding),
                                      metadata::to_numbers(partition->removing)});
}

io::Task<ListPartitionReassignmentsResponse> handle_list_reassignments(
    Request& request, ListPartitionReassignmentsRequest message,
    OnCluster<security::Operation::describe> may_describe) {
  if (!may_describe()) co_return deny(message);
  const metadata::Image& image = *request.shard.image();
  ListPartitionReassignmentsResponse response;
  if (!message.topics) {
    for (const metadata::TopicPtr& topic : image.topics()) {
      for (int32_t index = 0; index < std::ssize(topic->partitions); ++index)
        list_if_moving(*topic, index, response);
    }
    co_return response;
  }
  for (const auto& [name, indexes] : *message.topics) {
    const metadata::Topic* topic = image.find_topic(name);
    if (topic == nullptr) continue;
    for (const int32_t index : indexes) list_if_moving(*topic, index, response);
  }
  co_return response;
}

}  // namespace

std::vector<Api> leaders_apis() {
  return {serve<ElectLeadersRequest, handle_elect_leaders>(),
          serve<AlterPartitionReassignmentsRequest, handle_alter_reassignments>(),
          serve<ListPartitionReassignmentsRequest, handle_list_reassignments>()};
}

}  // namespace millrace::broker
