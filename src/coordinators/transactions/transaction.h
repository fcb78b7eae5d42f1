#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "coordinators/state_machine.h"

// What is kept for a transactional id, and its record in __transaction_state.
namespace millrace::coordinators {

struct ProducerIdentity {
  ProducerId id;
  int16_t epoch = -1;

  auto operator<=>(const ProducerIdentity&) const = default;
};

// No client is given this epoch: it is left for the marker that fences the one before.
inline constexpr int16_t kLastProducerEpoch = INT16_MAX;

// The numbers are stored.
enum class TransactionStatus : int8_t {
  empty = 0,
  ongoing = 1,
  prepare_commit = 2,
  prepare_abort = 3,
  complete_commit = 4,
  complete_abort = 5,
};

std::string_view name_of(TransactionStatus status);
// Kafka has two more, which no transaction here is ever in.
bool is_status_name(std::string_view name);

using PartitionsByTopic = std::map<std::string, std::set<int32_t>, std::less<>>;

struct Transaction {
  ProducerIdentity producer;
  // What the same client had before, if it may not have heard of the change: its retries carry this.
  ProducerIdentity previous;
  TransactionStatus status = TransactionStatus::empty;
  int32_t timeout_ms = 0;
  int64_t start_ms = -1;
  int64_t update_ms = 0;
  PartitionsByTopic partitions;
  bool bumped_epoch = false;  // It ended in a later epoch than it was written in.

  bool operator==(const Transaction&) const = default;

  // Decided, and waiting for its markers.
  bool is_ending() const {
    return status == TransactionStatus::prepare_commit || status == TransactionStatus::prepare_abort;
  }
  bool is_committed() const {
    return status == TransactionStatus::prepare_commit || status == TransactionStatus::complete_commit;
  }
};

// Without a transaction, the record that forgets the id.
Record transaction_record(const std::string& transactional_id, const Transaction* transaction);
Result<std::string> read_transactional_id(ByteView key);
Result<Transaction> read_transaction(ByteView value);

}  // namespace millrace::coordinators
