#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <vector>

#include "records/batch.h"
#include "storage/field_reader.h"
#include "storage/log_types.h"

namespace millrace::storage {

// The transactions of one log: which are open, which were aborted, and each producer's last marker. It
// follows from the batches alone, so all replicas agree. Does no I/O.
class Transactions {
 public:
  struct Standing {
    Offset open_from;  // Valid while the producer has a transaction open.
    int16_t open_epoch = -1;
    // Of its last marker.
    Offset marker;
    int16_t marker_epoch = -1;
    int32_t coordinator_epoch = -1;
    int64_t marker_timestamp = -1;
  };

  // `batch` has its offsets, and is complete if it is a control batch.
  void add(records::BatchView batch);
  // To stand for the lost offsets [from, to). It tells add() what they did to transactions.
  SharedBytes lost_batch(Offset from, Offset to, LeaderEpoch epoch) const;

  const std::map<ProducerId, Standing>& standings() const { return standings_; }
  const Standing* find(ProducerId id) const;
  // As Log's.
  Offset stable_offset(Offset high_watermark) const;
  std::vector<AbortedTransaction> aborted_between(Offset from, Offset to) const;
  // The open ones, whose marker offset is the highest there is, and those whose marker may yet be cut off.
  std::vector<AbortedTransaction> undecided(Offset high_watermark) const;
  // Each producer's last marker below `end`, of those that a cut there would make its last again.
  std::vector<Offset> markers_restored_by_cut(Offset end) const;

  // Lets go of what it takes to undo the markers below `high_watermark`.
  void settle(Offset high_watermark);
  bool can_cut(Offset end) const { return end > last_settled_; }
  // Undoes the batches from `end` on.
  void cut(Offset end);

  void forget_before(Offset start);
  void forget_aborted(std::vector<Offset> markers);
  // True if any producer was dropped.
  bool forget_producers(const std::function<bool(ProducerId, const Standing&)>& is_over);

  // As of `end`, which leaves out what is only staged.
  void encode(Offset end, Bytes& out) const;
  void decode(FieldReader& in, Offset end);

 private:
  struct Ending {
    ProducerId producer;
    Offset marker;
    Standing before;
  };

  struct Abort : AbortedTransaction {
    Offset stable_after;  // No transaction that was aborted later began below it.
  };

  void add_lost(records::BatchView batch);
  void list_open();

  std::map<ProducerId, Standing> standings_;
  std::set<Offset> open_;  // First offsets.
  // Both in the order of their markers. A vector, unlike a deque, costs an idle log nothing.
  std::vector<Ending> endings_;
  std::vector<Abort> aborts_;
  Offset last_settled_;
  Offset newest_;  // No batch past it changed anything.
};

}  // namespace millrace::storage
