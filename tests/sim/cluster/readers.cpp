#include "protocol/fetch.h"
#include "protocol/list_offsets.h"
#include "sim/cluster/workload.h"

namespace millrace::sim {
namespace {

using protocol::ErrorCode;

constexpr size_t kLargestCopiedRead = 16 * 1024;

protocol::FetchRequest fetch_request(Workload& workload, const Route& route, Offset position) {
  return {
      .max_wait_ms = static_cast<int32_t>(route.client.timeout() / io::Millis(2)),
      .min_bytes = 1,
      .topics = {{.topic_id = route.partition.topic,
                  .partitions = {{.partition = route.partition.index,
                                  .current_leader_epoch = route.epoch.value,
                                  .fetch_offset = position.value,
                                  .partition_max_bytes = workload.dice.one_of({500, 1 << 20, 1 << 20})}}}}};
}

std::vector<Batch> batches_of(Workload& workload, const protocol::Records& records) {
  std::vector<Batch> batches;
  for (const records::BatchView batch : records::Batches(std::get<ByteView>(records))) {
    if (!batch.crc_ok())
      workload.cluster.violations().add("wrong-read", "a damaged batch at offset {}", batch.base_offset());
    batches.push_back(Batch::of(batch));
  }
  return batches;
}

// Reads from `position` and moves it on. Returns the replica to read from next, or none after an error.
io::Task<std::optional<int32_t>> fetch(Workload& workload, Route& route, int32_t source, Offset& position,
                                       bool only_committed) {
  protocol::FetchRequest request = fetch_request(workload, route, position);
  request.isolation_level = only_committed ? 1 : 0;
  if (workload.plan.reads_from_followers) request.rack_id = fmt::format("r{}", workload.any_broker());
  const uint64_t flips = workload.cluster.invariants().counts[Event::flipped_bit];
  const auto reply = co_await route.client.call(source, request, 16);
  if (!reply || reply->body.responses.empty()) co_return std::nullopt;
  const auto& answer = reply->body.responses[0].partitions.at(0);
  const bool out_of_range = answer.error_code == ErrorCode::offset_out_of_range;
  if (out_of_range && source == route.leader && workload.is_newest(route.partition, route.epoch))
    workload.history.on_out_of_range(route.partition, position);
  // Damage may never be mended where the other replicas have deleted their copies.
  if (out_of_range || answer.error_code == ErrorCode::kafka_storage_error)
    position = std::max(position, workload.cluster.invariants().ledger(route.partition).deleted_below);
  if (answer.error_code != ErrorCode::none) co_return std::nullopt;
  // The simulated disk has no pages to pin, so a bit can flip in a file range that was checked and is on its
  // way.
  if (std::get<ByteView>(answer.records).size() > kLargestCopiedRead &&
      flips != workload.cluster.invariants().counts[Event::flipped_bit]) {
    co_return std::nullopt;
  }
  const std::vector<Batch> batches = batches_of(workload, answer.records);
  workload.history.on_fetched(route.partition, position, batches);
  if (only_committed)
    workload.transactions.on_read_committed(route.partition, batches, Transactions::aborted_in(answer));
  if (!batches.empty()) position = batches.back().end;
  co_return answer.preferred_read_replica >= 0 ? answer.preferred_read_replica : source;
}

}  // namespace

io::Task<> consume(Workload& workload, std::string topic, int32_t index, bool only_committed) {
  Route route(workload, std::move(topic), index);
  PartitionId partition;
  Offset position;
  std::optional<int32_t> source;
  while (true) {
    const bool last = workload.finishing();
    co_await route.find();
    if (std::exchange(partition, route.partition) != route.partition) position = Offset(0);
    if (!last && workload.dice.one_in(20))
      position = Offset(workload.dice.between(0, static_cast<int32_t>(position.value)));
    source = co_await fetch(workload, route, source.value_or(route.leader), position, only_committed);
    const Ledger& ledger = workload.cluster.invariants().ledger(partition);
    if (source && last && position >= (only_committed ? ledger.stable() : ledger.end())) co_return;
    co_await (source ? workload.think(io::Millis(last ? 0 : 800)) : route.distrust());
  }
}

io::Task<> poll_latest_offset(Workload& workload, int32_t index) {
  constexpr int64_t kLatest = -1;
  Route route(workload, kLastingTopic, index);
  while (true) {
    const bool last = workload.finishing();
    co_await route.find();
    const Offset committed = workload.cluster.invariants().ledger(route.partition).end();
    const protocol::ListOffsetsRequest request{
        .replica_id = -1, .topics = {{route.topic, {{index, route.epoch.value, kLatest}}}}};
    const auto reply = co_await route.client.call(route.leader, request, 7);
    if (!reply || reply->body.topics.at(0).partitions.at(0).error_code != ErrorCode::none) {
      co_await route.distrust();
      continue;
    }
    workload.history.on_latest_offset(
        route.partition, Offset(reply->body.topics[0].partitions[0].offset),
        workload.is_newest(route.partition, route.epoch) ? committed : Offset(0));
    if (last) co_return;
    co_await workload.think(io::Millis(1000));
  }
}

}  // namespace millrace::sim
