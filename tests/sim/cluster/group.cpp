#include "protocol/find_coordinator.h"
#include "protocol/offset_commit.h"
#include "protocol/offset_fetch.h"
#include "sim/cluster/workload.h"

namespace millrace::sim {
namespace {

using protocol::ErrorCode;

const std::string kGroup = "group";

io::Task<int32_t> find_coordinator(Workload& workload, Client& client) {
  const protocol::FindCoordinatorRequest request{.key = kGroup};
  while (true) {
    const auto reply = co_await client.call(workload.any_broker(), request, 3);
    if (reply && reply->body.error_code == ErrorCode::none) co_return reply->body.node_id;
    co_await workload.back_off();
  }
}

// A coordinator that has not heard of its successor answers from the past, as Kafka's does.
bool is_up_to_date(Workload& workload, int32_t coordinator) {
  const metadata::ImagePtr image = workload.cluster.broker(coordinator).image();
  const metadata::Topic* topic = image ? image->find_topic(metadata::kOffsetsTopic) : nullptr;
  return topic != nullptr && workload.is_newest({topic->id, 0}, topic->partitions[0].leader_epoch);
}

io::Task<bool> read_back(Workload& workload, Client& client, int32_t coordinator) {
  const bool up_to_date = is_up_to_date(workload, coordinator);
  protocol::OffsetFetchRequest request{.group_id = kGroup};
  request.topics = {{.name = kLastingTopic, .partition_indexes = {0}}};
  const auto reply = co_await client.call(coordinator, request, 7);
  if (!reply || reply->body.error_code != ErrorCode::none) co_return false;
  const auto& answer = reply->body.topics.at(0).partitions.at(0);
  if (answer.error_code != ErrorCode::none) co_return false;
  if (up_to_date) workload.history.on_commit_fetched(Offset(answer.committed_offset));
  co_return true;
}

io::Task<bool> commit(Workload& workload, Client& client, int32_t coordinator, Offset offset) {
  const protocol::OffsetCommitRequest request{
      .group_id = kGroup,
      .topics = {{.name = kLastingTopic, .partitions = {{.committed_offset = offset.value}}}}};
  workload.history.on_commit_sent(offset);
  const auto reply = co_await client.call(coordinator, request, 8);
  if (!reply || reply->body.topics.at(0).partitions.at(0).error_code != ErrorCode::none) co_return false;
  workload.history.on_commit_acknowledged(offset);
  co_return true;
}

}  // namespace

io::Task<> commit_offsets(Workload& workload) {
  Client client(workload.cluster.client_network(), workload.draw_timeout());
  int32_t coordinator = co_await find_coordinator(workload, client);
  for (Offset offset(1);; offset = offset + 1) {
    const bool last = workload.finishing();
    const bool done = co_await read_back(workload, client, coordinator) &&
                      co_await commit(workload, client, coordinator, offset);
    if (done && last) co_return;
    co_await workload.think(io::Millis(1500));
    if (!done) coordinator = co_await find_coordinator(workload, client);
  }
}

}  // namespace millrace::sim
