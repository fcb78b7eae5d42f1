#pragma once

#include <map>
#include <memory>
#include <set>
#include <vector>

#include "config/broker_config.h"
#include "io/runtime.h"
#include "metadata/image.h"
#include "replication/isr_keeper.h"
#include "replication/partition.h"

namespace millrace::replication {

class Fetcher;

// Which loop owns a partition. A topic's partitions go round the loops in turn.
inline size_t loop_index_of(const PartitionId& id, size_t loop_count) {
  return (id.topic.bytes[0] + static_cast<size_t>(id.index)) % loop_count;
}

// The partitions that one loop owns: opens, updates and removes them as the metadata says, and keeps
// up their logs. Made, used and destroyed on that loop.
class Replicas final : PartitionHost {
 public:
  Replicas(io::Runtime& runtime, const config::BrokerConfig& config, controller::LeaderLink& link,
           size_t loop_index, size_t max_open_files);
  ~Replicas() override;

  io::Loop& loop() const { return *runtime_.loops[loop_index_]; }  // Any thread.
  // For work on this loop's partitions that another loop asked for.
  io::Scope& scope() { return scope_; }
  size_t max_open_files() const { return max_open_files_; }
  const metadata::Image& image() const { return *image_; }
  FollowerClocks& follower_clocks() override { return isr_keeper_.follower_clocks(); }

  // Errc::not_leader if it is not led, or not held, here; or why it is offline.
  Result<Partition*> find(const PartitionId& id, LeaderEpoch expected = LeaderEpoch()) const;
  Result<Partition*> find_replica(const PartitionId& id, LeaderEpoch expected = LeaderEpoch()) const;
  std::shared_ptr<Partition> share(const PartitionId& id) const;  // Null unless its log is open.

  // Two steps from one image to the next. Every loop must finish the first before any starts the second,
  // since a new topic may want the folder of an old one that another loop owns.
  io::Task<io::Done> remove_deleted(metadata::ImagePtr next);
  io::Task<io::Done> open_and_update(metadata::ImagePtr next);

  // Of those that this loop owns.
  io::Task<std::vector<controller::LogPosition>> log_positions(std::vector<PartitionId> partitions);
  // Whether a log has failed, or could not be opened.
  bool lost_data() const;

  // Stops every partition and closes its log. False if any could not be closed cleanly.
  io::Task<bool> close();

 private:
  struct Assignment;
  enum class Fate { deleted, moved, set_aside, forgotten };  // Of a replica that is no longer held.

  BrokerId self() const override { return config_.node_id; }
  const io::Clock& clock() const override { return runtime_.clock; }
  FollowerLimits follower_limits() const override;
  void maintain_soon(const PartitionId& id) override;
  void review_soon(const PartitionId& id) override { isr_keeper_.review_soon(id); }

  bool owns(const PartitionId& id) const { return loop_index_of(id, runtime_.loops.size()) == loop_index_; }
  bool holds(const metadata::Topic& topic, int32_t index) const;
  std::string folder_of(const metadata::Topic& topic, int32_t index) const;
  io::Task<Result<>> let_go(PartitionId id, std::string folder, Fate fate, metadata::ImagePtr next);
  std::vector<Assignment> changed_assignments(const metadata::Image& next) const;
  void apply(const std::shared_ptr<Partition>& partition, const Assignment& assignment);
  void leave_fetcher(const Partition& partition);
  std::optional<io::Address> address_of(BrokerId broker) const;
  io::Task<> open(std::vector<Assignment> missing);
  void adopt(const Assignment& assignment, Result<storage::StoredLog> stored);
  void maintain(const PartitionId& id);
  void check_retention();

  io::Runtime& runtime_;
  const config::BrokerConfig& config_;
  controller::LeaderLink& link_;
  const size_t loop_index_;
  const size_t max_open_files_;
  storage::LoopStorage storage_;
  metadata::ImagePtr image_ = std::make_shared<const metadata::Image>();
  IsrKeeper isr_keeper_;
  std::map<PartitionId, Result<std::shared_ptr<Partition>>> partitions_;
  std::map<BrokerId, std::unique_ptr<Fetcher>> fetchers_;  // By leader.
  std::set<PartitionId> active_;
  io::Timer maintenance_timer_, retention_timer_;
  io::Scope scope_;
};

}  // namespace millrace::replication
