#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "broker/shard.h"
#include "io/task.h"
#include "replication/data_folders.h"

namespace millrace::broker {

io::Duration folder_failure_timeout(const config::BrokerConfig& config);

// Looks at each data folder about once a second, for its space and for signs of failure, and tells the
// loops what has changed. It ends the broker when no folder is left. On the control loop.
class FolderWatch {
 public:
  FolderWatch(Node& node, std::shared_ptr<replication::DataFolders> folders);

  // For how long a look has been under way, once that counts as a hang; else zero.
  io::Duration hung_for() const;

 private:
  struct Look {
    io::Instant asked;
    std::atomic<io::Instant> begun{io::Instant::max()};  // Set on the pool.
  };

  io::Task<> watch(size_t folder);
  io::Task<Result<bool>> look_at(size_t folder, bool with_write);
  void give_up(size_t folder, const Error& why);
  void tell_loops();

  Node& node_;
  const std::shared_ptr<replication::DataFolders> folders_;
  std::vector<std::shared_ptr<Look>> looks_;  // By folder; null between looks.
  io::Scope scope_;
};

}  // namespace millrace::broker
