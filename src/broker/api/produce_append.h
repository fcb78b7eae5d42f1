#pragma once

#include <expected>
#include <memory>
#include <optional>
#include <string>

#include "broker/shard.h"
#include "protocol/errors.h"

// What a Produce does on the loop that owns a partition: operations for replication::Scatter.
namespace millrace::broker {

struct Append {
  using Answer = Result<replication::Appended>;

  PartitionId partition;
  SharedBytes batch;
  replication::Acks acks;
  io::Duration timeout;
  bool producer_is_new;  // If the partition does not know the producer, the batch must be its first.

  io::Future<Answer> start(replication::Replicas& replicas,
                           std::optional<replication::TransactionGuard> guard = std::nullopt);
};

// A Produce that has a transactional id.
struct TransactionalProduce {
  const Node& node;
  std::string transactional_id;
  int16_t version;
};

struct TransactionalAppend {
  // A coordinator's refusals have codes of their own.
  struct Failure : Error {
    protocol::ErrorCode told;
  };
  using Answer = std::expected<replication::Appended, Failure>;

  PartitionId partition;
  Append append;
  std::shared_ptr<const TransactionalProduce> request;

  io::Future<Answer> start(replication::Replicas& replicas);
};

}  // namespace millrace::broker
