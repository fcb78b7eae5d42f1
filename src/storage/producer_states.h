#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "base/result.h"
#include "records/batch.h"
#include "storage/log_types.h"
#include "storage/producer_history.h"
#include "storage/transactions.h"

namespace millrace::storage {

// The newest batches of each idempotent producer. Staged changes lie beside the published state,
// which alone is saved, until commit() or roll_back().
class ProducerStates {
 public:
  // Whether `batch` may follow what is staged. A value is the batch that it repeats.
  Result<std::optional<Staged>> check(records::BatchView batch, bool log_never_written) const;
  bool knows(ProducerId id) const { return history_of(id) != nullptr; }
  // Forgetting a producer would let its retries in twice, so past `limit` it is the new one that is refused.
  Result<> check_room(records::BatchView batch, int32_t limit) const;
  // `batch` has its offsets, and is complete if it is a control batch.
  void stage(records::BatchView batch);
  void commit(int64_t now_ms);
  void roll_back();

  // As Log's append_imported() and disown_producers().
  void age_by_batch_time(bool on) { ages_by_batch_time_ = on; }
  void disown(ProducerId ids, Offset end) {
    disowned_ids_ = ids;
    disowned_end_ = end;
  }

  // Age counts from the append, not from the records' timestamps. True if any producer was dropped.
  bool expire(int64_t now_ms, int64_t expiry_ms);
  void release_buffers();

  // Staged batches count in these.
  std::optional<ProducerView> view(ProducerId id) const;
  std::vector<ProducerView> views() const;
  std::vector<AbortedTransaction> aborted_between(Offset from, Offset to) const {
    return transactions.aborted_between(from, to);
  }

  ProducerSnapshot snapshot() const;
  // Replaces all but the transactions; nothing may be staged.
  void restore(const ProducerSnapshot& snapshot);

  Transactions transactions;

 private:
  struct Producer {
    ProducerHistory published;
    std::optional<size_t> staged_index;
  };

  using Producers = std::map<ProducerId, Producer>;

  struct Change {
    Producers::iterator producer;
    ProducerHistory history;
  };

  bool is_disowned(ProducerId id, Offset offset) const {
    return id < disowned_ids_ && offset < disowned_end_;
  }
  const ProducerHistory* history_of(ProducerId id) const;
  Result<std::optional<Staged>> check_sequence(records::BatchView batch, bool starts_afresh) const;

  Producers producers_;
  Offset staged_from_;
  std::vector<Change> staged_;
  int64_t oldest_append_ms_ = INT64_MAX;  // A lower bound, which spares most scans.
  bool ages_by_batch_time_ = false;
  ProducerId disowned_ids_;
  Offset disowned_end_;
};

}  // namespace millrace::storage
