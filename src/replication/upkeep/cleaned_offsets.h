#pragma once

#include <map>
#include <vector>

#include "protocol/cleaned_offsets.h"
#include "replication/upkeep/holdings.h"

namespace millrace::replication {

// How far the other replicas of some partitions have been compacted. It serves one round of compaction.
class CleanedOffsets {
 public:
  // Asks each broker once, all at the same time.
  static io::Task<CleanedOffsets> fetch(const Holdings& holdings, std::vector<PartitionId> partitions);

  // The lowest among all assigned replicas, this one included. One that did not answer counts as 0, and so do
  // all if the partition has been reassigned or one of its brokers restarted since they were asked.
  Offset everywhere(const Holdings& holdings, Partition& partition) const;

 private:
  using Answers = std::map<PartitionId, Offset>;

  static io::Task<Answers> ask(const Holdings& holdings, BrokerId broker,
                               std::vector<protocol::CleanedOffsetsRequest::Partition> asked);

  metadata::ImagePtr asked_in_;
  std::map<BrokerId, Answers> answers_;
};

// The other side. `partition` is null if it is not held here.
Offset answer_cleaned_offset(const metadata::Image& image, Partition* partition,
                             const protocol::CleanedOffsetsRequest::Partition& asked);

}  // namespace millrace::replication
