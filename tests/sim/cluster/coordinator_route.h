#pragma once

#include <optional>
#include <string>

#include "sim/cluster/workload.h"

namespace millrace::sim {

// One client's way to the coordinator of a group or a transactional id.
class CoordinatorRoute {
 public:
  CoordinatorRoute(Workload& workload, int8_t key_type, std::string key, io::Duration timeout)
      : workload_(workload),
        client_(workload.cluster.client_network(), timeout),
        key_type_(key_type),
        key_(std::move(key)) {}

  // One attempt. Without an answer, the request may yet arrive at any time.
  template <typename Request>
  io::Task<std::optional<typename Request::Response>> call(Request request, int16_t version) {
    co_await find();
    sent_at_ = workload_.cluster.world().now();
    was_newest_ = is_newest();
    auto reply = co_await client_.call(node_, request, version);
    if (reply) co_return std::move(reply->body);
    node_ = -1;
    co_return std::nullopt;
  }

  // Looks for the coordinator again before the next call, after a pause.
  io::Task<> distrust();

  // Of the last call. A coordinator that has not heard of its successor answers from the past, as Kafka's
  // does.
  bool was_newest() const { return was_newest_; }
  io::Instant sent_at() const { return sent_at_; }

 private:
  io::Task<> find();
  bool is_newest() const;

  Workload& workload_;
  Client client_;
  const int8_t key_type_;
  const std::string key_;
  int32_t node_ = -1;
  bool was_newest_ = false;
  io::Instant sent_at_;
};

// Whether the same request may succeed later, at this coordinator or the next.
bool is_passing(protocol::ErrorCode error);

// The group's offset in partition 0 of the lasting topic, if the newest coordinator gives it.
io::Task<std::optional<Offset>> fetch_stable_offset(CoordinatorRoute& route, std::string group);

}  // namespace millrace::sim
