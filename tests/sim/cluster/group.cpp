// A group without members, which commits offsets and reads them back.
#include "protocol/offset_commit.h"
#include "sim/cluster/coordinator_route.h"

namespace millrace::sim {
namespace {

const std::string kGroup = "group";

io::Task<bool> read_back_and_commit(Workload& workload, CoordinatorRoute& route, Offset offset) {
  const std::optional<Offset> stored = co_await fetch_stable_offset(route, kGroup);
  if (!stored) co_return false;
  workload.history.on_commit_fetched(*stored);
  const protocol::OffsetCommitRequest request{
      .group_id = kGroup,
      .topics = {{.name = kLastingTopic, .partitions = {{.committed_offset = offset.value}}}}};
  workload.history.on_commit_sent(offset);
  const auto reply = co_await route.call(request, 8);
  if (!reply || reply->topics.at(0).partitions.at(0).error_code != protocol::ErrorCode::none) co_return false;
  workload.history.on_commit_acknowledged(offset);
  co_return true;
}

}  // namespace

io::Task<> commit_offsets(Workload& workload) {
  CoordinatorRoute route(workload, kGroupKey, kGroup, workload.draw_timeout());
  for (Offset offset(1);; offset = offset + 1) {
    const bool last = workload.finishing();
    const bool done = co_await read_back_and_commit(workload, route, offset);
    if (done && last) co_return;
    co_await (done ? workload.think(io::Millis(1500)) : route.distrust());
  }
}

}  // namespace millrace::sim
