#pragma once

#include "replication/upkeep/alarms.h"
#include "replication/upkeep/holdings.h"

namespace millrace::replication {

// At each retention check, trims the logs of one loop that need it, one at a time. It does not wait for
// another log's compaction.
class Trimmer {
 public:
  Trimmer(const Holdings& holdings, Alarms& alarms) : holdings_(holdings), alarms_(alarms) {}

  void start();  // Later calls do nothing.

 private:
  io::Task<> run();
  // Returns whether the log was busy.
  io::Task<bool> trim(PartitionId id);
  bool is_due(Partition& partition) const;

  const Holdings& holdings_;
  Alarms& alarms_;
  io::Scope scope_;
};

}  // namespace millrace::replication
