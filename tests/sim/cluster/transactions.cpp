#include "sim/cluster/transactions.h"

#include <algorithm>

namespace millrace::sim {

Transactions::Number Transactions::begin(const std::string& group) {
  all_.push_back({group});
  return std::ssize(all_);
}

void Transactions::on_offset_fetched(Number number, int64_t offset) {
  Transaction& transaction = at(number);
  const int64_t before = std::exchange(offsets_.try_emplace(transaction.group, -1).first->second, offset);
  if (transaction.has_offset) transaction.offset_took_effect = offset == number;
  if (transaction.offset_took_effect == true) {
    ++invariants_.counts[Event::transactional_offset];
  } else if (offset != before) {
    violations_.add("lost-commit", "the offset of {} went from {} to {} in transaction {}", transaction.group,
                    before, offset, number);
  }
}

Transactions::Aborted Transactions::aborted_in(const protocol::FetchResponse::Partition& reply) {
  Aborted aborted;
  if (!reply.aborted_transactions) return aborted;
  for (const auto& each : *reply.aborted_transactions)
    aborted.emplace(Offset(each.first_offset), ProducerId(each.producer_id));
  return aborted;
}

void Transactions::on_read_committed(const PartitionId& partition, std::span<const Batch> batches,
                                     Aborted aborted) {
  const Ledger& ledger = invariants_.ledger(partition);
  std::set<ProducerId> aborting;
  for (const Batch& batch : batches) {
    while (!aborted.empty() && aborted.begin()->first < batch.end)
      aborting.insert(aborted.extract(aborted.begin()).value().second);
    if (batch.kind == Batch::Kind::abort) aborting.erase(batch.producer);
    const Batch* written = ledger.find(batch.base);
    if (batch.records.empty() || written == nullptr || written->kind != Batch::Kind::transactional) continue;
    const bool skipped = batch.kind == Batch::Kind::transactional && aborting.contains(batch.producer);
    if (skipped) ++invariants_.counts[Event::hidden_batch];
    if (skipped && !ledger.is_aborted(batch.base)) {
      violations_.add("lost-commit", "a reader of {} was told to skip {}, which is not aborted",
                      invariants_.name_of(partition), batch.to_string());
    } else if (!skipped && !ledger.is_committed(batch.base)) {
      violations_.add("aborted-read", "a reader of {} got {}, which is {}", invariants_.name_of(partition),
                      batch.to_string(), ledger.is_aborted(batch.base) ? "aborted" : "undecided");
    }
  }
}

bool Transactions::is_committed(const PartitionId& partition, Tag tag) {
  const Ledger& ledger = invariants_.ledger(partition);
  const auto stored = std::ranges::find(ledger.batches, tag, &Batch::tag);
  return stored != ledger.batches.end() && ledger.is_committed(stored->base);
}

void Transactions::finish() {
  for (Number number = 1; number <= std::ssize(all_); ++number) {
    const Transaction& transaction = at(number);
    std::map<bool, std::vector<std::string>> parts;  // By whether they took effect.
    for (const auto& [tag, partition] : transaction.writes)
      parts[is_committed(partition, tag)].push_back(fmt::format("write {}", tag));
    if (transaction.offset_took_effect) parts[*transaction.offset_took_effect].emplace_back("its offset");
    if (parts.size() == 2) {
      violations_.add("torn-transaction", "transaction {} committed {}, but not {}", number,
                      fmt::join(parts[true], ", "), fmt::join(parts[false], ", "));
    } else if (parts.contains(false) && transaction.answer == true) {
      violations_.add("lost-commit", "transaction {} took no effect, though its commit was acknowledged",
                      number);
    } else if (parts.contains(true) && (!transaction.may_commit || transaction.answer == false)) {
      violations_.add("unwanted-commit", "transaction {} committed, though it was aborted or fenced", number);
    }
  }
}

}  // namespace millrace::sim
