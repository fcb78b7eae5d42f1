#include "storage/compaction/sieve.h"

#include <algorithm>

namespace millrace::storage {

using records::BatchView;
using records::KeyedRecord;
using Fate = Verdict::Fate;

Sieve::Sieve(const RoundFacts& facts, size_t map_bytes)
    : start_(facts.start),
      dirty_from_(facts.dirty_from),
      expires_below_(std::min(facts.cleaned_everywhere, facts.dirty_from)),
      now_ms_(facts.now_ms),
      horizon_ms_(facts.now_ms + std::min(facts.delete_retention_ms, INT64_MAX - facts.now_ms)),
      aborted_(facts.aborted),
      last_of_producers_(facts.last_of_producers),
      keys_(map_bytes, static_cast<uint64_t>(std::max<int64_t>(facts.end - facts.dirty_from, 0))),
      reached_(std::min(facts.dirty_from, facts.end)) {}

Result<size_t> Sieve::learn(BatchView batch) {
  Result<size_t> scanned = 0;
  if (batch.record_count() != 0 && !batch.is_control() && !aborted_.hold(batch)) {
    scanned = records::scan_keys(batch, [&](const KeyedRecord& record) {
      if (record.offset < dirty_from_ || !record.key || keys_.put(*record.key, record.offset)) return true;
      full_ = true;
      reached_ = record.offset;
      return false;
    });
  }
  if (scanned && !full_) reached_ = batch.next_offset();
  return scanned;
}

Result<Verdict> Sieve::judge(BatchView batch, bool pinned) const {
  if (batch.base_offset() >= reached_) return Verdict();
  if (batch.is_control() && batch.record_count() != 0) return judge_marker(batch, pinned);
  const bool header_stays = pinned || last_of_producers_.contains(batch.last_offset());
  if (batch.record_count() == 0) return Verdict{.fate = header_stays ? Fate::kept : Fate::dropped};
  const Fate without_records = header_stays ? Fate::emptied : Fate::dropped;
  if (aborted_.hold(batch)) return Verdict{.fate = without_records};
  // A round that is only for tombstones need not decompress the clean batches that have none.
  if (keys_.empty() && batch.last_offset() < dirty_from_ && !batch.has_delete_horizon()) return Verdict();

  Verdict verdict;
  MILLRACE_TRY_VALUE(keeps_tombstone, choose_records(batch, verdict));
  const auto kept = static_cast<size_t>(std::ranges::count(verdict.edit.keep, true));
  if (kept == 0) {
    verdict.fate = without_records;
    return verdict;
  }
  verdict.edit.leaves_transaction = batch.is_transactional();
  if (kept < verdict.edit.keep.size() || batch.is_transactional()) verdict.fate = Fate::edited;
  if (keeps_tombstone && batch.last_offset() < reached_) await_expiry(batch, verdict);
  return verdict;
}

Verdict Sieve::judge_marker(BatchView batch, bool pinned) const {
  const bool is_producers_last = last_of_producers_.contains(batch.last_offset());
  if (has_expired(batch) && !is_producers_last) return {.fate = pinned ? Fate::emptied : Fate::dropped};
  Verdict verdict;
  verdict.edit.keep = {true};
  if (batch.record_count() == 1) await_expiry(batch, verdict);
  // No time can be named for it, and a round must not be due for what it cannot remove.
  if (is_producers_last) verdict.expiry_ms = INT64_MAX;
  return verdict;
}

void Sieve::await_expiry(BatchView batch, Verdict& verdict) const {
  if (batch.has_delete_horizon()) {
    verdict.expiry_ms = batch.base_timestamp();
    return;
  }
  verdict.fate = Fate::edited;
  verdict.edit.delete_horizon = horizon_ms_;
  verdict.expiry_ms = horizon_ms_;
}

// An earlier round must have passed it here too: a horizon can come with a batch that was copied.
bool Sieve::has_expired(BatchView batch) const {
  return batch.has_delete_horizon() && batch.base_timestamp() <= now_ms_ &&
         batch.last_offset() < expires_below_;
}

Result<bool> Sieve::choose_records(BatchView batch, Verdict& verdict) const {
  const bool expired = has_expired(batch);
  bool keeps_tombstone = false;
  const auto choose = [&](const KeyedRecord& record) {
    const bool stays = record.offset >= reached_ ||
                       (record.offset >= start_ && record.key && (record.has_value || !expired) &&
                        keys_.newest(*record.key) <= record.offset);
    verdict.edit.keep.push_back(stays);
    keeps_tombstone |= stays && !record.has_value;
    return true;
  };
  MILLRACE_TRY_VALUE(scanned, records::scan_keys(batch, choose));
  verdict.bytes_scanned = scanned;
  return keeps_tombstone;
}

}  // namespace millrace::storage
