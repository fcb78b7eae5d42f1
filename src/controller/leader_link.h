#pragma once

#include <vector>

#include "base/result.h"
#include "io/future.h"
#include "metadata/state.h"

namespace millrace::controller {

// A leader's wish, granted only if both epochs are still current.
struct IsrChange {
  struct Member {
    BrokerId id;
    metadata::BrokerEpoch epoch;  // As the leader last heard it from that broker. Checked for newcomers.
  };

  PartitionId partition;
  LeaderEpoch leader_epoch;
  metadata::PartitionEpoch partition_epoch;
  std::vector<Member> isr;
  // The leader hears from none of its followers, and asks that one of them lead instead. `isr` is as it was.
  bool hand_over = false;
};

// What a replica holds, for an election among replicas that may all have lost something.
struct LogPosition {
  PartitionId partition;
  LeaderEpoch last_epoch;  // Of its last batch.
  Offset end_offset;
  bool damaged = false;     // Some offsets below its end cannot be read.
  bool unreadable = false;  // The log is offline. It may be the best one, so it must not pass for empty.
};

// What replication needs of the controller, wherever that runs. Any loop.
class LeaderLink {
 public:
  virtual ~LeaderLink() = default;

  // One attempt, and one answer for each change: the partition as committed, or an error.
  // Errc::ineligible_replica and Errc::invalid_request come only from a controller that found both epochs
  // current and committed nothing. After any other error the change may have been, or may yet be, committed.
  virtual io::Future<std::vector<Result<metadata::Partition>>> alter_isr(std::vector<IsrChange> changes) = 0;

  // Of this process's registration. Valid before the first image is published.
  virtual metadata::BrokerEpoch broker_epoch() const = 0;
  // When the controller last answered this broker.
  virtual io::Instant last_contact() const = 0;
};

}  // namespace millrace::controller
