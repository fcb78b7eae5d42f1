#pragma once

#include <functional>
#include <memory>
#include <string>
#include <variant>

#include "coordinators/state_log.h"
#include "coordinators/transactions/transaction.h"
#include "protocol/errors.h"

// What goes into the coordinator of transactions and what comes out, whatever the request's version.
namespace millrace::coordinators {

struct InitProducer {
  int32_t timeout_ms = 0;
};

struct AddPartitions {
  PartitionsByTopic partitions;
};

struct EndTransaction {
  bool commits = false;
  bool bumps_epoch = false;  // KIP-890.
};

struct TransactionCommand {
  std::string transactional_id;
  ProducerIdentity producer;  // For InitProducer, none from a client that has just started.
  std::variant<InitProducer, AddPartitions, EndTransaction> action;
  ProducerId spare_id;  // Never used before, if an earlier verdict asked for one.
};

struct TransactionVerdict {
  protocol::ErrorCode error = protocol::ErrorCode::none;
  ProducerIdentity producer;    // To go on with.
  bool needs_spare_id = false;  // Nothing is settled until the command is sent again with one.

  bool operator==(const TransactionVerdict&) const = default;
};

// A durable decision whose markers have yet to be written.
struct Ending {
  int32_t home = -1;  // Its partition of __transaction_state.
  std::string transactional_id;
  MarkerOrder order;
  PartitionsByTopic partitions;
};

// Writes the markers, and gives up once the pointer has expired.
using EndingSink = std::function<void(std::weak_ptr<const Ending>)>;

}  // namespace millrace::coordinators
