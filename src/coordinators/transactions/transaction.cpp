#include "coordinators/transactions/transaction.h"

#include <algorithm>
#include <array>

#include "coordinators/versioned.h"
#include "protocol/transaction_state.h"

namespace millrace::coordinators {
namespace {

using protocol::TransactionLogKey;
using protocol::TransactionLogValue;

constexpr int16_t kKeyVersion = 0;
constexpr int16_t kValueVersion = 1;
constexpr int16_t kProtocolThatBumps = 2;

constexpr std::array<std::string_view, 8> kStatusNames{"Empty",        "Ongoing",          "PrepareCommit",
                                                       "PrepareAbort", "CompleteCommit",   "CompleteAbort",
                                                       "Dead",         "PrepareEpochFence"};

TransactionLogValue value_of(const Transaction& transaction) {
  const bool renumbered = transaction.previous.id != transaction.producer.id;
  TransactionLogValue value{
      .producer_id = transaction.producer.id.value,
      .previous_producer_id = renumbered ? transaction.previous.id.value : -1,
      .producer_epoch = transaction.producer.epoch,
      .transaction_timeout_ms = transaction.timeout_ms,
      .transaction_status = std::to_underlying(transaction.status),
      .transaction_last_update_timestamp_ms = transaction.update_ms,
      .transaction_start_timestamp_ms = transaction.start_ms,
      .client_transaction_version = transaction.bumped_epoch ? kProtocolThatBumps : int16_t{0},
      .own_previous_producer_epoch = transaction.previous.epoch};
  if (transaction.status == TransactionStatus::empty) return value;
  value.transaction_partitions = std::vector<TransactionLogValue::Topic>();
  for (const auto& [topic, indexes] : transaction.partitions) {
    value.transaction_partitions->push_back({topic, {indexes.begin(), indexes.end()}});
  }
  return value;
}

}  // namespace

std::string_view name_of(TransactionStatus status) { return kStatusNames[static_cast<size_t>(status)]; }

bool is_status_name(std::string_view name) { return std::ranges::count(kStatusNames, name) > 0; }

Record transaction_record(const std::string& transactional_id, const Transaction* transaction) {
  Record record{encode_versioned(TransactionLogKey{transactional_id}, kKeyVersion)};
  if (transaction != nullptr) record.value = encode_versioned(value_of(*transaction), kValueVersion);
  return record;
}

Result<std::string> read_transactional_id(ByteView key) {
  MILLRACE_TRY_VALUE(decoded, decode_versioned<TransactionLogKey>(key));
  return std::move(decoded.transactional_id);
}

Result<Transaction> read_transaction(ByteView value) {
  MILLRACE_TRY_VALUE(stored, decode_versioned<TransactionLogValue>(value));
  const TransactionStatus status{stored.transaction_status};
  if (status < TransactionStatus::empty || status > TransactionStatus::complete_abort) {
    return fail(Errc::unsupported, "a transaction has the unknown status {}", stored.transaction_status);
  }
  const bool has_no_epoch_to_end_in =
      status == TransactionStatus::ongoing && stored.producer_epoch == kLastProducerEpoch;
  if (stored.producer_id < 0 || stored.producer_epoch < 0 || has_no_epoch_to_end_in) {
    return fail(Errc::corrupt_file, "a transaction has producer {} in epoch {}", stored.producer_id,
                stored.producer_epoch);
  }
  Transaction transaction{.producer = {ProducerId(stored.producer_id), stored.producer_epoch},
                          .status = status,
                          .timeout_ms = stored.transaction_timeout_ms,
                          .start_ms = stored.transaction_start_timestamp_ms,
                          .update_ms = stored.transaction_last_update_timestamp_ms,
                          .bumped_epoch = stored.client_transaction_version >= kProtocolThatBumps};
  if (stored.own_previous_producer_epoch >= 0) {
    const int64_t id = stored.previous_producer_id >= 0 ? stored.previous_producer_id : stored.producer_id;
    transaction.previous = {ProducerId(id), stored.own_previous_producer_epoch};
  }
  if (!stored.transaction_partitions) return transaction;
  for (const auto& [topic, indexes] : *stored.transaction_partitions) {
    transaction.partitions[topic].insert(indexes.begin(), indexes.end());
  }
  return transaction;
}

}  // namespace millrace::coordinators
