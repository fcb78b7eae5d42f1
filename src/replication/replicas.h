#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "config/broker_config.h"
#include "controller/replica_health.h"
#include "io/runtime.h"
#include "metadata/image.h"
#include "replication/data_folders.h"
#include "replication/isr_keeper.h"
#include "replication/partition.h"
#include "replication/upkeep/upkeep.h"

namespace millrace::replication {

class DiskMoves;
class Fetcher;
class Throttles;
struct CopyMeters;
struct OpenedLog;

// What is wrong with the replicas of one loop. The lists are sorted.
struct Health {
  controller::Ailments ailments;
  // The offline ones that lacked only space or descriptors. Each open_and_update() tries them again.
  std::vector<PartitionId> postponed;

  bool operator==(const Health&) const = default;
};

using LogEnds = std::map<PartitionId, Offset>;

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

  // Before the first image: shares the folders with the other loops. `on_health` is told of each change.
  void use_folders(std::shared_ptr<DataFolders> folders, std::function<void(Health)> on_health);
  const DataFolders& folders() const { return *folders_; }
  // After a folder has failed, filled up or regained room.
  void review_folders();
  std::optional<size_t> folder_holding(const PartitionId& id) const;

  // Starts a move there, or calls one off if that is where it is. Errc::not_leader if it is not held here;
  // then it is put there should it come.
  io::Future<Result<>> move_to_folder(const PartitionId& id, size_t folder);
  const DiskMoves& disk_moves() const { return *disk_moves_; }
  // Before the first image: shares the throttles' meters with the other loops.
  void use_meters(std::shared_ptr<CopyMeters> meters);
  Throttles& throttles() const { return *throttles_; }

  // As last reported.
  const Health& health() const { return health_; }
  // Those whose logs are open.
  void for_each_partition(const std::function<void(Partition&, size_t folder)>& visit) const;

  // Of all brokers, this one included.
  void set_offline_replicas(std::shared_ptr<const controller::OfflineReplicas> offline);
  bool is_offline(BrokerId broker, const PartitionId& id) const;

  io::Loop& loop() const { return *runtime_.loops[loop_index_]; }  // Any thread.
  // For work on this loop's partitions that another loop asked for.
  io::Scope& scope() { return scope_; }
  size_t max_open_files() const { return max_open_files_; }
  const Upkeep& upkeep() const { return upkeep_; }
  const metadata::Image& image() const { return *image_; }
  FollowerClocks& follower_clocks() override { return isr_keeper_.follower_clocks(); }

  // Errc::not_leader if it is not led, or not held, here; or why it is offline.
  Result<Partition*> find(const PartitionId& id, LeaderEpoch expected = LeaderEpoch()) const;
  Result<Partition*> find_replica(const PartitionId& id, LeaderEpoch expected = LeaderEpoch()) const;
  // Whether a partition that is led here may have a newer leader by now, even if some follower still comes.
  bool may_be_deposed(const Partition& led) const {
    return !led.leadership()->followers().empty() && isr_keeper_.controller_silent();
  }
  std::shared_ptr<Partition> share(const PartitionId& id) const;  // Null unless its log is open.

  // Two steps from one image to the next. Every loop must finish the first before any starts the second,
  // since a new topic may want the folder of an old one that another loop owns.
  io::Task<io::Done> remove_deleted(metadata::ImagePtr next);
  io::Task<io::Done> open_and_update(metadata::ImagePtr next);
  // The postponed logs that the last open_and_update() opened. No change in the image announces them.
  const std::vector<PartitionId>& opened_late() const { return opened_late_; }

  // Of those that this loop owns.
  io::Task<std::vector<controller::LogPosition>> log_positions(std::vector<PartitionId> partitions);
  // Whether a log has failed, could not be opened, or has damage to mend.
  bool lost_data() const;
  LogEnds log_ends() const;

  // Stops every partition and closes its log. False if any could not be closed cleanly.
  io::Task<bool> close();

 private:
  struct Assignment;
  enum class Fate { deleted, moved, set_aside, forgotten };  // Of a replica that is no longer held.

  struct Held {
    Result<std::shared_ptr<Partition>> partition;
    std::optional<size_t> folder;
  };

  BrokerId self() const override { return config_.node_id; }
  const io::Clock& clock() const override { return runtime_.clock; }
  FollowerLimits follower_limits() const override;
  void maintain_soon(const PartitionId& id) override;
  void review_soon(const PartitionId& id) override { isr_keeper_.review_soon(id); }
  void on_trouble(const PartitionId& id) override;
  Result<> admit_write(const Partition& partition, size_t bytes) override;

  bool owns(const PartitionId& id) const { return loop_index_of(id, runtime_.loops.size()) == loop_index_; }
  bool holds(const metadata::Topic& topic, int32_t index) const;
  io::Task<Result<>> let_go(PartitionId id, std::string name, Fate fate, metadata::ImagePtr next);
  std::vector<Assignment> changed_assignments(const metadata::Image& next) const;
  void apply(const std::shared_ptr<Partition>& partition, const Assignment& assignment);
  void leave_fetcher(const Partition& partition);
  std::optional<io::Address> address_of(BrokerId broker) const;
  io::Task<> open(std::vector<Assignment> missing);
  io::Task<> settle_moves();
  void note_moved(const PartitionId& id, size_t folder);
  void adopt(const Assignment& assignment, OpenedLog opened);
  void note_unopened(const PartitionId& id, const std::string& name, const OpenedLog& opened);
  void forget(const PartitionId& id);
  void note_stopped_log(const PartitionId& id);
  void report_health();
  void maintain(const PartitionId& id);
  void check_retention();

  io::Runtime& runtime_;
  const config::BrokerConfig& config_;
  controller::LeaderLink& link_;
  const size_t loop_index_;
  const size_t max_open_files_;
  std::shared_ptr<DataFolders> folders_;
  storage::LoopStorage storage_;
  metadata::ImagePtr image_ = std::make_shared<const metadata::Image>();
  IsrKeeper isr_keeper_;
  std::map<PartitionId, Held> partitions_;
  std::set<PartitionId> offline_, postponed_;
  std::set<PartitionId> stranded_;  // No longer held, but their folders may lie on a disk that has failed.
  std::map<PartitionId, Error> unsettled_;  // Why a move that was cut short could not be seen to.
  std::vector<PartitionId> opened_late_;
  bool has_image_ = false;
  Health health_;
  std::function<void(Health)> on_health_;
  std::shared_ptr<const controller::OfflineReplicas> offline_everywhere_;
  const std::unique_ptr<Throttles> throttles_;
  const std::unique_ptr<DiskMoves> disk_moves_;
  std::map<BrokerId, std::unique_ptr<Fetcher>> fetchers_;  // By leader.
  std::set<PartitionId> active_;
  Upkeep upkeep_;
  io::Timer maintenance_timer_, retention_timer_, health_timer_;
  io::Scope scope_;
};

}  // namespace millrace::replication
