#include "sim/cluster/operator.h"

#include "base/log.h"
#include "sim/cluster/replica_files.h"
#include "storage/folder.h"

namespace millrace::sim {
namespace {

bool was_asked_about(const Cluster& cluster, const std::string& name) {
  return cluster.logged(
             name + " is offline until the cause is put right and the broker restarted: it is in both") > 0;
}

std::vector<std::string> outdated_copies(Cluster& cluster, int32_t id) {
  Machine& machine = cluster.broker(id);
  std::vector<std::string> outdated;
  for (const metadata::TopicPtr& topic : cluster.image().topics()) {
    for (int32_t index = 0; topic->find_partition(index) != nullptr; ++index) {
      const std::string name = storage::folder_name(topic->name, index);
      std::vector<std::string> copies;
      for (const std::string& log_dir : machine.log_dirs()) {
        std::string folder = fmt::format("{}/{}", log_dir, name);
        if (find_replica_folder(machine.disk(), name, topic->id, log_dir) == folder)
          copies.push_back(std::move(folder));
      }
      if (copies.size() < 2 || !was_asked_about(cluster, name)) continue;
      if (std::erase(copies, cluster.replica(id, topic->name, index).folder) > 0)
        outdated.insert(outdated.end(), copies.begin(), copies.end());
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
    MILLRACE_CHECK(machine.disk().remove(folder).has_value());
  }
  machine.start();
  return outdated.size();
}

}  // namespace millrace::sim
