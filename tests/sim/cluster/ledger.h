#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/ids.h"
#include "records/batch.h"

namespace millrace::sim {

// Names one write. It is the key of each of its records; 0 is a batch that the broker wrote itself.
using Tag = uint64_t;

// What the checkers keep of a record batch.
struct Batch {
  Offset base, end;
  LeaderEpoch epoch;
  uint32_t crc = 0;
  Tag tag = 0;

  static Batch of(records::BatchView batch);
  std::string to_string() const;

  bool operator==(const Batch&) const = default;
};

// One broker's copy of a partition.
struct ReplicaState {
  Offset start{0}, end{0}, high_watermark{0};
  std::vector<Batch> batches;  // As its files hold them.

  std::vector<Tag> tags() const;
};

// All that was ever committed to a partition: whatever lay below the high watermark of any replica.
struct Ledger {
  std::vector<Batch> batches;  // From offset 0, without gaps.
  Offset deleted_below{0};     // The highest start offset of any replica.

  Offset end() const { return batches.empty() ? Offset(0) : batches.back().end; }
  const Batch* find(Offset offset) const;
  // The first batch wholly below `limit` that the replica neither holds nor has deleted.
  const Batch* first_lacked(const ReplicaState& replica, Offset limit) const;
};

// The batches that end after `offset`.
std::span<const Batch> batches_after(std::span<const Batch> batches, Offset offset);

}  // namespace millrace::sim
