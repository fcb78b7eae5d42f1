#pragma once

#include <optional>
#include <vector>

#include "io/memory_budget.h"
#include "replication/scatter.h"

namespace millrace::replication {

// Who reads.
struct Fetching {
  BrokerId follower;  // Not valid for a consumer.
  metadata::BrokerEpoch follower_epoch;
  bool from_any_replica = false;
  std::string rack;  // If set, a leader sends the consumer to a follower there.
  bool read_committed = false;
};

struct FetchPlan {
  struct Item {
    PartitionId partition;
    Offset offset;
    size_t max_bytes = 0;
    LeaderEpoch current_leader_epoch;
    LeaderEpoch last_fetched_epoch;
    // From a follower: where its log starts, and the high watermark past which it wants to hear at once.
    Offset log_start_offset;
    Offset known_high_watermark{INT64_MAX};
  };

  std::vector<Item> items;  // Earlier ones have first call on `max_bytes`.
  size_t max_bytes = 0;
  size_t min_bytes = 0;
  io::Duration max_wait{};
  Fetching by;
  // If set, counts what is read into memory until the fetch returns. While it is short, little is.
  const std::shared_ptr<io::MemoryBudget>* memory = nullptr;
};

struct FetchOutcome {
  std::optional<Errc> error;
  LeaderEpoch leader_epoch;
  Offset high_watermark;
  Offset log_start_offset;
  std::optional<storage::EpochEnd> diverged;  // The reader's log forks from this one at or before here.
  BrokerId preferred_replica;
  io::Payload batches;
  Offset stable_offset;
  std::vector<storage::AbortedTransaction> aborted;  // Among the batches, for a reader of committed ones.
  int64_t records = 0;                               // The offsets that the batches span.

  bool urgent() const { return error || diverged || preferred_replica.valid(); }
};

// Reads the items on their loops, and waits there until they hold `min_bytes`, one has an error, or
// `max_wait` is over. The first batch found is returned whole even past the limits. One outcome an item.
io::Task<std::vector<FetchOutcome>> fetch(AllReplicas all, FetchPlan plan);

}  // namespace millrace::replication
