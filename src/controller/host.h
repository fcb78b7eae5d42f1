#pragma once

#include <string>
#include <vector>

#include "base/result.h"
#include "controller/leader_link.h"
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
};

}  // namespace millrace::controller
