#pragma once

#include <string>
#include <vector>

#include "base/result.h"
#include "controller/leader_link.h"
#include "controller/replica_health.h"
#include "io/task.h"
#include "metadata/view.h"

namespace millrace::controller {

// What membership needs of the broker that it runs in. Called on the control loop.
class Host {
 public:
  virtual ~Host() = default;

  // Returns once every loop serves the image. One call at a time; each image holds this process's
  // registration. After an error the broker must stop.
  virtual io::Task<Result<>> publish(metadata::View view) = 0;

  // Of those of the partitions that it holds.
  virtual io::Task<std::vector<LogPosition>> log_positions(std::vector<PartitionId> partitions) = 0;
  // Whether a log that was published turned out to hold less than it did.
  virtual io::Task<bool> lost_data() = 0;

  // For each heartbeat. They cover the last image that was published.
  virtual Ailments ailments() const { return {}; }
  // For how long the disks have held up work, once that counts as a hang; else zero.
  virtual io::Duration hung_for() const { return {}; }
  // What the controller has heard from all brokers.
  virtual void on_offline_replicas(const OfflineReplicas& /*offline*/) {}
};

}  // namespace millrace::controller
