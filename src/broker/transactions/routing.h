#pragma once

#include <optional>
#include <string_view>
#include <utility>

#include "broker/shard.h"
#include "coordinators/shard.h"
#include "coordinators/transactions/coordinator.h"
#include "protocol/add_partitions_to_txn.h"

// Takes work to the shard that holds a transactional id, on this broker. It runs on that shard's loop,
// perhaps after the caller is gone, so it must own what it reads.
namespace millrace::broker {

// Until then a broker of the cluster may be one that knows nothing of them.
inline bool serves_transactions(const metadata::Image& image) {
  return image.level() >= metadata::kTransactionsLevel;
}

// The id's partition of __transaction_state. Its topic is not valid until transactions are served and that
// exists.
PartitionId home_of_transaction(const metadata::Image& image, std::string_view transactional_id);
// Not valid if there is none.
BrokerId leader_of(const metadata::Image& image, const PartitionId& partition);

// On the loop that owns `home`: calls `work(coordinator, step, reply)`, or else refuses `reply`.
template <typename T, typename Work>
void submit_to_transactions(Shard& owner, const PartitionId& home, coordinators::Reply<T> reply, Work work) {
  coordinators::Shard* shard = owner.coordinator_of(home);
  if (shard == nullptr) return reply.refuse(coordinators::Refusal::not_coordinator);
  shard->submit(std::move(reply),
                [work = std::move(work)](coordinators::StateMachine& machine, coordinators::Step& step,
                                         coordinators::Reply<T> held) mutable {
                  work(static_cast<coordinators::TransactionCoordinator&>(machine), step, std::move(held));
                });
}

// The same from any loop.
template <typename T, typename Work>
io::Future<coordinators::Outcome<T>> ask_transactions(const Node& node, const PartitionId& home, Work work) {
  using Answer = coordinators::Outcome<T>;
  Shard& owner = node.owner_of(home);
  return io::ask<Answer>(
      owner.loop(), [&owner, home, work = std::move(work)](io::Promise<Answer> promise) mutable {
        coordinators::Reply<T> reply(
            [promise = std::move(promise)](Answer outcome) mutable { promise.set(std::move(outcome)); });
        submit_to_transactions(owner, home, std::move(reply), std::move(work));
      });
}

// Gets a producer id if the coordinator asks for one. A refusal becomes the verdict's error.
io::Task<coordinators::TransactionVerdict> run_command(Shard& shard,
                                                       coordinators::TransactionCommand command);

using Addition = protocol::AddPartitionsToTxnRequest::Transaction;
using AdditionResult = protocol::AddPartitionsToTxnResponse::Transaction;

// Adds the partitions, or only verifies that they were added. The answer lists them as they were given.
io::Future<AdditionResult> add_partitions_here(Shard& shard, Addition addition);

template <typename CodeOf>
AdditionResult result_by_partition(const Addition& addition, const CodeOf& code_of) {
  AdditionResult result{addition.transactional_id};
  for (const auto& topic : addition.topics) {
    auto& results = result.topic_results.emplace_back(topic.name).results_by_partition;
    for (const int32_t index : topic.partitions) results.push_back({index, code_of(topic.name, index)});
  }
  return result;
}

inline AdditionResult uniform_result(const Addition& addition, protocol::ErrorCode code) {
  return result_by_partition(addition, [code](const std::string&, int32_t) { return code; });
}

}  // namespace millrace::broker
