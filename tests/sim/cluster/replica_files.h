#pragma once

#include <memory>
#include <string>
#include <vector>

#include "io/disk.h"
#include "sim/cluster/ledger.h"

namespace millrace::sim {

// Follows the segment files of one open log. It reads them itself, so it neither trusts nor disturbs the
// log's indexes and caches.
class ReplicaFiles {
 public:
  ReplicaFiles(io::Disk& disk, std::string folder) : disk_(disk), folder_(std::move(folder)) {}

  // Brings `replica.batches` up to date with its start and end. False if the files do not hold that range.
  bool read(ReplicaState& replica);

 private:
  void read_all(ReplicaState& replica);
  void read_on(ReplicaState& replica);

  io::Disk& disk_;
  const std::string folder_;
  std::shared_ptr<io::File> file_;  // Holds the last batch, which ends at `position_`.
  uint64_t position_ = 0;
};

}  // namespace millrace::sim
