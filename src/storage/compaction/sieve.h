#pragma once

#include <cstdint>
#include <set>
#include <span>
#include <vector>

#include "base/result.h"
#include "records/filter.h"
#include "storage/compaction/key_map.h"
#include "storage/log_types.h"
#include "storage/transaction_spans.h"

namespace millrace::storage {

// What a round knows of its log, taken on the loop when it begins.
struct RoundFacts {
  Offset start;
  Offset dirty_from;
  Offset end;  // All transactions below it are decided.
  Offset cleaned_everywhere;
  int64_t now_ms = 0;
  int64_t delete_retention_ms = 0;
  std::vector<AbortedTransaction> aborted;
  std::set<Offset> last_of_producers;  // Where their last batches and last markers end.
};

// What becomes of one batch.
struct Verdict {
  enum class Fate : uint8_t { kept, edited, emptied, dropped };

  Fate fate = Fate::kept;
  records::BatchEdit edit;
  int64_t expiry_ms = INT64_MAX;  // When the tombstones or the marker that it keeps may go.
  size_t bytes_scanned = 0;
};

// The rules of one round of compaction. It first learns the dirty batches, in order, and then judges all
// batches. Does no I/O; one thread at a time.
class Sieve {
 public:
  Sieve(const RoundFacts& facts, size_t map_bytes);

  // Gives the bytes of records that it went through. Not to be called once full().
  Result<size_t> learn(records::BatchView batch);
  bool full() const { return full_; }
  // The keys of all records below it are known. It may lie inside a batch.
  Offset reached() const { return reached_; }

  // A `pinned` batch stays even if none of its records does.
  Result<Verdict> judge(records::BatchView batch, bool pinned) const;

  void release() { keys_.release(); }

 private:
  bool has_expired(records::BatchView batch) const;
  Verdict judge_marker(records::BatchView batch, bool pinned) const;
  // Gives the batch a delete horizon unless it has one.
  void await_expiry(records::BatchView batch, Verdict& verdict) const;
  // Fills in which records stay. True if a tombstone does.
  Result<bool> choose_records(records::BatchView batch, Verdict& verdict) const;

  Offset start_;
  Offset dirty_from_;
  Offset expires_below_;
  int64_t now_ms_;
  int64_t horizon_ms_;
  TransactionSpans aborted_;
  std::set<Offset> last_of_producers_;
  KeyMap keys_;
  Offset reached_;
  bool full_ = false;
};

}  // namespace millrace::storage
