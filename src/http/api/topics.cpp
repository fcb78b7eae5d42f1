// The calls about one topic.
#include "client/admin/topics.h"

#include "client/admin/configs.h"
#include "client/producer/partitioning.h"
#include "client/requests.h"
#include "http/api/look.h"
#include "protocol/produce.h"
#include "records/builder.h"

namespace millrace::http::api {
namespace {

constexpr size_t kMostConfigs = 200;
constexpr size_t kMostHeaders = 1000;
constexpr io::Duration kTimeToCreate = std::chrono::seconds(30);
constexpr io::Millis kTimeToReplicate(8000);
// Later versions name topics by id.
constexpr client::Versions kProduceVersions{.min = 3, .max = 12};

records::NullableBytes view_of(const std::optional<Bytes>& bytes) {
  return bytes ? records::NullableBytes(*bytes) : std::nullopt;
}

SharedBytes batch_of(const Arguments& arguments, const std::optional<Bytes>& key, int64_t now) {
  std::vector<std::pair<std::string, std::optional<Bytes>>> given;
  for (const Argument& header : arguments["headers"].items(kMostHeaders)) {
    const std::vector<Argument> parts = header.tuple(2);
    given.emplace_back(parts[0].text(), parts[1].bytes_or_null());
  }
  std::vector<records::Header> headers;
  headers.reserve(given.size());
  for (const auto& [name, value] : given) headers.push_back({name, view_of(value)});
  return records::BatchBuilder()
      .add(now, view_of(key), view_of(arguments["value"].bytes_or_null()), headers)
      .build();
}

int32_t choose_partition(const Layout::Topic& topic, const std::optional<Bytes>& key, io::Random& random) {
  const size_t count = topic.partitions.size();
  if (key) return static_cast<int32_t>(client::producer::partition_of_key(as_text(*key), count));
  size_t index = random.below(count);
  for (size_t tried = 0; tried < count && topic.partitions[index].leader_id < 0; ++tried)
    index = (index + 1) % count;
  return static_cast<int32_t>(index);
}

// One try, since a second might write the record twice.
io::Task<Outcome<int64_t>> append(Session& session, BrokerId leader, TopicPartition partition,
                                  SharedBytes batch) {
  const std::string about = client::subject(partition);
  if (!leader.valid()) co_return client::failure(client::refusal(ErrorCode::leader_not_available, about));
  protocol::ProduceRequest request{.acks = -1, .timeout_ms = kTimeToReplicate.count()};
  request.topic_data.push_back(
      {.name = partition.topic, .partition_data = {{partition.partition, std::move(batch)}}});
  const auto reply =
      co_await client::ask_once(session.cluster(), leader, request, kProduceVersions, client::Lane::data);
  if (!reply) co_return client::failure(reply.error());
  if (reply->responses.empty() || reply->responses[0].partition_responses.empty())
    co_return client::failure(client::Kind::refused, "{}: its leader left it out", about);
  const auto& answer = reply->responses[0].partition_responses[0];
  if (answer.error_code == ErrorCode::none) co_return answer.base_offset;
  co_return client::failure(client::refusal(answer.error_code, about, answer.error_message));
}

}  // namespace

Answer describe_topic(Session& session, const Arguments& arguments) {
  const std::string name = arguments["name"].name();
  if (arguments.fault()) co_return refuse(*arguments.fault());
  const Expected<Layout::Topic> topic = co_await topic_named(session, name);
  if (!topic) co_return refuse(topic.error());
  explain::Survey survey(session.cluster());
  const explain::Leaders leaders = leaders_of(*topic);
  // Both only rise, so asking for the start first keeps them in order.
  const auto starts = co_await explain::records_at(survey, leaders, kBeginning);
  const auto ends = co_await explain::records_at(survey, leaders, kEnd);
  JsonArray extents;
  for (const Layout::Partition& partition : topic->partitions) {
    const auto start = starts.find({name, partition.partition_index});
    const auto end = ends.find({name, partition.partition_index});
    const bool is_known = start != starts.end() && end != ends.end();
    extents.push_back(
        is_known ? Json(JsonArray{offset_json(start->second.offset), offset_json(end->second.offset)})
                 : Json());
  }
  JsonObject described = layout_json(*topic);
  described["extents"] = std::move(extents);
  co_return described;
}

Answer describe_configs(Session& session, const Arguments& arguments) {
  const std::string name = arguments["topic"].name();
  if (arguments.fault()) co_return refuse(*arguments.fault());
  client::Attempts attempts(session.context());
  const auto described =
      co_await client::admin::describe_configs(session.cluster(), Resource::topic, name, attempts);
  if (!described) co_return pass_on(described.error());
  JsonArray configs;
  for (const Config& config : *described)
    configs.push_back(JsonObject{
        {"name", config.name}, {"value", json::or_null(config.value)}, {"overridden", config.overridden}});
  co_return JsonObject{{"configs", std::move(configs)}};
}

Answer find_offsets(Session& session, const Arguments& arguments) {
  const std::string name = arguments["topic"].name();
  const int64_t time = arguments["time"].number(0, INT64_MAX);
  if (arguments.fault()) co_return refuse(*arguments.fault());
  const Expected<Layout::Topic> topic = co_await topic_named(session, name);
  if (!topic) co_return refuse(topic.error());
  explain::Survey survey(session.cluster());
  const explain::Leaders leaders = leaders_of(*topic);
  // The end is asked for first, so that a record which comes between the two questions is not skipped.
  const auto ends = co_await explain::records_at(survey, leaders, kEnd);
  const auto firsts = co_await explain::records_at(survey, leaders, time);
  JsonArray offsets;
  for (const Layout::Partition& partition : topic->partitions) {
    const auto end = ends.find({name, partition.partition_index});
    const auto first = firsts.find({name, partition.partition_index});
    const bool is_known = end != ends.end() && first != firsts.end();
    offsets.push_back(is_known ? offset_json((first->second.offset >= 0 ? first : end)->second.offset)
                               : Json());
  }
  co_return JsonObject{{"offsets", std::move(offsets)}};
}

Answer create_topic(Session& session, const Arguments& arguments) {
  NewTopic topic{arguments["name"].name()};
  if (const Argument count = arguments["partitions"]; !count.is_null())
    topic.partitions = static_cast<int32_t>(count.number(1, INT32_MAX));
  if (const Argument count = arguments["replicas"]; !count.is_null())
    topic.replicas = static_cast<int16_t>(count.number(1, INT16_MAX));
  for (const auto& [name, value] : arguments["configs"].members(kMostConfigs))
    topic.configs[name] = value.text();
  if (arguments.fault()) co_return refuse(*arguments.fault());
  // It has connections of its own, so that the session's other calls do not wait behind it.
  client::Cluster cluster(session.context(), /*creates_topics=*/false);
  client::Attempts attempts(session.context(), kTimeToCreate);
  const Outcome<> made = co_await client::admin::create_topic(cluster, std::move(topic), attempts);
  if (!made) co_return pass_on(made.error());
  co_return JsonObject();
}

Answer produce(Session& session, const Arguments& arguments) {
  const client::Context& context = session.context();
  const std::string name = arguments["topic"].name();
  const std::optional<Bytes> key = arguments["key"].bytes_or_null();
  int32_t partition = arguments["partition"].is_null() ? -1 : arguments["partition"].partition();
  SharedBytes batch = batch_of(arguments, key, context.clock.wall_ms());
  if (arguments.fault()) co_return refuse(*arguments.fault());
  const Expected<Layout::Topic> topic = co_await topic_named(session, name);
  if (!topic) co_return refuse(topic.error());
  if (partition < 0) partition = choose_partition(*topic, key, context.random);
  if (const Expected<> exists = check_partition(*topic, partition); !exists) co_return refuse(exists.error());
  const BrokerId leader(topic->partitions[static_cast<size_t>(partition)].leader_id);
  const Outcome<int64_t> offset = co_await append(session, leader, {name, partition}, std::move(batch));
  if (offset) co_return JsonObject{{"partition", partition}, {"offset", offset_json(*offset)}};
  Failure failure = pass_on(offset.error()).error();
  if (failure.status == Status::unavailable && leader.valid())
    failure.message += "; the record may have been written";
  co_return refuse(std::move(failure));
}

}  // namespace millrace::http::api
