#pragma once

#include <memory>

#include "config/broker_config.h"
#include "coordinators/groups/coordinator.h"
#include "coordinators/service.h"

namespace millrace::coordinators {

// The groups of one loop: a shard for each partition of the offsets topic that is led there.
class GroupService : public Service<GroupCoordinator> {
 public:
  // `config` outlives it.
  GroupService(io::Runtime& runtime, const config::BrokerConfig& config, std::shared_ptr<Capacity> capacity);
  ~GroupService() { close_all(); }

  // Starts to load the partition's groups, replacing any shard that it had.
  void on_leading(std::shared_ptr<replication::Partition> partition);
  // Call it no later than in the same turn as on_leading() for the same image.
  void on_image(metadata::ImagePtr image);

 private:
  GroupSettings settings_;
  metadata::ImagePtr image_ = std::make_shared<const metadata::Image>();
};

}  // namespace millrace::coordinators
