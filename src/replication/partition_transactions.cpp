#include "replication/partition.h"

namespace millrace::replication {

Result<std::optional<TransactionGuard>> Partition::guard_transaction(ProducerId producer,
                                                                     int16_t epoch) const {
  const storage::ProducerView known = log_->producer(producer).value_or(storage::ProducerView());
  if (epoch < known.epoch) {
    return fail(Errc::stale_producer_epoch, "producer {} sent epoch {}, but has reached epoch {}", producer,
                epoch, known.epoch);
  }
  if (known.transaction_start.valid() && epoch == known.epoch) return std::nullopt;
  return TransactionGuard{leader_epoch_, known.last_marker};
}

Result<> Partition::check_transaction(records::BatchView batch,
                                      const std::optional<TransactionGuard>& guard) const {
  if (!batch.is_transactional()) return {};
  MILLRACE_TRY_VALUE(needed, guard_transaction(batch.producer_id(), batch.producer_epoch()));
  if (!needed || needed == guard) return {};
  return fail(Errc::invalid_txn_state, "{} is not part of a running transaction of producer {}", name_,
              batch.producer_id());
}

Result<> Partition::check_marker(const records::Marker& marker, bool bumps_epoch) const {
  const std::optional<storage::ProducerView> known = log_->producer(marker.producer);
  if (!known) return {};
  // A marker of the open transaction's own epoch belongs to the one before. The last epoch cannot be bumped.
  const bool of_earlier_transaction = bumps_epoch && known->transaction_start.valid() &&
                                      marker.producer_epoch == known->epoch && known->epoch < INT16_MAX;
  if (marker.producer_epoch < known->epoch || of_earlier_transaction) {
    return fail(Errc::stale_producer_epoch,
                "a marker of epoch {} comes too late for producer {}, in epoch {}", marker.producer_epoch,
                marker.producer, known->epoch);
  }
  if (marker.coordinator_epoch < known->coordinator_epoch) {
    return fail(Errc::coordinator_fenced, "the coordinator of producer {} has reached epoch {}, past {}",
                marker.producer, known->coordinator_epoch, marker.coordinator_epoch);
  }
  return {};
}

}  // namespace millrace::replication
