// What each command does to a transactional id. CONCURRENT_TRANSACTIONS makes the command wait for markers.
#include "coordinators/transactions/coordinator.h"

namespace millrace::coordinators {
namespace {

using protocol::ErrorCode;
using enum TransactionStatus;

constexpr TransactionVerdict kTooLarge{ErrorCode::unknown_server_error};
constexpr TransactionVerdict kNeedsSpareId{.needs_spare_id = true};

ErrorCode check_is_current(const Transaction* transaction, const ProducerIdentity& producer) {
  if (transaction == nullptr || transaction->producer.id != producer.id) {
    return ErrorCode::invalid_producer_id_mapping;
  }
  const bool current = transaction->producer == producer && producer.epoch != kLastProducerEpoch;
  return current ? ErrorCode::none : ErrorCode::producer_fenced;
}

bool is_retry_by(const Transaction& transaction, const ProducerIdentity& producer) {
  return producer.id.valid() && transaction.previous == producer;
}

// With no partitions there are no markers to wait for.
TransactionStatus decided_status(const Transaction& transaction, bool commits) {
  if (transaction.partitions.empty()) return commits ? complete_commit : complete_abort;
  return commits ? prepare_commit : prepare_abort;
}

bool holds_all(const PartitionsByTopic& held, const PartitionsByTopic& wanted) {
  for (const auto& [topic, indexes] : wanted) {
    const auto found = held.find(topic);
    for (const int32_t index : indexes) {
      if (found == held.end() || !found->second.contains(index)) return false;
    }
  }
  return true;
}

}  // namespace

TransactionVerdict TransactionCoordinator::decide(Step& step, const TransactionCommand& command,
                                                  const InitProducer& init) {
  Transaction next{.previous = command.producer, .timeout_ms = init.timeout_ms};
  if (Slot* slot = find_slot(command.transactional_id)) {
    const Transaction& known = slot->transaction;
    const bool retry = is_retry_by(known, command.producer);
    if (command.producer.id.valid() && !retry &&
        check_is_current(&known, command.producer) != ErrorCode::none) {
      return {ErrorCode::producer_fenced};
    }
    if (known.status == ongoing) {
      if (!end_in_next_epoch(step, *slot, false, command.producer)) return kTooLarge;
      return decide(step, command, init);
    }
    if (known.is_ending()) return {ErrorCode::concurrent_transactions};
    const int epoch = known.producer.epoch + (retry ? 0 : 1);
    if (epoch < kLastProducerEpoch) next.producer = {known.producer.id, static_cast<int16_t>(epoch)};
  } else if (const auto lack = settings_.capacity->lack_of(Capacity::Kind::transactional_id)) {
    step.notes.push_back(
        fmt::format("The new transactional id {:.255} is refused. {}", command.transactional_id, *lack));
    return {ErrorCode::policy_violation};
  }
  if (!next.producer.id.valid()) {
    if (!command.spare_id.valid()) return kNeedsSpareId;
    next.producer = {command.spare_id, 0};
  }
  return store(step, command.transactional_id, next) ? TransactionVerdict{.producer = next.producer}
                                                     : kTooLarge;
}

TransactionVerdict TransactionCoordinator::decide(Step& step, const TransactionCommand& command,
                                                  const AddPartitions& add) {
  const Transaction* known = find(command.transactional_id);
  if (const ErrorCode error = check_is_current(known, command.producer); error != ErrorCode::none)
    return {error};
  if (known->is_ending()) return {ErrorCode::concurrent_transactions};
  if (known->status == ongoing && holds_all(known->partitions, add.partitions)) return {};

  Transaction next = known->status == ongoing ? *known
                                              : Transaction{.producer = known->producer,
                                                            .status = ongoing,
                                                            .timeout_ms = known->timeout_ms,
                                                            .start_ms = step.wall_ms};
  for (const auto& [topic, indexes] : add.partitions)
    next.partitions[topic].insert(indexes.begin(), indexes.end());
  return store(step, command.transactional_id, std::move(next)) ? TransactionVerdict() : kTooLarge;
}

TransactionVerdict TransactionCoordinator::decide(Step& step, const TransactionCommand& command,
                                                  const EndTransaction& end) {
  Slot* slot = find_slot(command.transactional_id);
  if (slot == nullptr) return {ErrorCode::invalid_producer_id_mapping};
  if (!end.bumps_epoch) return end_in_same_epoch(step, *slot, command.producer, end.commits);

  const Transaction& known = slot->transaction;
  if (known.status != empty && is_retry_by(known, command.producer)) {
    // A commit that lost the race with the timeout gets the code from which applications recover.
    if (known.is_committed() != end.commits)
      return {end.commits ? ErrorCode::producer_fenced : ErrorCode::invalid_txn_state};
    return hand_out_next_epoch(step, *slot, command.spare_id);
  }
  if (const ErrorCode error = check_is_current(&known, command.producer); error != ErrorCode::none)
    return {error};
  if (known.is_ending()) return {ErrorCode::concurrent_transactions};
  // A client cannot know whether a write that failed has opened a transaction, so it may always abort.
  if (known.status != ongoing && end.commits) return {ErrorCode::invalid_txn_state};
  if (!end_in_next_epoch(step, *slot, end.commits, command.producer)) return kTooLarge;
  return hand_out_next_epoch(step, *slot, command.spare_id);
}

TransactionVerdict TransactionCoordinator::end_in_same_epoch(Step& step, Slot& slot,
                                                             const ProducerIdentity& producer, bool commits) {
  const Transaction& known = slot.transaction;
  if (const ErrorCode error = check_is_current(&known, producer); error != ErrorCode::none) return {error};
  if (known.status == ongoing) {
    Transaction next = known;
    next.status = decided_status(known, commits);
    if (!store(step, *slot.id, std::move(next))) return kTooLarge;
  }
  if (known.status == empty || known.is_committed() != commits) return {ErrorCode::invalid_txn_state};
  return {.producer = producer};
}

bool TransactionCoordinator::end_in_next_epoch(Step& step, Slot& slot, bool commits,
                                               ProducerIdentity previous) {
  Transaction next = slot.transaction;
  if (next.status != ongoing) next.start_ms = step.wall_ms;
  next.status = decided_status(next, commits);
  next.previous = previous;
  ++next.producer.epoch;
  next.bumped_epoch = true;
  return store(step, *slot.id, std::move(next));
}

// When the epochs are used up the producer gets a new id, once the old one's markers are written.
TransactionVerdict TransactionCoordinator::hand_out_next_epoch(Step& step, Slot& slot, ProducerId spare_id) {
  if (slot.transaction.producer.epoch == kLastProducerEpoch) {
    if (slot.transaction.is_ending()) return {ErrorCode::concurrent_transactions};
    if (!spare_id.valid()) return kNeedsSpareId;
    Transaction next = slot.transaction;
    next.producer = {spare_id, 0};
    if (!store(step, *slot.id, std::move(next))) return kTooLarge;
  }
  return {.producer = slot.transaction.producer};
}

std::expected<const PartitionsByTopic*, ErrorCode> TransactionCoordinator::open_partitions(
    std::string_view transactional_id, const ProducerIdentity& producer) const {
  const Transaction* known = find(transactional_id);
  if (const ErrorCode error = check_is_current(known, producer); error != ErrorCode::none) {
    return std::unexpected(error);
  }
  if (known->is_ending()) return std::unexpected(ErrorCode::concurrent_transactions);
  return &known->partitions;
}

}  // namespace millrace::coordinators
