#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

#include "broker/api/request.h"

// Finding the partitions that a data request names.
namespace millrace::broker {

inline constexpr size_t kMaxPartitionsPerRequest = 100'000;

// A topic as a request names it: by id from some version on, else by name.
class NamedTopic {
 public:
  // `may(name)` says whether the client may use the topic. One that may not is told the same whether or not a
  // topic has that name.
  template <typename May>
  NamedTopic(const metadata::Image& image, const May& may, std::string_view name, const TopicId& id = {},
             bool by_id = false)
      : topic_(by_id ? image.find_topic(id) : image.find_topic(name)), by_id_(by_id) {
    denied_ = by_id ? topic_ != nullptr && !may(topic_->name) : !may(name);
  }

  bool is_denied() const { return denied_; }

  // Only after partition() has succeeded.
  const metadata::Topic& topic() const { return *topic_; }

  Result<PartitionId> partition(int32_t index) const {
    if (denied_) return fail(Errc::unauthorized, "Topic authorization failed.");
    if (topic_ == nullptr)
      return fail(by_id_ ? Errc::unknown_topic_id : Errc::unknown_topic, "no such topic");
    if (topic_->find_partition(index) == nullptr) {
      return fail(Errc::unknown_topic, "the topic has no partition {}", index);
    }
    return PartitionId{topic_->id, index};
  }

 private:
  const metadata::Topic* topic_;
  bool by_id_;
  bool denied_;
};

// As to_error_code(), where what can be denied is a topic.
inline protocol::ErrorCode partition_error(Errc code) {
  return code == Errc::unauthorized ? protocol::ErrorCode::topic_authorization_failed
                                    : protocol::to_error_code(code);
}

// Work is done, and a name copied, for each partition that a request lists. So a small request could ask for
// a great deal of both; this closes the connection of one that is past what any real client sends.
template <typename Topic>
bool within_limits(Request& request, const std::vector<Topic>& topics, std::string Topic::* name) {
  constexpr size_t kLongestName = 1024;
  size_t partitions = 0;
  for (const Topic& topic : topics) {
    partitions += topic.partitions.size();
    if ((topic.*name).size() > kLongestName)
      request.close_because = fmt::format("it named a topic in over {} bytes", kLongestName);
  }
  if (partitions > kMaxPartitionsPerRequest)
    request.close_because = fmt::format("it listed over {} partitions", kMaxPartitionsPerRequest);
  return !request.close_because;
}

// Tells a client that reached the wrong broker where the leader is, which saves it a Metadata request.
template <typename Response>
void hint_at_leader(const Request& request, const PartitionId& id, Errc error,
                    typename Response::Partition& reply, Response& response) {
  if (error != Errc::not_leader && error != Errc::fenced_leader_epoch) return;
  const metadata::Image& image = *request.shard.image();
  const metadata::Topic* topic = image.find_topic(id.topic);
  const metadata::Partition* state = topic != nullptr ? topic->find_partition(id.index) : nullptr;
  if (state == nullptr || !image.is_live(state->leader)) return;
  // A broker that doubts its own lead must leave the client to ask the others.
  if (error == Errc::not_leader && state->leader == request.node().config.node_id) return;
  const metadata::Broker& leader = *image.find_broker(state->leader);
  const std::optional<io::Address> address = request.address_of(leader);
  if (!address) return;
  reply.current_leader = {leader.id.value, state->leader_epoch.value};
  if (std::ranges::count(response.node_endpoints, leader.id.value, &Response::NodeEndpoint::node_id) == 0) {
    response.node_endpoints.push_back({leader.id.value, address->host, address->port, leader.rack});
  }
}

// Tells the connection if one loop owns the partitions of all `items`, so that it can move there.
template <typename Item>
void note_sole_owner(Request& request, const std::vector<Item>& items) {
  Shard* owner = nullptr;
  for (const Item& item : items) {
    Shard* next = &request.node().owner_of(item.partition);
    if (owner != nullptr && next != owner) return;
    owner = next;
  }
  request.client.sole_owner = owner;
}

}  // namespace millrace::broker
