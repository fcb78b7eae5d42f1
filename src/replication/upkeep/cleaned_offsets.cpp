#include "replication/upkeep/cleaned_offsets.h"

#include "replication/upkeep/peer.h"

namespace millrace::replication {
namespace {

using protocol::CleanedOffsetsRequest;

constexpr size_t kPartitionsPerRequest = 1000;

bool is_same_process(const metadata::Image& then, const metadata::Image& now, BrokerId id) {
  const metadata::Broker* before = then.find_broker(id);
  const metadata::Broker* after = now.find_broker(id);
  return before != nullptr && after != nullptr && before->epoch == after->epoch;
}

}  // namespace

io::Task<CleanedOffsets> CleanedOffsets::fetch(const Holdings& holdings,
                                               std::vector<PartitionId> partitions) {
  CleanedOffsets fetched;
  fetched.asked_in_ = holdings.image;
  std::map<BrokerId, std::vector<CleanedOffsetsRequest::Partition>> questions;
  for (const PartitionId& id : partitions) {
    const metadata::Partition* state = state_in(*holdings.image, id);
    if (state == nullptr) continue;
    for (const BrokerId broker : state->replicas) {
      if (broker == holdings.config.node_id) continue;
      questions[broker].push_back(
          {id.topic, id.index, state->leader_epoch.value, metadata::to_numbers(state->replicas)});
    }
  }
  io::Scope asking;
  std::map<BrokerId, io::Future<Answers>> pending;
  for (auto& [broker, asked] : questions) {
    io::Promise<Answers> promise;
    pending.emplace(broker, promise.future());
    asking.spawn(ask(holdings, broker, std::move(asked)), std::move(promise));
  }
  for (const auto& [broker, future] : pending) fetched.answers_[broker] = co_await future;
  co_return fetched;
}

io::Task<CleanedOffsets::Answers> CleanedOffsets::ask(const Holdings& holdings, BrokerId broker,
                                                      std::vector<CleanedOffsetsRequest::Partition> asked) {
  Peer peer(holdings, broker);
  Answers answers;
  for (size_t first = 0; first < asked.size(); first += kPartitionsPerRequest) {
    const auto some = std::span(asked).subspan(first, std::min(kPartitionsPerRequest, asked.size() - first));
    const auto reply = co_await peer.call(CleanedOffsetsRequest{broker.value, {some.begin(), some.end()}});
    if (!reply || reply->body.offsets.size() != some.size()) break;
    for (size_t i = 0; i < some.size(); ++i)
      answers[{some[i].topic_id, some[i].partition}] = Offset(std::max<int64_t>(reply->body.offsets[i], 0));
  }
  co_return answers;
}

Offset CleanedOffsets::everywhere(const Holdings& holdings, Partition& partition) const {
  const metadata::Partition* then = state_in(*asked_in_, partition.id());
  const metadata::Partition* now = state_in(*holdings.image, partition.id());
  // A replica that left and came back is empty; its leaving raised the leader epoch.
  if (then == nullptr || now == nullptr || then->replicas != now->replicas ||
      then->leader_epoch != now->leader_epoch) {
    return Offset(0);
  }
  Offset lowest = partition.log().clean_state().offset;
  for (const BrokerId broker : now->replicas) {
    if (broker == holdings.config.node_id) continue;
    const auto answers = answers_.find(broker);
    if (answers == answers_.end() || !is_same_process(*asked_in_, *holdings.image, broker)) return Offset(0);
    const auto answer = answers->second.find(partition.id());
    if (answer == answers->second.end()) return Offset(0);
    lowest = std::min(lowest, answer->second);
  }
  return lowest;
}

// An asker whose metadata is behind may not know of a new replica. The leader that feeds it does, and says 0.
Offset answer_cleaned_offset(const metadata::Image& image, Partition* partition,
                             const CleanedOffsetsRequest::Partition& asked) {
  if (partition == nullptr || partition->log().failure() != nullptr) return Offset(0);
  const metadata::Partition* state = state_in(image, partition->id());
  const bool agreed = state != nullptr && state->leader_epoch.value == asked.leader_epoch &&
                      state->replicas == metadata::to_broker_ids(asked.replicas);
  return agreed ? partition->log().clean_state().offset : Offset(0);
}

}  // namespace millrace::replication
