#include "coordinators/transactions/coordinator.h"

#include <algorithm>

namespace millrace::coordinators {
namespace {

constexpr io::Millis kAbortRetryPause{10'000};

// A wall clock that was set back can delay it by `length` at most.
io::Instant end_of_period(const Step& step, int64_t since_ms, io::Millis length) {
  const io::Millis passed(step.wall_ms - std::min(std::max<int64_t>(since_ms, 0), step.wall_ms));
  return step.now + std::max(length - passed, io::Millis(0));
}

}  // namespace

Result<> TransactionCoordinator::replay(ByteView key, std::optional<ByteView> value) {
  MILLRACE_TRY_VALUE(id, read_transactional_id(key));
  if (!value) {
    slots_.erase(id);
    return {};
  }
  MILLRACE_TRY_VALUE(transaction, read_transaction(*value));
  slot_for(id).transaction = std::move(transaction);
  return {};
}

void TransactionCoordinator::start(Step& step) {
  for (auto& [id, slot] : slots_) follow_up(step, slot);
}

void TransactionCoordinator::submit(Step& step, TransactionCommand command, Reply<TransactionVerdict> reply) {
  const TransactionVerdict verdict =
      std::visit([&](const auto& action) { return decide(step, command, action); }, command.action);
  if (verdict.error != protocol::ErrorCode::concurrent_transactions) return step.answer(reply, verdict);
  Slot& slot = *find_slot(command.transactional_id);
  if (slot.waiting.empty()) slot.wait.set(step.now + kMarkerWait);
  slot.waiting.emplace_back(std::move(command), std::move(reply));
}

void TransactionCoordinator::on_marked(Step& step, const Ending& ending) {
  Slot* slot = find_slot(ending.transactional_id);
  if (slot == nullptr || slot->ending.get() != &ending) return;
  Transaction next = slot->transaction;
  next.status = next.is_committed() ? TransactionStatus::complete_commit : TransactionStatus::complete_abort;
  next.partitions.clear();
  if (!store(step, *slot->id, std::move(next))) return;
  slot->wait.clear();
  for (auto& [command, reply] : std::exchange(slot->waiting, {}))
    submit(step, std::move(command), std::move(reply));
}

void TransactionCoordinator::expire(Step& step) {
  while (const std::optional<Due> due = deadlines_.take_due(step.now)) {
    if (!due->ends_wait) {
      on_deadline(step, *due->slot);
      continue;
    }
    for (auto& [command, reply] : std::exchange(due->slot->waiting, {})) {
      step.answer(reply, TransactionVerdict{protocol::ErrorCode::concurrent_transactions});
    }
  }
}

void TransactionCoordinator::on_deadline(Step& step, Slot& slot) {
  if (slot.transaction.status != TransactionStatus::ongoing) {
    step.writes.push_back({transaction_record(*slot.id, nullptr)});
    slots_.erase(slots_.find(*slot.id));
  } else if (end_in_next_epoch(step, slot, false, slot.transaction.producer)) {
    step.notes.push_back(fmt::format("The transaction of {:?} is aborted: it was open for over {} ms.",
                                     *slot.id, slot.transaction.timeout_ms));
  } else {
    // max.message.bytes was lowered under it, and may be raised again.
    slot.deadline.set(step.now + kAbortRetryPause);
  }
}

const Transaction* TransactionCoordinator::find(std::string_view transactional_id) const {
  const auto found = slots_.find(transactional_id);
  return found == slots_.end() ? nullptr : &found->second.transaction;
}

TransactionCoordinator::Slot* TransactionCoordinator::find_slot(std::string_view transactional_id) {
  const auto found = slots_.find(transactional_id);
  return found == slots_.end() ? nullptr : &found->second;
}

TransactionCoordinator::Slot& TransactionCoordinator::slot_for(const std::string& transactional_id) {
  auto& [id, slot] =
      *slots_.try_emplace(transactional_id, deadlines_, settings_.capacity, transactional_id).first;
  slot.id = &id;
  return slot;
}

// False, and nothing changes, if it would leave a transaction open that is too large to be ended.
bool TransactionCoordinator::store(Step& step, const std::string& transactional_id, Transaction next) {
  constexpr size_t kRoomToEnd = 32;
  next.update_ms = step.wall_ms;
  Record record = transaction_record(transactional_id, &next);
  const bool may_grow = next.status == TransactionStatus::empty || next.status == TransactionStatus::ongoing;
  if (record.size() + (may_grow ? kRoomToEnd : 0) > step.max_write_bytes) {
    step.notes.push_back(
        fmt::format("The state of the transactional id {:?} takes {} bytes, more than max.message.bytes of "
                    "__transaction_state allows.",
                    transactional_id, record.size()));
    return false;
  }
  step.writes.emplace_back().push_back(std::move(record));
  Slot& slot = slot_for(transactional_id);
  slot.transaction = std::move(next);
  follow_up(step, slot);
  return true;
}

void TransactionCoordinator::follow_up(Step& step, Slot& slot) {
  const Transaction& transaction = slot.transaction;
  if (!transaction.is_ending()) {
    slot.ending.reset();
    slot.deadline.set(transaction.status == TransactionStatus::ongoing
                          ? end_of_period(step, transaction.start_ms, io::Millis(transaction.timeout_ms))
                          : end_of_period(step, transaction.update_ms, settings_.id_expiration));
    return;
  }
  slot.deadline.clear();
  const records::Marker marker{transaction.producer.id, transaction.producer.epoch,
                               settings_.coordinator_epoch, transaction.is_committed()};
  slot.ending = std::make_shared<const Ending>(
      Ending{settings_.home, *slot.id, {marker, transaction.bumped_epoch}, transaction.partitions});
  // As an answer, so that no marker leaves before the decision is durable.
  step.answers.emplace_back([this, ending = std::weak_ptr(slot.ending)] { sink_(ending); });
}

}  // namespace millrace::coordinators
