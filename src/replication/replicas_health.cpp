// What Replicas does about logs that stop and about folders that fail or fill up, and how a replica
// changes folders.

#include <algorithm>

#include "base/log.h"
#include "replication/disk_moves.h"
#include "replication/log_opener.h"
#include "replication/replicas.h"

namespace millrace::replication {
namespace {

DataFolders::Writer writer_of(const Partition& partition) {
  return partition.config().internal ? DataFolders::Writer::internal : DataFolders::Writer::user;
}

}  // namespace

void Replicas::use_folders(std::shared_ptr<DataFolders> folders, std::function<void(Health)> on_health) {
  folders_ = std::move(folders);
  on_health_ = std::move(on_health);
  storage_.may_preallocate = [folders = folders_](const std::string& log_folder) {
    return folders->may_preallocate(log_folder);
  };
  storage_.reserve_of = [folders = folders_](const std::string& log_folder) {
    return folders->reserve_of(log_folder);
  };
}

std::optional<size_t> Replicas::folder_holding(const PartitionId& id) const {
  const auto found = partitions_.find(id);
  return found != partitions_.end() ? found->second.folder : std::nullopt;
}

io::Future<Result<>> Replicas::move_to_folder(const PartitionId& id, size_t folder) {
  const auto refuse = [](Errc code, std::string_view why) {
    return io::ready<Result<>>(fail(code, "{}", why));
  };
  if (folders_->has_failed(folder)) return refuse(Errc::io_failure, "that data folder has failed");
  if (offline_.contains(id)) return refuse(Errc::io_failure, "the replica is offline");
  if (std::shared_ptr<Partition> partition = share(id))
    return disk_moves_->request(std::move(partition), *folder_holding(id), folder);
  disk_moves_->wish(id, folder);
  return refuse(Errc::not_leader, "this broker does not hold the partition");
}

void Replicas::note_moved(const PartitionId& id, size_t folder) {
  std::optional<size_t>& home = partitions_.at(id).folder;
  folders_->count_replicas(*std::exchange(home, folder), -1);
  folders_->count_replicas(folder, 1);
  // It may have left a full disk, or reached one that has just failed.
  health_timer_.start(io::Millis(1), [this] { review_folders(); });
}

io::Task<> Replicas::settle_moves() {
  for (const auto& [id, left] : folders_->unfinished_moves) {
    if (!owns(id)) continue;
    const Result<std::optional<size_t>> target =
        co_await io::run_on(runtime_.pool, [&disk = runtime_.disk, folders = folders_, image = image_, id] {
          return settle_move(disk, *folders, *image, id);
        });
    if (!target) unsettled_.emplace(id, target.error());
    if (target && *target) disk_moves_->wish(id, **target);
  }
}

Result<> Replicas::admit_write(const Partition& partition, size_t bytes) {
  upkeep_.on_write();
  const size_t folder = folders_->size() == 1 ? 0 : folder_holding(partition.id()).value_or(0);
  return folders_->admit(folder, bytes, writer_of(partition));
}

void Replicas::note_unopened(const PartitionId& id, const std::string& name, const OpenedLog& opened) {
  const Error& error = opened.log.error();
  const bool passing = error.code == Errc::no_space || error.code == Errc::no_descriptors;
  if (!passing) {
    log::error("{} is offline until the cause is put right and the broker restarted: {}", name,
               error.message);
    if (opened.folder) folders_->suspect(*opened.folder);
  } else if (!postponed_.contains(id)) {
    log::error("{} is offline, and will be tried again: {}", name, error.message);
  }
  forget(id);
  partitions_.emplace(
      id, Held{fail(Errc::io_failure, "{} is offline: see the broker's log", name), opened.folder});
  offline_.insert(id);
  if (passing) postponed_.insert(id);
}

// One log's error or damage may be its own. Whether its folder has failed too is for a probe to say: a dead
// disk that is only being read shows as damage.
void Replicas::on_trouble(const PartitionId& id) {
  if (const std::optional<size_t> folder = folder_holding(id)) folders_->suspect(*folder);
  note_stopped_log(id);
  upkeep_.on_trouble(id);
}

void Replicas::note_stopped_log(const PartitionId& id) {
  const std::shared_ptr<Partition> partition = share(id);
  if (!partition || partition->log().failure() == nullptr || !offline_.insert(id).second) return;
  log::error("{} is offline until the broker restarts: {}", partition->name(),
             partition->log().failure()->message);
  isr_keeper_.review_soon(id);
  if (!health_timer_.pending()) health_timer_.start(io::Millis(1), [this] { report_health(); });
}

void Replicas::review_folders() {
  for (const auto& [id, held] : partitions_) {
    if (!held.folder || !folders_->has_failed(*held.folder) || !offline_.insert(id).second) continue;
    (*held.partition)
        ->log()
        .fail_with(
            {Errc::io_failure, fmt::format("the data folder {} has failed", folders_->path(*held.folder))});
    isr_keeper_.review_soon(id);
  }
  report_health();
}

void Replicas::report_health() {
  Health health;
  health.ailments.offline.assign(offline_.begin(), offline_.end());
  health.postponed.assign(postponed_.begin(), postponed_.end());
  bool any_full = false;
  for (size_t folder = 0; folder < folders_->size(); ++folder)
    any_full |= folders_->refuses(folder, DataFolders::Writer::user);
  if (any_full) {
    for (const auto& [id, held] : partitions_) {
      if (!offline_.contains(id) && folders_->refuses(*held.folder, writer_of(**held.partition)))
        health.ailments.full.push_back(id);
    }
  }
  if (health == health_) return;
  health_ = std::move(health);
  if (on_health_) on_health_(health_);
}

bool Replicas::lost_data() const {
  return std::ranges::any_of(partitions_, [](const auto& entry) {
    const auto& partition = entry.second.partition;
    return !partition || (*partition)->log().failure() != nullptr ||
           !std::ranges::all_of((*partition)->log().damage(), &storage::Damage::given_up);
  });
}

void Replicas::set_offline_replicas(std::shared_ptr<const controller::OfflineReplicas> offline) {
  offline_everywhere_ = std::move(offline);
}

bool Replicas::is_offline(BrokerId broker, const PartitionId& id) const {
  if (!offline_everywhere_) return false;
  const auto found = offline_everywhere_->find(broker);
  return found != offline_everywhere_->end() && std::ranges::binary_search(found->second, id);
}

}  // namespace millrace::replication
