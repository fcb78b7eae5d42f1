#include "sim/cluster/history.h"

namespace millrace::sim {
namespace {

using protocol::ErrorCode;

// After any other error, clients take it that nothing was stored.
bool is_indeterminate(ErrorCode error) {
  return error == ErrorCode::request_timed_out || error == ErrorCode::not_enough_replicas_after_append ||
         error == ErrorCode::not_leader_or_follower || error == ErrorCode::kafka_storage_error ||
         error == ErrorCode::unknown_server_error;
}

}  // namespace

Tag History::begin_write(const PartitionId& partition, int16_t acks, ProducerId producer) {
  writes_.push_back({partition, acks, producer});
  return writes_.size();
}

void History::on_answered(Tag tag, ErrorCode error, Offset offset) {
  Write& answered = write(tag);
  if (error != ErrorCode::none) {
    if (error == ErrorCode::kafka_storage_error) ++invariants_.counts[Event::storage_refusal];
    if (!is_indeterminate(error)) --answered.possible_copies;
    if (offset.valid())
      violations_.add("offset-with-error", "write {} got {} and offset {}", tag, name(error), offset);
    return;
  }
  if (answered.acks != -1) return;
  ++invariants_.counts[Event::acknowledged_write];
  const Batch* stored = invariants_.ledger(answered.partition).find(offset);
  // A log that is written and removed in one turn of its loop is never inspected.
  if (stored == nullptr && invariants_.image()->was_removed(answered.partition.topic)) return;
  if (stored == nullptr || stored->tag != tag || stored->base != offset) {
    violations_.add("lost-write", "write {} was acknowledged at offset {} of {}, where {} is committed", tag,
                    offset, invariants_.name_of(answered.partition),
                    stored ? stored->to_string() : "nothing");
  }
}

void History::on_fetched(const PartitionId& partition, Offset from, std::span<const Batch> batches) {
  const Ledger& ledger = invariants_.ledger(partition);
  for (const Batch& batch : batches) {
    const Batch* last = batch.end > from ? ledger.find(batch.end - 1) : nullptr;
    const Batch* due = last ? ledger.first_lacked({&batch, 1}, from, last->end) : ledger.find(from);
    if (last == nullptr || due != nullptr) {
      return violations_.add("wrong-read", "a read of {} at offset {} gave {}, where {} is committed",
                             invariants_.name_of(partition), from, batch.to_string(),
                             due ? due->to_string() : "nothing");
    }
    from = batch.end;
  }
}

void History::on_out_of_range(const PartitionId& partition, Offset from) {
  const Ledger& ledger = invariants_.ledger(partition);
  if (from >= ledger.deleted_below && from <= ledger.end()) {
    violations_.add("wrong-read", "the leader of {} called committed offset {} out of range",
                    invariants_.name_of(partition), from);
  }
}

void History::on_latest_offset(const PartitionId& partition, Offset latest, Offset floor) {
  floor = std::max(floor, std::exchange(latest_[partition], latest));
  const Offset committed = invariants_.ledger(partition).end();
  if (latest < floor || latest > committed) {
    violations_.add("wrong-latest-offset", "{} gave {}, outside {} to {}", invariants_.name_of(partition),
                    latest, floor, committed);
  }
}

void History::on_commit_acknowledged(Offset offset) {
  unanswered_commits_.erase(offset);
  acknowledged_commit_ = offset;
}

// A commit that the client gave up on may still arrive, and after a newer one.
void History::on_commit_fetched(Offset offset) {
  if (offset != acknowledged_commit_ && !unanswered_commits_.contains(offset)) {
    violations_.add("lost-commit", "the group's offset is {} after {} was acknowledged", offset,
                    acknowledged_commit_);
  }
}

void History::finish() {
  std::set<PartitionId> partitions;
  for (const Write& each : writes_) partitions.insert(each.partition);
  for (const PartitionId& partition : partitions) check_committed(partition);
}

void History::check_committed(const PartitionId& partition) {
  const std::string name = invariants_.name_of(partition);
  std::map<ProducerId, Tag> newest;
  for (const Batch& batch : invariants_.ledger(partition).batches) {
    if (batch.is_marker()) continue;
    if (batch.tag == 0 || batch.tag > writes_.size() || write(batch.tag).partition != partition) {
      violations_.add("foreign-write", "{} holds {}, which was not sent to it", name, batch.to_string());
      continue;
    }
    Write& stored = write(batch.tag);
    const bool idempotent = stored.producer.valid();
    ++stored.copies;
    if (stored.copies > 1 && (idempotent || stored.copies > stored.possible_copies)) {
      violations_.add("duplicate", "{} repeats {}", name, batch.to_string());
    } else if (stored.possible_copies == 0) {
      violations_.add("refused-but-stored", "{} holds {}", name, batch.to_string());
    } else if (idempotent && std::exchange(newest[stored.producer], batch.tag) > batch.tag) {
      violations_.add("reordered", "{} holds {} after a later write of its producer", name,
                      batch.to_string());
    }
  }
}

}  // namespace millrace::sim
