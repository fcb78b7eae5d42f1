#pragma once

#include <compare>
#include <deque>
#include <expected>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "broker/transactions/courier.h"
#include "broker/transactions/routing.h"

namespace millrace::broker {

// What a write says of the transaction that it belongs to.
struct TransactionClaim {
  std::shared_ptr<const std::string> transactional_id;  // It may be long, and a request has many writes.
  coordinators::ProducerIdentity producer;
  bool adds = false;  // KIP-890: the write itself adds its partition to the transaction.

  std::strong_ordering operator<=>(const TransactionClaim& other) const;
  bool operator==(const TransactionClaim& other) const { return std::is_eq(*this <=> other); }
};

// Lets a transactional write into a partition of one loop only if its coordinator will send a marker there.
class Admissions {
 public:
  // The guard to append with, or why not. The code is the coordinator's, or the partition's.
  using Clearance = std::expected<std::optional<replication::TransactionGuard>, protocol::ErrorCode>;
  using Then = std::move_only_function<void(Clearance)>;

  explicit Admissions(Shard& shard);

  // Calls `then` at once if the transaction is open in the partition. The calls for one producer and one
  // partition keep their order, and a clearance is good until the call returns.
  void admit(const TransactionClaim& claim, const PartitionId& partition, Then then);

 private:
  using LineKey = std::pair<PartitionId, ProducerId>;

  struct Waiting {
    TransactionClaim claim;
    Then then;
  };

  struct Question {
    PartitionId partition;
    io::Promise<protocol::ErrorCode> promise{};
  };

  Clearance look(const TransactionClaim& claim, const PartitionId& id) const;
  io::Task<> serve(LineKey key);
  io::Task<Clearance> clear(TransactionClaim claim, PartitionId partition);
  io::Future<protocol::ErrorCode> ask(const TransactionClaim& claim, const PartitionId& partition);
  io::Task<> send_questions(TransactionClaim claim);

  Shard& shard_;
  std::map<LineKey, std::deque<Waiting>> lines_;
  std::map<TransactionClaim, std::vector<Question>> questions_;  // Of this turn.
  Courier<protocol::AddPartitionsToTxnRequest, Addition, AdditionResult> courier_;
  io::Scope scope_;
};

}  // namespace millrace::broker
