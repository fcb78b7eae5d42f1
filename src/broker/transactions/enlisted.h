#pragma once

#include <expected>
#include <functional>
#include <utility>

#include "broker/api/refusal.h"
#include "broker/transactions/admissions.h"
#include "coordinators/shard.h"

// Lets a coordinator write records of its own, such as a group's offsets, inside a producer's transaction.
namespace millrace::broker {

struct Enlisted {
  coordinators::Shard& shard;
  coordinators::TransactionalWriter writer;
};

// On the loop that owns `partition`: calls `then` once the transaction is known to have that partition. What
// it is given is good until it returns.
void enlist(Shard& owner, const PartitionId& partition, const TransactionClaim& claim,
            std::move_only_function<void(std::expected<Enlisted, protocol::ErrorCode>)> then);

// From any loop: runs `work(machine, step, reply)`, which may fill Step::in_transaction, in the shard of
// `partition`. It runs on that shard's loop, perhaps after the caller is gone, so it must own what it reads.
template <typename T, typename Work>
io::Future<std::expected<T, protocol::ErrorCode>> write_in_transaction(const Node& node,
                                                                       const PartitionId& partition,
                                                                       TransactionClaim claim, Work work) {
  using Answer = std::expected<T, protocol::ErrorCode>;
  Shard& owner = node.owner_of(partition);
  return io::ask<Answer>(owner.loop(), [&owner, partition, claim = std::move(claim),
                                        work = std::move(work)](io::Promise<Answer> promise) mutable {
    enlist(owner, partition, claim,
           [promise = std::move(promise),
            work = std::move(work)](std::expected<Enlisted, protocol::ErrorCode> enlisted) mutable {
             if (!enlisted) return promise.set(std::unexpected(enlisted.error()));
             coordinators::Reply<T> reply(
                 [promise = std::move(promise)](coordinators::Outcome<T> outcome) mutable {
                   if (!outcome) return promise.set(std::unexpected(error_code_of(outcome.error())));
                   promise.set(std::move(*outcome));
                 });
             enlisted->shard.submit_in_transaction(enlisted->writer, std::move(reply), std::move(work));
           });
  });
}

// What a TxnOffsetCommit of `version` is told for an error of write_in_transaction().
protocol::ErrorCode offset_commit_error(protocol::ErrorCode code, int16_t version);

}  // namespace millrace::broker
