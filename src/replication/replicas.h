#pragma once

#include <map>
#include <memory>
#include <set>
#include <vector>

#include "config/broker_config.h"
#include "io/runtime.h"
#include "metadata/image.h"
#include "replication/partition.h"

namespace millrace::replication {

// Which loop owns a partition. A topic's partitions go round the loops in turn.
inline size_t loop_index_of(const PartitionId& id, size_t loop_count) {
  return (id.topic.bytes[0] + static_cast<size_t>(id.index)) % loop_count;
}

// The partitions that one loop owns: opens, updates and removes them as the metadata says, and keeps
// up their logs. Made, used and destroyed on that loop.
class Replicas {
 public:
  Replicas(io::Runtime& runtime, const config::BrokerConfig& config, size_t loop_index,
           size_t max_open_files);

  io::Loop& loop() const { return *runtime_.loops[loop_index_]; }  // Any thread.
  // For work on this loop's partitions that another loop asked for.
  io::Scope& scope() { return scope_; }

  // Errc::not_leader if it is not here, or why it is offline.
  Result<Partition*> find(const PartitionId& id, LeaderEpoch expected = LeaderEpoch()) const;
  std::shared_ptr<Partition> share(const PartitionId& id) const;  // Null unless it is being served.

  // Two steps from one image to the next. Every loop must finish the first before any starts the second,
  // since a new topic may want the folder of an old one that another loop owns.
  io::Task<io::Done> remove_deleted(metadata::ImagePtr next);
  io::Task<io::Done> open_and_update(metadata::ImagePtr next);

  // Stops every partition and closes its log. False if any could not be closed cleanly.
  io::Task<bool> close();

 private:
  struct Opening;

  bool owns(const PartitionId& id) const { return loop_index_of(id, runtime_.loops.size()) == loop_index_; }
  std::string folder_of(const metadata::Topic& topic, int32_t index) const;
  void update(const metadata::Image& image, const metadata::TopicPtr& topic, std::vector<Opening>& missing);
  io::Task<> open(std::vector<Opening> missing);
  void adopt(const Opening& opening, Result<storage::StoredLog> stored);
  void note_active(const PartitionId& id);
  void maintain(const PartitionId& id);
  void maintain_active();
  void check_retention();

  io::Runtime& runtime_;
  const config::BrokerConfig& config_;
  const size_t loop_index_;
  storage::LoopStorage storage_;
  metadata::ImagePtr image_ = std::make_shared<const metadata::Image>();
  std::map<PartitionId, Result<std::shared_ptr<Partition>>> partitions_;
  std::set<PartitionId> active_;
  io::Timer maintenance_timer_, retention_timer_;
  io::Scope scope_;
};

}  // namespace millrace::replication
