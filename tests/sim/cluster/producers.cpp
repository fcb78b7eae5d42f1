#include <deque>

#include "protocol/init_producer_id.h"
#include "sim/cluster/requests.h"
#include "sim/cluster/workload.h"

namespace millrace::sim {
namespace {

using protocol::ErrorCode;

constexpr int32_t kMaxInFlight = 5;
constexpr io::Millis kPace(1200);

struct Write {
  Tag tag;
  SharedBytes batch;
  bool acknowledged = false;
};

Write draw_write(Workload& workload, BatchSpec& spec) { return {spec.tag, draw_batch(workload, spec)}; }

// Pipelines those that have not been acknowledged. Returns whether all now are.
io::Task<bool> send(Workload& workload, Route& route, std::deque<Write>& writes, int16_t acks) {
  client::Connection* connection = co_await route.client.connect(route.leader);
  if (connection == nullptr) co_return false;
  const bool spread = workload.dice.one_in(2);
  const io::Duration timeout = route.client.timeout();
  std::vector<std::pair<Write*, io::Task<Result<client::Reply<protocol::ProduceResponse>>>>> in_flight;
  for (Write& write : writes) {
    if (write.acknowledged) continue;
    if (spread && !in_flight.empty()) co_await io::sleep(workload.dice.up_to(2 * workload.plan.latency));
    workload.history.on_sent(write.tag);
    const auto request = produce_request(route.partition, write.batch, acks, timeout * 3 / 4);
    if (acks == 0) {
      connection->send(request, kProduceVersion);
    } else {
      in_flight.emplace_back(&write, connection->call(request, kProduceVersion, timeout));
    }
  }
  bool all = true;
  for (auto& [write, pending] : in_flight) {
    if (const auto reply = co_await pending) {
      const auto& answer = reply->body.responses.at(0).partition_responses.at(0);
      log::debug("write {} with acks={} to broker {}: {}, offset {}", write->tag, acks, route.leader,
                 name(answer.error_code), answer.base_offset);
      workload.history.on_answered(write->tag, answer.error_code, Offset(answer.base_offset));
      write->acknowledged = answer.error_code == ErrorCode::none;
    }
    all &= write->acknowledged;
  }
  co_return all;
}

io::Task<ProducerId> get_producer_id(Workload& workload, Client& client) {
  while (true) {
    const auto reply = co_await client.call(workload.any_broker(), protocol::InitProducerIdRequest{}, 4);
    if (reply && reply->body.error_code == ErrorCode::none) co_return ProducerId(reply->body.producer_id);
    co_await workload.back_off();
  }
}

}  // namespace

// A few keys change often, and the others so seldom that a tombstone is their last record for long.
SharedBytes draw_batch(Workload& workload, BatchSpec& spec) {
  Dice& dice = workload.dice;
  spec.records = dice.one_of({1, 1, 2, 5});
  spec.value_size = dice.one_in(100) ? 20'000 : dice.one_of<size_t>({8, 8, 100});
  spec.codec =
      dice.one_in(10) ? dice.one_of({records::Codec::snappy, records::Codec::lz4}) : records::Codec::none;
  spec.updates.clear();
  while (workload.plan.compacts && std::ssize(spec.updates) < spec.records)
    spec.updates.push_back({fmt::format("k{}", dice.between(0, dice.one_of({3, 30}))), dice.one_in(4)});
  return make_batch(spec, workload.cluster.world().wall_ms());
}

// Retries for ever, with at most five batches sent since the oldest that is not acknowledged.
io::Task<> produce_idempotently(Workload& workload, std::string topic, int32_t index) {
  Route route(workload, std::move(topic), index);
  std::deque<Write> window;
  PartitionId partition;
  BatchSpec next{};
  while (true) {
    const bool last = workload.finishing();
    co_await route.find();
    // Now and then the application restarts.
    if (std::exchange(partition, route.partition) != route.partition ||
        (window.empty() && workload.dice.one_in(20))) {
      window.clear();
      next.producer = co_await get_producer_id(workload, route.client);
      next.sequence = 0;
    }
    for (int32_t more = workload.dice.one_of({1, 1, 2, kMaxInFlight});
         more > 0 && std::ssize(window) < kMaxInFlight; --more) {
      next.tag = workload.history.begin_write(partition, -1, next.producer);
      window.push_back(draw_write(workload, next));
      next.sequence += next.records;
    }
    const bool done = co_await send(workload, route, window, -1);
    while (!window.empty() && window.front().acknowledged) window.pop_front();
    if (done && last) co_return;
    co_await (done ? workload.think(kPace) : route.distrust());
  }
}

io::Task<> produce_without_retries(Workload& workload, std::string topic, int32_t index) {
  Route route(workload, std::move(topic), index);
  while (true) {
    const bool last = workload.finishing();
    co_await route.find();
    const auto acks = workload.dice.one_of<int16_t>({-1, 0, 1, 1, 1});
    std::deque<Write> writes;
    for (int32_t more = workload.dice.one_of({1, 1, 3}); more > 0; --more) {
      BatchSpec spec{workload.history.begin_write(route.partition, acks)};
      writes.push_back(draw_write(workload, spec));
    }
    const bool done = co_await send(workload, route, writes, acks);
    if (done && last && acks != 0) co_return;
    co_await (done ? workload.think(kPace) : route.distrust());
  }
}

}  // namespace millrace::sim
