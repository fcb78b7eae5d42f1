// A transactional producer, in the older protocol or in the one that bumps the epoch with each transaction.
#include <deque>

#include "protocol/add_offsets_to_txn.h"
#include "protocol/add_partitions_to_txn.h"
#include "protocol/end_txn.h"
#include "protocol/init_producer_id.h"
#include "protocol/txn_offset_commit.h"
#include "sim/cluster/coordinator_route.h"

namespace millrace::sim {
namespace {

using protocol::ErrorCode;

ErrorCode error_in(const auto& response) { return response.error_code; }
ErrorCode error_in(const protocol::AddPartitionsToTxnResponse& response) {
  return response.results_by_topic_v3_and_below.at(0).results_by_partition.at(0).partition_error_code;
}
ErrorCode error_in(const protocol::TxnOffsetCommitResponse& response) {
  return response.topics.at(0).partitions.at(0).error_code;
}

bool is_fenced(ErrorCode error) {
  return error == ErrorCode::producer_fenced || error == ErrorCode::invalid_producer_epoch;
}

class Transactor {
 public:
  Transactor(Workload& workload, int32_t number)
      : workload_(workload),
        dice_(workload.dice),
        checker_(workload.transactions),
        group_(fmt::format("pipeline-{}", number)),
        id_(group_),
        coordinator_(workload, kTransactionKey, id_, workload.draw_timeout()),
        group_coordinator_(workload, kGroupKey, group_, workload.draw_timeout()) {
    for (int32_t index = 0; index < workload.plan.partitions; ++index)
      routes_.emplace_back(workload, kLastingTopic, index);
  }

  io::Task<> run() {
    co_await start_session();
    for (bool done = false; !done;) {
      const bool last = workload_.finishing();
      number_ = checker_.begin(group_);
      const bool committed = co_await run_transaction(last);
      if (must_restart_ || dice_.one_in(15)) co_await start_session();
      co_await read_back_offset();
      done = last && committed;
      co_await workload_.think(io::Millis(400));
    }
  }

 private:
  struct Session {
    ProducerId producer;
    int16_t epoch = -1;
    bool bumps = false;
    std::map<int32_t, int32_t> sequences;  // By partition.
  };

  void count(Event event) { ++workload_.cluster.invariants().counts[event]; }

  // The older protocol cannot tell a late request from one of the next transaction; a new epoch can.
  void on_unanswered() { must_restart_ |= !session_.bumps; }

  // Until there is an answer that a retry would not change.
  template <typename Request>
  io::Task<typename Request::Response> insist(CoordinatorRoute& route, Request request, int16_t version) {
    while (true) {
      auto reply = co_await route.call(request, version);
      log::debug("{} in transaction {} of producer {}/{}: {}", name(Request::kApiKey), number_,
                 session_.producer, session_.epoch, reply ? name(error_in(*reply)) : "no answer");
      if (reply && !is_passing(error_in(*reply))) co_return std::move(*reply);
      if (!reply) on_unanswered();
      co_await route.distrust();
    }
  }

  io::Task<> start_session() {
    const protocol::InitProducerIdRequest request{.transactional_id = id_,
                                                  .transaction_timeout_ms = dice_.one_of({2000, 10'000})};
    const auto reply = co_await insist(coordinator_, request, 5);
    if (reply.error_code != ErrorCode::none)
      workload_.cluster.violations().add("no-progress", "{} cannot start: {}", id_, name(reply.error_code));
    session_ = {ProducerId(reply.producer_id), reply.producer_epoch, dice_.one_in(2)};
    must_restart_ = false;
    late_end_.reset();
  }

  // Returns whether its commit was acknowledged.
  io::Task<bool> run_transaction(bool must_commit) {
    bool whole = true;
    for (int32_t left = dice_.one_of({1, 2, 2, 4}); whole && left > 0; --left) {
      whole = co_await write(dice_.between(0, workload_.plan.partitions - 1));
      if (dice_.one_in(3)) co_await workload_.think(io::Millis(300));
    }
    if (whole && dice_.one_in(2)) whole = co_await send_offset();
    if (late_end_ && dice_.one_in(4)) co_await coordinator_.call(*late_end_, 5);
    const int32_t fate = must_commit ? 100 : dice_.between(0, 99);
    if (fate < 5) {
      abandon();
    } else if (fate < 12) {
      co_await commit_as_zombie();
    } else {
      co_return co_await end(whole && fate >= 35);
    }
    co_return false;
  }

  io::Task<bool> write(int32_t index) {
    if (!session_.bumps) {
      const protocol::AddPartitionsToTxnRequest request{.v3_and_below_transactional_id = id_,
                                                        .v3_and_below_producer_id = session_.producer.value,
                                                        .v3_and_below_producer_epoch = session_.epoch,
                                                        .v3_and_below_topics = {{kLastingTopic, {index}}}};
      if (error_in(co_await insist(coordinator_, request, 3)) != ErrorCode::none) co_return false;
    }
    co_return co_await produce(index);
  }

  io::Task<bool> produce(int32_t index) {
    Route& route = routes_[static_cast<size_t>(index)];
    co_await route.find();
    BatchSpec spec{.tag = workload_.history.begin_write(route.partition, -1, session_.producer),
                   .producer = session_.producer,
                   .sequence = session_.sequences[index],
                   .producer_epoch = session_.epoch,
                   .transactional = true};
    checker_.on_write(number_, route.partition, spec.tag);
    auto request =
        produce_request(route.partition, draw_batch(workload_, spec), -1, route.client.timeout() * 3 / 4);
    request.transactional_id = id_;
    request.topic_data[0].name = kLastingTopic;
    session_.sequences[index] += spec.records;
    for (int32_t attempts = dice_.one_of({1, 5, 20}); attempts > 0; --attempts) {
      co_await route.find();
      workload_.history.on_sent(spec.tag);
      const auto reply =
          co_await route.client.call(route.leader, request, session_.bumps ? kProduceVersion : 11);
      if (reply) {
        const auto& answer = reply->body.responses.at(0).partition_responses.at(0);
        log::debug("write {} in transaction {} to broker {}: {}, offset {}", spec.tag, number_, route.leader,
                   name(answer.error_code), answer.base_offset);
        workload_.history.on_answered(spec.tag, answer.error_code, Offset(answer.base_offset));
        if (answer.error_code == ErrorCode::none) co_return true;
        if (is_fenced(answer.error_code)) break;
      }
      co_await route.distrust();
    }
    on_unanswered();
    co_return false;
  }

  io::Task<bool> send_offset() {
    if (!session_.bumps) {
      const protocol::AddOffsetsToTxnRequest request{id_, session_.producer.value, session_.epoch, group_};
      if (error_in(co_await insist(coordinator_, request, 3)) != ErrorCode::none) co_return false;
    }
    checker_.on_offset_sent(number_);
    const protocol::TxnOffsetCommitRequest request{
        .transactional_id = id_,
        .group_id = group_,
        .producer_id = session_.producer.value,
        .producer_epoch = session_.epoch,
        .topics = {{.name = kLastingTopic, .partitions = {{.committed_offset = number_}}}}};
    co_return error_in(co_await insist(group_coordinator_, request, session_.bumps ? 5 : 4)) ==
        ErrorCode::none;
  }

  protocol::EndTxnRequest end_request(bool commits) const {
    return {id_, session_.producer.value, session_.epoch, commits};
  }

  io::Task<bool> end(bool commits) {
    if (commits) checker_.on_commit_asked(number_);
    const auto reply = co_await insist(coordinator_, end_request(commits), session_.bumps ? 5 : 4);
    if (reply.error_code != ErrorCode::none) {
      must_restart_ = true;
      co_return false;
    }
    checker_.on_ended(number_, commits);
    count(!commits ? Event::abort : session_.bumps ? Event::newer_commit : Event::older_commit);
    if (session_.bumps) {
      late_end_ = end_request(commits);
      session_ = {ProducerId(reply.producer_id), reply.producer_epoch, true};
    }
    co_return commits;
  }

  // Nobody uses its id again, so only the timeout can end the transaction.
  void abandon() {
    count(Event::abandoned_transaction);
    id_ = fmt::format("{}-after-{}", group_, number_);
    must_restart_ = true;
  }

  // A successor starts, and this instance goes on as if it had not.
  io::Task<> commit_as_zombie() {
    Session zombie = session_;
    co_await start_session();
    std::swap(session_, zombie);
    if (dice_.one_in(2)) co_await produce(dice_.between(0, workload_.plan.partitions - 1));
    const auto reply = co_await insist(coordinator_, end_request(true), session_.bumps ? 5 : 4);
    if (reply.error_code == ErrorCode::none) checker_.on_ended(number_, true);
    if (is_fenced(reply.error_code)) count(Event::fencing);
    session_ = std::move(zombie);
  }

  io::Task<> read_back_offset() {
    while (true) {
      if (const std::optional<Offset> offset = co_await fetch_stable_offset(group_coordinator_, group_))
        co_return checker_.on_offset_fetched(number_, offset->value);
      co_await group_coordinator_.distrust();
    }
  }

  Workload& workload_;
  Dice& dice_;
  Transactions& checker_;
  const std::string group_;
  std::string id_;  // The state topic has one partition, so all ids have one coordinator.
  CoordinatorRoute coordinator_, group_coordinator_;
  std::deque<Route> routes_;
  Session session_;
  Transactions::Number number_ = 0;
  bool must_restart_ = false;
  std::optional<protocol::EndTxnRequest> late_end_;  // Of the transaction before, to arrive during this one.
};

}  // namespace

io::Task<> transact(Workload& workload, int32_t number) {
  Transactor transactor(workload, number);
  co_await transactor.run();
}

}  // namespace millrace::sim
