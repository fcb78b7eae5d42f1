#pragma once

#include <memory>
#include <vector>

#include "config/broker_config.h"
#include "io/runtime.h"
#include "metadata/image.h"
#include "replication/upkeep/alarms.h"

namespace millrace::replication {

class Partition;

// The background work on one loop's logs: scrubbing, mending, compaction and trimming. Each job has one task,
// however many partitions there are. Made, used and destroyed on that loop.
class Upkeep {
 public:
  Upkeep(io::Runtime& runtime, const config::BrokerConfig& config, size_t loop_index);
  ~Upkeep();

  // Before the partitions are given their roles in it.
  void set_image(metadata::ImagePtr image);
  // After each Partition::apply().
  void update(const std::shared_ptr<Partition>& partition);
  void remove(const PartitionId& id);
  // The logs of the first image are open, so the scrub will miss none. Later calls do nothing.
  void start();
  void on_trouble(const PartitionId& id);
  // Before each append, so that compaction can make room for them.
  void on_write();
  // For good, before the logs are closed.
  void stop();

  std::vector<Alarm> alarms() const;

 private:
  struct Jobs;

  std::unique_ptr<Jobs> jobs_;  // Null once stopped.
};

}  // namespace millrace::replication
