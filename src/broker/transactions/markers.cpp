#include "broker/transactions/markers.h"

#include <algorithm>

#include "base/log.h"
#include "broker/transactions/routing.h"
#include "broker/transactions/transactions.h"

namespace millrace::broker {
namespace {

constexpr int16_t kMarkersVersion = 2;
constexpr int8_t kTransactionVersionThatBumps = 2;
// Shorter than the courier's wait, so that one slow partition does not void the answers of the others.
constexpr io::Millis kMarkerCommitTimeout{3000};
constexpr io::Millis kFirstMarkerPause{5};
constexpr io::Millis kLongestMarkerPause{500};
constexpr int kAttemptsBeforeWarning = 60;

MarkerRequest request_for(const coordinators::MarkerOrder& order) {
  return {.producer_id = order.marker.producer.value,
          .producer_epoch = order.marker.producer_epoch,
          .transaction_result = order.marker.commits,
          .coordinator_epoch = order.marker.coordinator_epoch,
          .transaction_version = order.bumps_epoch ? kTransactionVersionThatBumps : int8_t{0}};
}

protocol::ErrorCode check_marker(const metadata::Image& image, const MarkerRequest& request,
                                 const metadata::Topic* topic, int32_t index) {
  if (request.producer_id < 0 || request.producer_epoch < 0) return protocol::ErrorCode::invalid_request;
  if (!serves_transactions(image)) return protocol::ErrorCode::unsupported_for_message_format;
  if (topic == nullptr || topic->find_partition(index) == nullptr) {
    return protocol::ErrorCode::unknown_topic_or_partition;
  }
  return protocol::ErrorCode::none;
}

// A partition that has seen a later epoch of the producer has seen the end of this transaction.
void strike_off(coordinators::PartitionsByTopic& left, const MarkerResult& result) {
  for (const auto& [name, partitions] : result.topics) {
    const auto topic = left.find(name);
    if (topic == left.end()) continue;
    for (const auto& [index, code] : partitions) {
      if (code == protocol::ErrorCode::none || code == protocol::ErrorCode::invalid_producer_epoch) {
        topic->second.erase(index);
      }
    }
  }
}

}  // namespace

MarkerWrite::MarkerWrite(Shard& shard, const MarkerRequest& request)
    : result_{request.producer_id}, operations_(shard.node().replicas, plan(shard, request)) {}

std::vector<MarkerWrite::Operation> MarkerWrite::plan(Shard& shard, const MarkerRequest& request) {
  const coordinators::MarkerOrder order{{ProducerId(request.producer_id), request.producer_epoch,
                                         request.coordinator_epoch, request.transaction_result},
                                        request.transaction_version >= kTransactionVersionThatBumps};
  std::vector<Operation> operations;
  std::optional<MarkerAttempt> attempt;
  if (request.own_attempt >= 0)
    attempt = {request.coordinator_epoch, request.own_broker_epoch, request.own_attempt};
  for (const auto& [name, indexes, epochs] : request.topics) {
    const metadata::Topic* topic = shard.image()->find_topic(name);
    const bool has_coordinator = name == metadata::kOffsetsTopic || name == metadata::kTransactionsTopic;
    auto& results = result_.topics.emplace_back(name).partitions;
    for (const int32_t index : indexes) {
      const protocol::ErrorCode code = check_marker(*shard.image(), request, topic, index);
      const LeaderEpoch epoch(results.size() < epochs.size() ? epochs[results.size()] : -1);
      results.push_back({index, code});
      if (code == protocol::ErrorCode::none) {
        operations.push_back({{topic->id, index}, &shard.node(), order, has_coordinator, attempt, epoch});
      }
    }
  }
  return operations;
}

io::Future<MarkerWrite::Operation::Answer> MarkerWrite::Operation::start(
    replication::Replicas& replicas) const {
  const auto found = replicas.find(partition, leader_epoch);
  if (!found) return io::ready<Answer>(fail(found.error()));
  // Only a request has an attempt. A marker of this broker's own may come after the shard has closed.
  if (attempt) {
    MarkerFence& fence = node->owner_of(partition).transactions().fence;
    if (!fence.admit(order.marker.producer, *attempt, node->runtime.clock.now()))
      return io::ready<Answer>(fail(Errc::coordinator_fenced, "a retry has overtaken this marker"));
  }
  if (!has_coordinator) return (*found)->append_marker(order.marker, order.bumps_epoch, kMarkerCommitTimeout);

  io::Promise<Answer> promise;
  io::Future<Answer> answer = promise.future();
  coordinators::Reply<Result<>> reply(
      [promise = std::move(promise)](coordinators::Outcome<Result<>> outcome) mutable {
        if (!outcome)
          return promise.set(fail(Errc::not_leader, "the partition's coordinator is not serving"));
        promise.set(*outcome ? Answer() : Answer(fail(outcome->error())));
      });
  if (coordinators::Shard* state = node->owner_of(partition).coordinator_of(partition)) {
    state->end_transaction(order, std::move(reply));
  }
  return answer;
}

io::Task<MarkerResult> MarkerWrite::gather() {
  const std::vector<Operation::Answer> answers = co_await operations_.gather();
  auto next = answers.begin();
  for (auto& topic : result_.topics) {
    for (auto& partition : topic.partitions) {
      if (partition.error_code != protocol::ErrorCode::none) continue;
      if (!*next) partition.error_code = protocol::to_error_code(next->error().code);
      ++next;
    }
  }
  co_return std::move(result_);
}

MarkerSender::MarkerSender(Shard& shard, Done done)
    : shard_(shard),
      done_(std::move(done)),
      courier_(shard, kMarkersVersion, &protocol::WriteTxnMarkersRequest::markers,
               &protocol::WriteTxnMarkersResponse::markers) {}

io::Task<> MarkerSender::deliver(std::weak_ptr<const coordinators::Ending> wanted) {
  if (wanted.expired()) co_return;
  coordinators::Ending left = *wanted.lock();
  io::Millis pause = kFirstMarkerPause;
  for (int attempts = 1; !wanted.expired(); ++attempts) {
    co_await attempt(left.order, left.partitions);
    if (left.partitions.empty()) break;
    if (attempts == kAttemptsBeforeWarning) {
      const auto& [topic, indexes] = *left.partitions.begin();
      log::warn("The transaction of {:?} cannot end until {}-{} takes its marker.", left.transactional_id,
                topic, *indexes.begin());
    }
    co_await io::sleep(std::exchange(pause, std::min(2 * pause, kLongestMarkerPause)));
  }
  if (const auto ending = wanted.lock()) done_(*ending);
}

void MarkerSender::stamp(MarkerRequest& request) {
  const metadata::Image& image = *shard_.image();
  if (const metadata::Broker* self = image.find_broker(shard_.node().config.node_id))
    request.own_broker_epoch = self->epoch.value;
  request.own_attempt = ++attempts_;
  for (auto& [name, indexes, epochs] : request.topics) {
    const metadata::Topic& topic = *image.find_topic(name);
    for (const int32_t index : indexes) epochs.push_back(topic.find_partition(index)->leader_epoch.value);
  }
}

io::Task<> MarkerSender::attempt(const coordinators::MarkerOrder& order,
                                 coordinators::PartitionsByTopic& left) {
  std::map<BrokerId, MarkerRequest> by_leader;
  for (auto& [name, indexes] : left) {
    const metadata::Topic* topic = shard_.image()->find_topic(name);
    std::erase_if(indexes,
                  [&](int32_t index) { return topic == nullptr || topic->find_partition(index) == nullptr; });
    for (const int32_t index : indexes) {
      auto& topics = by_leader.try_emplace(topic->find_partition(index)->leader, request_for(order))
                         .first->second.topics;
      if (topics.empty() || topics.back().name != name) topics.push_back({name});
      topics.back().partition_indexes.push_back(index);
    }
  }

  std::optional<MarkerWrite> here;
  std::vector<io::Future<std::optional<MarkerResult>>> elsewhere;
  for (auto& [leader, request] : by_leader) {
    if (leader == shard_.node().config.node_id) {
      here.emplace(shard_, request);
    } else if (leader.valid()) {
      if (!order.bumps_epoch) stamp(request);
      elsewhere.push_back(courier_.send(leader, std::move(request)));
    }
  }
  if (here) strike_off(left, co_await here->gather());
  for (const auto& pending : elsewhere) {
    if (const std::optional<MarkerResult> result = co_await pending) strike_off(left, *result);
  }
  std::erase_if(left, [](const auto& topic) { return topic.second.empty(); });
}

}  // namespace millrace::broker
