#include "sim/cluster/inspector.h"

#include <algorithm>

#include "broker/broker.h"

namespace millrace::sim {

Inspector::Inspector(const broker::Broker& broker, const SimDisk& disk, Invariants& invariants,
                     Violations& violations)
    : broker_(broker),
      id_(broker.node().config.node_id),
      disk_(disk),
      invariants_(invariants),
      violations_(violations),
      watched_(broker.node().runtime.loops.size()) {}

void Inspector::inspect(size_t loop) {
  if (loop == watched_.size()) return inspect_image();
  const replication::Replicas* replicas = broker_.replicas(loop);
  if (replicas == nullptr) return;
  if (committed_ != invariants_.image()) watch_new_partitions();
  for (Watched& watched : watched_[loop]) {
    if (const auto partition = replicas->share(watched.id)) inspect(watched, partition);
  }
}

void Inspector::inspect_image() {
  metadata::ImagePtr image = broker_.image();
  if (!image || image == applied_) return;
  invariants_.on_applied(id_, *applied_, *image);
  applied_ = std::move(image);
}

// Deleted topics stay, since this broker may not have heard.
void Inspector::watch_new_partitions() {
  for (const metadata::TopicChange& change : metadata::changed_topics(*committed_, *invariants_.image())) {
    if (!change.after) continue;
    for (size_t index = change.before ? change.before->partitions.size() : 0;
         index < change.after->partitions.size(); ++index) {
      const PartitionId id{change.after->id, static_cast<int32_t>(index)};
      watched_[replication::loop_index_of(id, watched_.size())].push_back({id});
    }
  }
  committed_ = invariants_.image();
}

std::string Inspector::folder_of(const PartitionId& id, const std::string& name) const {
  const replication::Replicas& replicas = *broker_.replicas(replication::loop_index_of(id, watched_.size()));
  const std::optional<size_t> home = replicas.folder_holding(id);
  return find_replica_folder(disk_, name, id.topic, home ? replicas.folders().path(*home) : "");
}

// False in the midst of a change of disks, when no folder has the partition's name.
bool Inspector::follow_folder(Watched& watched, replication::Partition& partition) {
  if (watched.name_changes == disk_.name_changes()) return true;
  std::string folder = folder_of(watched.id, partition.name());
  if (folder.empty() && (partition.log().is_paused() || partition.log().failure() != nullptr)) return false;
  watched.name_changes = disk_.name_changes();
  if (folder.empty() || folder == watched.folder) return true;
  ++invariants_.counts[Event::disk_move];
  watched.folder = std::move(folder);
  watched.files.emplace(disk_, watched.folder);
  return true;
}

void Inspector::inspect(Watched& watched, const std::shared_ptr<replication::Partition>& partition) {
  if (partition->repairing()) return;
  const bool opened = watched.partition.expired() || watched.partition.owner_before(partition) ||
                      partition.owner_before(watched.partition);
  if (opened) {
    watched.partition = partition;
    watched.folder = folder_of(watched.id, partition->name());
    watched.files.emplace(disk_, watched.folder);
    watched.state = &invariants_.replica(watched.id, id_);
  }
  if (!follow_folder(watched, *partition)) return;
  ReplicaState& state = *watched.state;
  const auto seen = std::tie(state.start, state.end, state.high_watermark);
  const std::tuple now(partition->start_offset(), partition->end_offset(), partition->high_watermark());
  const ReplicaFiles::Changes changes = watched.files->notice_changes();
  invariants_.counts[Event::mend] += changes.patched;
  if (partition->config().compacts) invariants_.counts[Event::compaction] += changes.shrunk;
  if (!opened && !changes.any && seen == now) return;
  std::tie(state.start, state.end, state.high_watermark) = now;
  state.stable = partition->stable_offset();
  state.folder = watched.folder;
  log::debug("{} holds {} to {}, high watermark {}, stable {}", partition->name(), state.start, state.end,
             state.high_watermark, state.stable);
  if (!watched.files->read(state) && !invariants_.may_fall_short(watched.id, state)) {
    violations_.add("files-differ", "{} on broker {} claims offsets {} to {}, which its files do not hold",
                    partition->name(), id_, state.start, state.end);
  }
  invariants_.on_replica_changed(watched.id, id_);
}

}  // namespace millrace::sim
