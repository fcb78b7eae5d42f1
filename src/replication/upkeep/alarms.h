#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "base/ids.h"
#include "io/clock.h"

namespace millrace::replication {

enum class UpkeepJob : uint8_t { scrub, mend, compaction, trim };

// A job that fails on one replica. It stands until the job succeeds there.
struct Alarm {
  PartitionId partition;
  UpkeepJob job;
  std::string message;  // Names the partition and the cause.
  int64_t failures = 0;
};

// One loop's alarms, which it logs seldom, and when each failed job may be tried again.
class Alarms {
 public:
  explicit Alarms(const io::Clock& clock) : clock_(clock) {}

  void raise(const PartitionId& id, UpkeepJob job, std::string message);
  bool clear(const PartitionId& id, UpkeepJob job) { return raised_.erase({id, job}) > 0; }
  void clear_all(const PartitionId& id);

  // The rest doubles with each failure.
  bool is_resting(const PartitionId& id, UpkeepJob job) const;
  void end_rest(const PartitionId& id, UpkeepJob job);

  std::vector<Alarm> all() const;

 private:
  struct Raised {
    Alarm alarm;
    io::Instant resting_until;
    std::string logged;
    io::Instant logged_at;
  };

  const io::Clock& clock_;
  std::map<std::pair<PartitionId, UpkeepJob>, Raised> raised_;
};

}  // namespace millrace::replication
