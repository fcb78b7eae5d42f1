#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "config/broker_config.h"
#include "coordinators/groups/settings.h"
#include "coordinators/reply.h"
#include "coordinators/shard.h"
#include "io/runtime.h"
#include "metadata/image.h"

namespace millrace::replication {
class Partition;
}

namespace millrace::coordinators {

class GroupCoordinator;

// The groups of one loop: a shard for each partition of the offsets topic that is led there. Every
// call is made on that loop.
class GroupService {
 public:
  GroupService(io::Runtime& runtime, const config::BrokerConfig& config);

  // Starts to load the partition's groups, replacing any shard that it had.
  void on_leading(std::shared_ptr<replication::Partition> partition);
  // Requests that the shard still holds are answered NOT_COORDINATOR.
  void on_resigned(int32_t partition_index);
  // Call it no later than in the same turn as on_leading() for the same image.
  void on_image(metadata::ImagePtr image);

  Shard* find(int32_t index) { return shards_.contains(index) ? &shards_.at(index) : nullptr; }

  // Calls `work(coordinator, step, reply)` in that partition's shard, or else refuses `reply`.
  template <typename T, typename Work>
  void submit(int32_t partition_index, Reply<T> reply, Work work) {
    const auto found = shards_.find(partition_index);
    if (found == shards_.end()) return reply.refuse(Refusal::not_coordinator);
    found->second.submit(std::move(reply),
                         [work = std::move(work)](StateMachine& machine, Step& step, Reply<T> held) mutable {
                           work(as_groups(machine), step, std::move(held));
                         });
  }

 private:
  static GroupCoordinator& as_groups(StateMachine& machine);

  io::Runtime& runtime_;
  GroupSettings settings_;
  io::Millis commit_timeout_;
  metadata::ImagePtr image_ = std::make_shared<const metadata::Image>();
  std::map<int32_t, Shard> shards_;
};

}  // namespace millrace::coordinators
