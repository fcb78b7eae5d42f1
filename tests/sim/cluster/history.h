#pragma once

#include <map>
#include <set>
#include <span>
#include <vector>

#include "protocol/errors.h"
#include "sim/cluster/invariants.h"

namespace millrace::sim {

// Holds what clients were told against what was committed.
class History {
 public:
  History(Invariants& invariants, Violations& violations)
      : invariants_(invariants), violations_(violations) {}

  // `producer` is valid for an idempotent write. Tags rise.
  Tag begin_write(const PartitionId& partition, int16_t acks, ProducerId producer = ProducerId());
  // An attempt that is never answered may have been stored.
  void on_sent(Tag tag) { ++write(tag).possible_copies; }
  void on_answered(Tag tag, protocol::ErrorCode error, Offset offset);

  void on_fetched(const PartitionId& partition, Offset from, std::span<const Batch> batches);
  // From the partition's leader in its newest epoch.
  void on_out_of_range(const PartitionId& partition, Offset from);
  // For one client a partition. `floor` is what its leader must have known to be committed.
  void on_latest_offset(const PartitionId& partition, Offset latest, Offset floor);

  // One group's position in one partition.
  void on_commit_sent(Offset offset) { unanswered_commits_.insert(offset); }
  void on_commit_acknowledged(Offset offset);
  void on_commit_fetched(Offset offset);

  // Finds duplicated, reordered and refused writes among those that were committed.
  void finish();

 private:
  struct Write {
    PartitionId partition;
    int16_t acks;
    ProducerId producer;
    int possible_copies = 0;
    int copies = 0;
  };

  Write& write(Tag tag) { return writes_[tag - 1]; }
  void check_committed(const PartitionId& partition);

  Invariants& invariants_;
  Violations& violations_;
  std::vector<Write> writes_;
  std::map<PartitionId, Offset> latest_;
  Offset acknowledged_commit_;
  std::set<Offset> unanswered_commits_;
};

}  // namespace millrace::sim
