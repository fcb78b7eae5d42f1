#include "sim/cluster/coordinator_route.h"

#include "protocol/find_coordinator.h"
#include "protocol/offset_fetch.h"

namespace millrace::sim {

using protocol::ErrorCode;

io::Task<> CoordinatorRoute::find() {
  const protocol::FindCoordinatorRequest request{.key = key_, .key_type = key_type_};
  while (node_ < 0) {
    const auto reply = co_await client_.call(workload_.any_broker(), request, 3);
    if (reply && reply->body.error_code == ErrorCode::none) {
      node_ = reply->body.node_id;
    } else {
      co_await workload_.back_off();
    }
  }
}

io::Task<> CoordinatorRoute::distrust() {
  node_ = -1;
  return workload_.think(io::Millis(200));
}

bool CoordinatorRoute::is_newest() const {
  const metadata::ImagePtr image = workload_.cluster.broker(node_).image();
  const std::string_view name =
      key_type_ == kGroupKey ? metadata::kOffsetsTopic : metadata::kTransactionsTopic;
  const metadata::Topic* topic = image ? image->find_topic(name) : nullptr;
  return topic != nullptr && workload_.is_newest({topic->id, 0}, topic->partitions[0].leader_epoch);
}

bool is_passing(ErrorCode error) {
  return error == ErrorCode::not_coordinator || error == ErrorCode::coordinator_not_available ||
         error == ErrorCode::coordinator_load_in_progress || error == ErrorCode::concurrent_transactions ||
         error == ErrorCode::request_timed_out || error == ErrorCode::unknown_topic_or_partition;
}

io::Task<std::optional<Offset>> fetch_stable_offset(CoordinatorRoute& route, std::string group) {
  protocol::OffsetFetchRequest request{.group_id = std::move(group), .require_stable = true};
  request.topics = {{.name = kLastingTopic, .partition_indexes = {0}}};
  const auto reply = co_await route.call(request, 7);
  if (!reply || reply->error_code != ErrorCode::none || !route.was_newest()) co_return std::nullopt;
  const auto& answer = reply->topics.at(0).partitions.at(0);
  co_return answer.error_code == ErrorCode::none ? std::optional(Offset(answer.committed_offset))
                                                 : std::nullopt;
}

}  // namespace millrace::sim
