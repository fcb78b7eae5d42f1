#include "controller/configs.h"

#include <algorithm>
#include <set>

#include "broker/api/configs_in_force.h"
#include "broker/api/request.h"
#include "broker/api/topics_outcome.h"
#include "broker/request_memory.h"
#include "config/describe.h"
#include "controller/controller.h"
#include "controller/policy.h"
#include "metadata/topic_name.h"
#include "protocol/alter_configs.h"
#include "protocol/describe_configs.h"
#include "protocol/incremental_alter_configs.h"
#include "protocol/list_config_resources.h"

namespace millrace::broker {
namespace {

using protocol::AlterConfigsRequest;
using protocol::DescribeConfigsRequest;
using protocol::DescribeConfigsResponse;
using protocol::ErrorCode;
using protocol::IncrementalAlterConfigsRequest;
using protocol::ListConfigResourcesRequest;
using protocol::ListConfigResourcesResponse;
using security::Operation;

constexpr int8_t kTopic = 2;
constexpr int8_t kBroker = 4;
constexpr int8_t kBrokerLogger = 8;
constexpr int8_t kClientMetrics = 16;
constexpr int8_t kGroup = 32;

// A request may repeat a resource; a reply names it once.
using Answered = std::set<std::pair<int8_t, std::string_view>>;

Result<config::Resource> resource_of(int8_t type) {
  if (type == kTopic) return config::Resource::topic;
  if (type == kBroker) return config::Resource::broker;
  if (type == kGroup) return config::Resource::group;
  return fail(Errc::invalid_request,
              "Millrace has settings for topics, brokers and groups, not for resource type {}.", type);
}

// ErrorCode::none if the client may, or if the type is none that Kafka knows.
template <Operation operation>
ErrorCode denial_of(int8_t type, const std::string& name, const OnTopic<operation>& on_topic,
                    const OnGroup<operation>& on_group, const OnCluster<operation>& on_cluster) {
  if (type == kTopic && !on_topic(name)) return ErrorCode::topic_authorization_failed;
  if (type == kGroup && !on_group(name)) return ErrorCode::group_authorization_failed;
  if ((type == kBroker || type == kBrokerLogger || type == kClientMetrics) && !on_cluster())
    return ErrorCode::cluster_authorization_failed;
  return ErrorCode::none;
}

using Descriptions = std::vector<config::Description>;

Descriptions with_min_isr(Descriptions settings, const metadata::Topic& topic) {
  const auto lowest = std::min_element(topic.partitions.begin(), topic.partitions.end(),
                                       [](const auto& a, const auto& b) { return a.min_isr < b.min_isr; });
  if (lowest != topic.partitions.end()) {
    show_in_force(settings, controller::kMinIsrSetting, lowest->min_isr, config::Source::topic);
  }
  return settings;
}

Descriptions with_safe_defaults(Descriptions settings, const metadata::Image& image,
                                const config::BrokerConfig& own) {
  const int16_t copies = controller::default_replication_factor(image, own);
  show_in_force(settings, controller::kReplicationFactorSetting, copies, config::Source::static_broker);
  show_in_force(settings, controller::kMinIsrSetting,
                controller::Policy().min_isr_of(static_cast<size_t>(copies)), config::Source::static_broker);
  return settings;
}

Result<Descriptions> settings_of(const Request& request, int8_t type, const std::string& name) {
  const metadata::Image& image = *request.shard.image();
  const config::BrokerConfig& own = request.config();
  const config::DynamicLayers dynamic{image.cluster_configs(), image.broker_configs(own.node_id)};
  MILLRACE_TRY_VALUE(resource, resource_of(type));
  if (resource == config::Resource::topic) {
    MILLRACE_TRY(metadata::check_topic_name(name));
    const metadata::Topic* topic = image.find_topic(name);
    if (topic == nullptr) return fail(Errc::unknown_topic, "Topic '{}' does not exist.", name);
    return with_min_isr(config::describe_topic(own, dynamic, topic->configs), *topic);
  }
  if (resource == config::Resource::group) {
    if (name.empty()) return fail(Errc::invalid_request, "Name the group whose settings you want.");
    return config::describe_group(own, image.group_configs(name));
  }
  MILLRACE_TRY_VALUE(broker, controller::parse_broker_resource(name));
  if (!broker.valid()) return config::describe_cluster_defaults(image.cluster_configs());
  if (broker == own.node_id) return with_safe_defaults(config::describe_broker(own, dynamic), image, own);
  return fail(Errc::invalid_request, "This is broker {}: ask broker {} for its settings.", own.node_id,
              broker);
}

DescribeConfigsResponse::Config to_reply(const config::Description& setting,
                                         const DescribeConfigsRequest& message) {
  DescribeConfigsResponse::Config reply{.name = std::string(setting.name),
                                        .value = setting.value,
                                        .read_only = setting.read_only,
                                        .config_source = std::to_underlying(setting.source),
                                        .is_sensitive = setting.sensitive,
                                        .config_type = std::to_underlying(setting.type),
                                        .documentation = std::nullopt};
  if (message.include_documentation) reply.documentation = setting.help;
  if (message.include_synonyms) {
    for (const auto& [name, value, source] : setting.synonyms) {
      reply.synonyms.push_back({std::string(name), value, std::to_underlying(source)});
    }
  }
  return reply;
}

io::Task<DescribeConfigsResponse> handle_describe_configs(Request& request, DescribeConfigsRequest message,
                                                          OnTopic<Operation::describe_configs> on_topic,
                                                          OnGroup<Operation::describe_configs> on_group,
                                                          OnCluster<Operation::describe_configs> on_cluster) {
  DescribeConfigsResponse response;
  Answered answered;
  for (const auto& [type, name, keys] : message.resources) {
    if (!answered.emplace(type, name).second) continue;
    response.results.push_back({.resource_type = type, .resource_name = name});
    auto& reply = response.results.back();
    if (const ErrorCode denial = denial_of(type, name, on_topic, on_group, on_cluster);
        denial != ErrorCode::none) {
      note_denial(reply, denial);
      continue;
    }
    const auto settings = settings_of(request, type, name);
    note_outcome(reply, settings);
    if (!settings) continue;
    std::set<std::string_view> wanted;
    if (keys) wanted.insert(keys->begin(), keys->end());
    for (const config::Description& setting : *settings) {
      if (wanted.empty() || wanted.contains(setting.name))
        reply.configs.push_back(to_reply(setting, message));
    }
    // Any name is a group's, so only memory bounds their number.
    if (type != kGroup) continue;
    request.weight += reply.configs.size() * protocol::Reader::kElementWeight;
    if (request.weight > request.node().memory->largest_job()) {
      request.close_because =
          "the reply to its DescribeConfigs would take more memory than "
          "queued.max.request.bytes leaves for one request; ask for fewer groups";
      co_return DescribeConfigsResponse();
    }
  }
  co_return response;
}

controller::ConfigChange to_change(config::Resource resource, const AlterConfigsRequest::Resource& wanted) {
  controller::ConfigChange change{.resource = resource, .name = wanted.resource_name, .replaces_all = true};
  for (const auto& [name, value] : wanted.configs)
    change.steps.push_back({name, config::Operation::set, value});
  return change;
}

controller::ConfigChange to_change(config::Resource resource,
                                   const IncrementalAlterConfigsRequest::Resource& wanted) {
  controller::ConfigChange change{.resource = resource, .name = wanted.resource_name};
  for (const auto& [name, operation, value] : wanted.configs) {
    change.steps.push_back({name, static_cast<config::Operation>(operation), value});
  }
  return change;
}

template <typename Message>
io::Task<typename Message::Response> handle_alter(Request& request, Message message,
                                                  OnTopic<Operation::alter_configs> on_topic,
                                                  OnGroup<Operation::alter_configs> on_group,
                                                  OnCluster<Operation::alter_configs> on_cluster) {
  std::vector<ErrorCode> denials;
  std::vector<controller::ConfigChange> changes;
  for (const auto& wanted : message.resources) {
    denials.push_back(denial_of(wanted.resource_type, wanted.resource_name, on_topic, on_group, on_cluster));
    const auto resource = resource_of(wanted.resource_type);
    if (resource && denials.back() == ErrorCode::none) changes.push_back(to_change(*resource, wanted));
  }
  const auto outcomes = co_await request.controller().alter_configs(
      std::move(changes), message.validate_only ? controller::Mode::validate_only : controller::Mode::commit);

  typename Message::Response response;
  Answered answered;
  auto next_outcome = outcomes.begin();
  auto next_denial = denials.begin();
  for (const auto& wanted : message.resources) {
    auto& reply = response.responses.emplace_back();
    reply.resource_type = wanted.resource_type;
    reply.resource_name = wanted.resource_name;
    if (const ErrorCode denial = *next_denial++; denial != ErrorCode::none) {
      note_denial(reply, denial);
    } else {
      const auto resource = resource_of(wanted.resource_type);
      note_outcome(reply, resource ? *next_outcome++ : Result<>(fail(resource.error())));
    }
    if (!answered.emplace(wanted.resource_type, wanted.resource_name).second) response.responses.pop_back();
  }
  co_return response;
}

io::Task<ListConfigResourcesResponse> handle_list_resources(
    Request& request, ListConfigResourcesRequest message,
    OnCluster<Operation::describe_configs> may_describe) {
  if (!may_describe())
    co_return ListConfigResourcesResponse{.error_code = ErrorCode::cluster_authorization_failed};
  std::set<int8_t> types(message.resource_types.begin(), message.resource_types.end());
  // Version 0 asks only for client metrics.
  if (types.empty() && request.version > 0) types = {kTopic, kBroker, kGroup};
  const metadata::Image& image = *request.shard.image();
  ListConfigResourcesResponse response;
  for (const int8_t type : types) {
    if (type == kTopic) {
      for (const metadata::TopicPtr& topic : image.topics())
        response.config_resources.push_back({topic->name, type});
    } else if (type == kBroker) {
      for (const auto& [id, broker] : image.brokers()) {
        response.config_resources.push_back({std::to_string(id.value), type});
      }
    } else if (type == kGroup) {
      for (const auto& group : image.configured_groups())
        response.config_resources.push_back({group->id, type});
    } else if (type != kBrokerLogger && type != kClientMetrics) {
      co_return ListConfigResourcesResponse{.error_code = ErrorCode::unsupported_version};
    }
  }
  co_return response;
}

}  // namespace

std::vector<Api> configs_apis() {
  return {serve<DescribeConfigsRequest, handle_describe_configs>(),
          serve<AlterConfigsRequest, handle_alter<AlterConfigsRequest>>(),
          serve<IncrementalAlterConfigsRequest, handle_alter<IncrementalAlterConfigsRequest>>(),
          serve<ListConfigResourcesRequest, handle_list_resources>()};
}

}  // namespace millrace::broker
