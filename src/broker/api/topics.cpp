#include <algorithm>
#include <map>
#include <set>

#include "broker/api/configs_in_force.h"
#include "broker/api/request.h"
#include "broker/api/topics_outcome.h"
#include "config/describe.h"
#include "controller/controller.h"
#include "controller/policy.h"
#include "protocol/create_partitions.h"
#include "protocol/create_topics.h"
#include "protocol/delete_topics.h"

// A name that a request repeats is refused, and answered once: clients expect one reply for each.
namespace millrace::broker {
namespace {

using controller::Mode;
using protocol::CreatePartitionsRequest;
using protocol::CreatePartitionsResponse;
using protocol::CreateTopicsRequest;
using protocol::CreateTopicsResponse;
using protocol::DeleteTopicsRequest;
using protocol::DeleteTopicsResponse;
using protocol::ErrorCode;
using security::Operation;

constexpr int16_t kFirstVersionWithTopicConfigs = 5;
constexpr int16_t kFirstVersionWithDeletionDisabled = 3;

// Answers the topics that `may` denies, and takes them out of `topics`.
template <typename Topic, typename Reply, typename May>
void answer_denied(std::vector<Topic>& topics, std::vector<Reply>& replies, const May& may) {
  std::map<std::string, size_t> positions;
  std::erase_if(topics, [&](const Topic& topic) {
    if (may(topic.name)) return false;
    const auto [position, fresh] = positions.try_emplace(topic.name, replies.size());
    if (fresh) {
      note_denial(replies.emplace_back(topic.name));
    } else {
      note_outcome(replies[position->second],
                   Result<>(fail(Errc::invalid_request, "The request names it twice.")));
    }
    return true;
  });
}

controller::NewTopic to_new_topic(const CreateTopicsRequest::Topic& wanted) {
  controller::NewTopic topic{wanted.name, wanted.num_partitions, wanted.replication_factor};
  for (const auto& [partition, brokers] : wanted.assignments) {
    topic.assignments.push_back({partition, metadata::to_broker_ids(brokers)});
  }
  for (const auto& [name, value] : wanted.configs) topic.settings.push_back({name, value});
  return topic;
}

void describe_created(const Request& request, const controller::CreatedTopic& created,
                      CreateTopicsResponse::Topic& reply) {
  reply.num_partitions = created.partitions;
  reply.replication_factor = created.replication_factor;
  const metadata::Image& image = *request.shard.image();
  const config::DynamicLayers dynamic{image.cluster_configs(),
                                      image.broker_configs(request.config().node_id)};
  auto settings = config::describe_topic(request.config(), dynamic, created.configs);
  const controller::Policy policy = controller::Policies(image, request.config()).of(created.configs);
  show_in_force(settings, controller::kMinIsrSetting,
                policy.min_isr_of(static_cast<size_t>(created.replication_factor)), config::Source::topic);
  for (config::Description& setting : settings) {
    reply.configs->push_back({std::string(setting.name), std::move(setting.value), setting.read_only,
                              std::to_underlying(setting.source), setting.sensitive});
  }
}

io::Task<CreateTopicsResponse> handle_create_topics(Request& request, CreateTopicsRequest message,
                                                    OnCluster<Operation::create> may_create_all,
                                                    OnTopic<Operation::create> may_create,
                                                    OnTopic<Operation::describe_configs> may_see_configs) {
  CreateTopicsResponse response;
  if (!may_create_all.quietly()) answer_denied(message.topics, response.topics, may_create);
  std::vector<controller::NewTopic> topics;
  topics.reserve(message.topics.size());
  for (const auto& wanted : message.topics) topics.push_back(to_new_topic(wanted));
  const auto outcomes = co_await request.controller().create_topics(
      std::move(topics), message.validate_only ? Mode::validate_only : Mode::commit);

  std::set<std::string_view> answered;
  for (size_t i = 0; i < outcomes.size(); ++i) {
    if (!answered.insert(message.topics[i].name).second) continue;
    CreateTopicsResponse::Topic reply{.name = message.topics[i].name};
    note_outcome(reply, outcomes[i]);
    if (outcomes[i] && request.version >= kFirstVersionWithTopicConfigs) {
      reply.topic_id = outcomes[i]->id;
      if (may_see_configs.quietly(reply.name)) {
        describe_created(request, *outcomes[i], reply);
      } else {
        reply.topic_config_error_code = ErrorCode::topic_authorization_failed;
      }
    }
    response.topics.push_back(std::move(reply));
  }
  co_return response;
}

// Nothing if the controller is to decide. A client that may describe a topic may know whether it exists.
std::optional<DeleteTopicsResponse::Topic> refuse_deletion(const metadata::Image& image,
                                                           const controller::TopicName& named,
                                                           const OnTopic<Operation::remove>& may_delete,
                                                           const OnTopic<Operation::describe>& may_see) {
  if (named.name.has_value() == named.id.valid()) return std::nullopt;
  DeleteTopicsResponse::Topic reply{.name = named.name, .topic_id = named.id};
  const metadata::Topic* topic = named.name ? image.find_topic(*named.name) : image.find_topic(named.id);
  if (!named.name && topic == nullptr) {
    note_outcome(reply,
                 Result<>(fail(Errc::unknown_topic_id, "No topic has the id {}.", named.id.to_string())));
    return reply;
  }
  const std::string& name = named.name ? *named.name : topic->name;
  const bool sees = named.name ? may_see(name) : may_see.quietly(name);
  if ((sees || !named.name) && may_delete(name)) return std::nullopt;
  if (sees) reply.name = name;
  note_denial(reply);
  if (sees && topic == nullptr)
    note_outcome(reply, Result<>(fail(Errc::unknown_topic, "Topic '{}' does not exist.", name)));
  return reply;
}

io::Task<DeleteTopicsResponse> handle_delete_topics(Request& request, DeleteTopicsRequest message,
                                                    OnCluster<Operation::remove> may_delete_all,
                                                    OnTopic<Operation::remove> may_delete,
                                                    OnTopic<Operation::describe> may_see) {
  std::vector<controller::TopicName> topics;
  topics.reserve(message.topic_names.size() + message.topics.size());
  for (std::string& name : message.topic_names) topics.push_back({std::move(name)});
  for (auto& [name, id] : message.topics) topics.push_back({std::move(name), id});
  DeleteTopicsResponse response;
  std::set<std::pair<std::optional<std::string>, TopicId>> answered;
  if (request.config().delete_topic_enable && !may_delete_all.quietly()) {
    std::erase_if(topics, [&](const controller::TopicName& named) {
      auto refusal = refuse_deletion(*request.shard.image(), named, may_delete, may_see);
      if (refusal && answered.emplace(named.name, named.id).second) response.responses.push_back(*refusal);
      return refusal.has_value();
    });
  }

  const auto outcomes = co_await request.controller().delete_topics(topics);
  for (size_t i = 0; i < outcomes.size(); ++i) {
    if (!answered.emplace(topics[i].name, topics[i].id).second) continue;
    const controller::TopicName& topic = outcomes[i] ? *outcomes[i] : topics[i];
    DeleteTopicsResponse::Topic reply{.name = topic.name, .topic_id = topic.id};
    note_outcome(reply, outcomes[i]);
    if (reply.error_code == ErrorCode::topic_deletion_disabled &&
        request.version < kFirstVersionWithDeletionDisabled) {
      reply.error_code = ErrorCode::invalid_request;
    }
    response.responses.push_back(std::move(reply));
  }
  co_return response;
}

controller::TopicGrowth to_growth(const CreatePartitionsRequest::Topic& wanted) {
  controller::TopicGrowth growth{wanted.name, wanted.count};
  if (!wanted.assignments) return growth;
  growth.assignments.emplace();
  for (const auto& assignment : *wanted.assignments) {
    growth.assignments->push_back(metadata::to_broker_ids(assignment.broker_ids));
  }
  return growth;
}

io::Task<CreatePartitionsResponse> handle_create_partitions(Request& request, CreatePartitionsRequest message,
                                                            OnTopic<Operation::alter> may_alter) {
  CreatePartitionsResponse response;
  answer_denied(message.topics, response.results, may_alter);
  std::vector<controller::TopicGrowth> topics;
  topics.reserve(message.topics.size());
  for (const auto& wanted : message.topics) topics.push_back(to_growth(wanted));
  const auto outcomes = co_await request.controller().grow_topics(
      std::move(topics), message.validate_only ? Mode::validate_only : Mode::commit);

  std::set<std::string_view> answered;
  for (size_t i = 0; i < outcomes.size(); ++i) {
    if (!answered.insert(message.topics[i].name).second) continue;
    response.results.push_back({.name = message.topics[i].name});
    note_outcome(response.results.back(), outcomes[i]);
  }
  co_return response;
}

}  // namespace

std::vector<Api> topics_apis() {
  return {serve<CreateTopicsRequest, handle_create_topics>(),
          serve<DeleteTopicsRequest, handle_delete_topics>(),
          serve<CreatePartitionsRequest, handle_create_partitions>()};
}

}  // namespace millrace::broker
