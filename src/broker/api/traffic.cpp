// What handlers count, and DescribeTraffic, which tells it.

#include "broker/api/traffic.h"

#include <algorithm>

#include "broker/api/request.h"
#include "broker/counters.h"
#include "broker/lag.h"
#include "protocol/describe_traffic.h"

namespace millrace::broker {
namespace {

using protocol::DescribeTrafficRequest;
using protocol::DescribeTrafficResponse;
using protocol::MeasureLagRequest;
using protocol::MeasureLagResponse;
using security::Operation;

// A topic may have been deleted while its request was under way, and nothing would remove its entry again.
Traffic& traffic_of(Shard& shard, const TopicId& topic) {
  Counters& counters = shard.counters();
  if (const auto found = counters.topics.find(topic); found != counters.topics.end()) return found->second;
  return shard.image()->find_topic(topic) != nullptr ? counters.topics[topic] : counters.retired;
}

protocol::TrafficCounts counts_of(const Traffic& traffic) {
  return {traffic.in.bytes,  traffic.in.records,  traffic.in.parts,
          traffic.out.bytes, traffic.out.records, traffic.out.parts};
}

io::Task<Counters> add_up_loops(const Node& node) {
  std::vector<io::Future<Counters>> copies;
  copies.reserve(node.shards.size());
  for (Shard* shard : node.shards)
    copies.push_back(io::run_on(shard->loop(), [shard] { return shard->counters(); }));
  Counters all;
  for (const auto& copy : copies) all += co_await copy;
  co_return all;
}

io::Task<DescribeTrafficResponse> handle_describe_traffic(Request& request, DescribeTrafficRequest message,
                                                          OnCluster<Operation::describe> may_see_all,
                                                          OnTopic<Operation::describe> may_describe) {
  const Node& node = request.node();
  const Counters counters = co_await add_up_loops(node);
  DescribeTrafficResponse response{
      .broker_id = node.config.node_id.value,
      .started_ms = node.started_ms,
      .uptime_ms = std::chrono::floor<io::Millis>(node.runtime.clock.now() - node.started).count(),
      .whole = may_see_all.quietly()};
  if (message.topics) std::ranges::sort(*message.topics);
  Traffic visible;
  for (const metadata::TopicPtr& topic : request.shard.image()->topics()) {
    const bool wanted = !message.topics || std::ranges::binary_search(*message.topics, topic->name);
    if ((!wanted && response.whole) || !may_describe.quietly(topic->name)) continue;
    const auto found = counters.topics.find(topic->id);
    if (found == counters.topics.end()) continue;
    visible += found->second;
    if (wanted) response.topics.push_back({topic->name, topic->id, counts_of(found->second)});
  }
  response.total = counts_of(response.whole ? counters.total() : visible);
  if (response.whole) {
    response.requests = 0;
    for (const ApiCounts& api : counters.apis) response.requests += api.latency.count();
    response.connections = counters.connections;
  }
  co_return response;
}

io::Task<MeasureLagResponse> handle_measure_lag(Request& request, MeasureLagRequest message, BrokersOnly) {
  co_return MeasureLagResponse{co_await measure_backlogs(request.node(), std::move(message.positions))};
}

}  // namespace

Traffic& Traffic::operator+=(const Traffic& other) {
  in += other.in;
  out += other.out;
  return *this;
}

Counters::Counters() : apis(served_apis().size() + 1) {}

void Counters::retire(const TopicId& topic) {
  if (const auto entry = topics.extract(topic)) retired += entry.mapped();
}

Traffic Counters::total() const {
  Traffic all = retired;
  for (const auto& [id, traffic] : topics) all += traffic;
  return all;
}

Counters& Counters::operator+=(const Counters& other) {
  for (size_t api = 0; api < apis.size(); ++api) {
    apis[api].latency += other.apis[api].latency;
    apis[api].request_bytes += other.apis[api].request_bytes;
    apis[api].response_bytes += other.apis[api].response_bytes;
  }
  for (const auto& [kind, count] : other.errors) errors[kind] += count;
  for (const auto& [id, traffic] : other.topics) topics[id] += traffic;
  retired += other.retired;
  bytes_to_followers += other.bytes_to_followers;
  throttled_requests += other.throttled_requests;
  throttled_ms += other.throttled_ms;
  connections += other.connections;
  return *this;
}

void count_error(Request& request, protocol::ErrorCode error) {
  ++request.shard.counters().errors[{request.api_key, error}];
}

void count_produced(Request& request, const TopicId& topic, size_t bytes, int64_t records) {
  traffic_of(request.shard, topic).in.add(bytes, records);
}

void count_fetched(Request& request, const TopicId& topic, std::string_view name, size_t bytes,
                   int64_t records) {
  Shard& shard = request.shard;
  if (request.from_broker) {
    shard.counters().bytes_to_followers += static_cast<int64_t>(bytes);
    return;
  }
  const metadata::Topic* named = topic.valid() ? nullptr : shard.image()->find_topic(name);
  traffic_of(shard, named != nullptr ? named->id : topic).out.add(bytes, records);
}

std::vector<Api> traffic_apis() {
  return {serve<DescribeTrafficRequest, handle_describe_traffic>(),
          serve<MeasureLagRequest, handle_measure_lag>()};
}

}  // namespace millrace::broker
