#include "sim/cluster/operator.h"

#include "base/log.h"
#include "sim/cluster/replica_files.h"
#include "storage/folder.h"

namespace millrace::sim {
namespace {

// Only a failed directory excuses a second copy. Any other is a bug, and is left to hold the run up.
bool is_excused(const Cluster& cluster, const std::string& name, const std::string& log_dir) {
  const std::string_view offline = "is offline until the cause is put right and the broker restarted";
  return cluster.logged(fmt::format("the data folder {} has failed", log_dir)) > 0 &&
         cluster.logged(fmt::format("{} {}: it is in both", name, offline)) > 0;
}

std::vector<std::string> outdated_copies(Cluster& cluster, int32_t id) {
  Machine& machine = cluster.broker(id);
  std::vector<std::string> outdated;
  for (const metadata::TopicPtr& topic : cluster.image().topics()) {
    for (int32_t index = 0; topic->find_partition(index) != nullptr; ++index) {
      const std::string name = storage::folder_name(topic->name, index);
      const auto folder_in = [&](const std::string& log_dir) { return fmt::format("{}/{}", log_dir, name); };
      std::vector<std::string> holders = machine.log_dirs();
      std::erase_if(holders, [&](const std::string& log_dir) {
        return find_replica_folder(machine.disk(), name, topic->id, log_dir) != folder_in(log_dir);
      });
      if (holders.size() != 2) continue;
      const std::string& served = cluster.replica(id, topic->name, index).folder;
      const std::string& other = holders[served == folder_in(holders[0]) ? 1 : 0];
      if (std::ranges::any_of(holders,
                              [&](const std::string& log_dir) { return is_excused(cluster, name, log_dir); }))
        outdated.push_back(folder_in(other));
    }
  }
  return outdated;
}

}  // namespace

size_t remove_outdated_copies(Cluster& cluster, int32_t id) {
  Machine& machine = cluster.broker(id);
  if (machine.log_dirs().size() < 2 || !machine.is_serving() || outdated_copies(cluster, id).empty())
    return 0;
  machine.stop();
  if (!cluster.run_until([&] { return !machine.is_running(); })) {
    cluster.violations().add("no-progress", "broker {} does not stop", id);
    return 0;
  }
  const std::vector<std::string> outdated = outdated_copies(cluster, id);
  for (const std::string& folder : outdated) {
    log::info("operator: delete {} on {}", folder, id);
    ++cluster.invariants().counts[Event::outdated_copy];
    MILLRACE_CHECK(machine.disk().remove(folder).has_value());
  }
  machine.start();
  return outdated.size();
}

}  // namespace millrace::sim
