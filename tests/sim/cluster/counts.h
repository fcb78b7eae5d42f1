#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <string_view>

namespace millrace::sim {

// What a run counts, so that one can see that it happened. The faults come first.
enum class Event : uint8_t {
  kill,
  stop,
  crash_in_disk_work,
  pause,
  stalled_loop,
  power_loss,
  torn_power_loss,
  blackout,
  wipe,
  slow_disk,
  flipped_bit,
  full_disk,
  failed_sync,
  failed_directory,
  hung_directory,
  silence,
  reset,
  zookeeper_fault,
  election,
  acknowledged_write,
  torn_file,
  decayed_read,
  write_without_space,
  storage_refusal,
  deletion,
  compaction,
  mend,
  older_commit,
  newer_commit,
  abort,
  fencing,
  abandoned_transaction,
  transactional_offset,
  hidden_batch,
  classic_assignment,
  consumer_assignment,
  fenced_member_commit,
  reassignment,
  share,
  drain,
  drain_of_dead,
  disk_move,
  outdated_copy,
};

inline constexpr auto kEventNames =
    std::to_array<std::string_view>({"kills",
                                     "clean stops",
                                     "crashes in disk work",
                                     "pauses",
                                     "stalled loops",
                                     "power losses",
                                     "power losses that tear writes",
                                     "power losses of all brokers",
                                     "wipes",
                                     "slow disks",
                                     "flipped bits",
                                     "full disks",
                                     "failed syncs",
                                     "failed directories",
                                     "hung directories",
                                     "silences",
                                     "resets",
                                     "ZooKeeper faults",
                                     "elections",
                                     "acknowledged writes",
                                     "files torn",
                                     "reads of decayed bytes",
                                     "disk writes that found no space",
                                     "writes answered with a storage error",
                                     "deletions by retention",
                                     "segments compacted",
                                     "segments mended",
                                     "transactions committed in the older protocol",
                                     "transactions committed with an epoch bump",
                                     "transactions aborted",
                                     "producers fenced",
                                     "transactions abandoned",
                                     "offsets committed in transactions",
                                     "aborted batches that readers skipped",
                                     "classic group assignments",
                                     "consumer group assignments",
                                     "commits refused to former members",
                                     "reassignments that copied a replica",
                                     "replicas that new brokers got as their share",
                                     "running brokers drained",
                                     "dead brokers drained",
                                     "replicas moved between disks",
                                     "outdated copies that the operator deleted"});
static_assert(kEventNames.size() == static_cast<size_t>(Event::outdated_copy) + 1);

inline constexpr auto kFaultKinds = static_cast<size_t>(Event::election);

struct Counts {
  std::array<uint64_t, kEventNames.size()> all{};

  uint64_t faults() const { return std::accumulate(all.begin(), all.begin() + kFaultKinds, uint64_t{0}); }
  uint64_t& operator[](Event event) { return all[static_cast<size_t>(event)]; }
  uint64_t operator[](Event event) const { return all[static_cast<size_t>(event)]; }
};

}  // namespace millrace::sim
