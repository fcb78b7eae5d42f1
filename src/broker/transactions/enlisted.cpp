#include "broker/transactions/enlisted.h"

#include "broker/transactions/transactions.h"

namespace millrace::broker {
namespace {

// The transaction's coordinator moving must not read as the group's moving.
protocol::ErrorCode passed_on(protocol::ErrorCode code) {
  using enum protocol::ErrorCode;
  switch (code) {
    case producer_fenced:
      return invalid_producer_epoch;
    case invalid_producer_epoch:
    case invalid_producer_id_mapping:
    case transaction_abortable:
    case invalid_request:
    case unknown_server_error:
      return code;
    default:
      return coordinator_load_in_progress;
  }
}

}  // namespace

void enlist(Shard& owner, const PartitionId& partition, const TransactionClaim& claim,
            std::move_only_function<void(std::expected<Enlisted, protocol::ErrorCode>)> then) {
  owner.transactions().admissions.admit(
      claim, partition,
      [&owner, partition, producer = claim.producer,
       then = std::move(then)](const Admissions::Clearance& clearance) mutable {
        const auto led = owner.replicas().find(partition);
        coordinators::Shard* shard = owner.coordinator_of(partition);
        if (!led || shard == nullptr) return then(std::unexpected(protocol::ErrorCode::not_coordinator));
        if (!clearance) return then(std::unexpected(passed_on(clearance.error())));
        const auto known = (*led)->log().producer(producer.id);
        then(Enlisted{*shard, {producer.id, producer.epoch, known ? known->last_marker : Offset()}});
      });
}

protocol::ErrorCode offset_commit_error(protocol::ErrorCode code, int16_t version) {
  using enum protocol::ErrorCode;
  constexpr int16_t kFirstVersionThatRetriesLoading = 2;
  constexpr int16_t kVersionWithAbortable = 4;
  if (code == transaction_abortable && version != kVersionWithAbortable) return invalid_txn_state;
  if (code == coordinator_load_in_progress && version < kFirstVersionThatRetriesLoading) {
    return coordinator_not_available;
  }
  return code;
}

}  // namespace millrace::broker
