#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "sim/cluster/invariants.h"
#include "sim/cluster/replica_files.h"

namespace millrace::broker {
class Broker;
}

namespace millrace::replication {
class Partition;
}

namespace millrace::sim {

// Looks inside one running broker, and tells the invariants what has changed there.
class Inspector {
 public:
  Inspector(const broker::Broker& broker, const SimDisk& disk, Invariants& invariants,
            Violations& violations);

  // After a callback of this loop.
  void inspect(size_t loop);

 private:
  struct Watched {
    PartitionId id;
    std::weak_ptr<replication::Partition> partition;
    std::string folder;
    uint64_t name_changes = 0;  // Of the disk, when the folder was looked for.
    std::optional<ReplicaFiles> files;
    ReplicaState* state = nullptr;
  };

  void inspect_image();
  void watch_new_partitions();
  std::string folder_of(const PartitionId& id, const std::string& name) const;
  bool follow_folder(Watched& watched, replication::Partition& partition);
  void inspect(Watched& watched, const std::shared_ptr<replication::Partition>& partition);

  const broker::Broker& broker_;
  const BrokerId id_;
  const SimDisk& disk_;
  Invariants& invariants_;
  Violations& violations_;
  metadata::ImagePtr applied_ = std::make_shared<const metadata::Image>();
  metadata::ImagePtr committed_ = applied_;
  std::vector<std::vector<Watched>> watched_;  // By loop.
};

}  // namespace millrace::sim
