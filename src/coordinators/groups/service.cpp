#include "coordinators/groups/service.h"

#include "coordinators/groups/coordinator.h"
#include "coordinators/partition_log.h"
#include "replication/partition.h"

namespace millrace::coordinators {

GroupService::GroupService(io::Runtime& runtime, const config::BrokerConfig& config)
    : runtime_(runtime),
      settings_{.min_session_timeout = io::Millis(config.group_min_session_timeout_ms),
                .max_session_timeout = io::Millis(config.group_max_session_timeout_ms),
                .initial_rebalance_delay = io::Millis(config.group_initial_rebalance_delay_ms),
                .max_size = static_cast<size_t>(config.group_max_size),
                .max_offset_metadata_bytes = static_cast<size_t>(config.offset_metadata_max_bytes)},
      commit_timeout_(config.offsets_commit_timeout_ms) {}

void GroupService::on_leading(std::shared_ptr<replication::Partition> partition) {
  const int32_t index = partition->id().index;
  std::string name = partition->name();
  shards_.erase(index);
  shards_.try_emplace(index, runtime_.clock, std::move(name),
                      partition_log(std::move(partition), runtime_.pool, commit_timeout_), [this] {
                        return std::make_unique<GroupCoordinator>(settings_, runtime_.random, image_);
                      });
}

void GroupService::on_resigned(int32_t partition_index) { shards_.erase(partition_index); }

void GroupService::on_image(metadata::ImagePtr image) {
  image_ = std::move(image);
  for (auto& [index, shard] : shards_) {
    shard.notify([](StateMachine& machine, Step& step) { as_groups(machine).on_new_image(step); });
  }
}

GroupCoordinator& GroupService::as_groups(StateMachine& machine) {
  return static_cast<GroupCoordinator&>(machine);
}

}  // namespace millrace::coordinators
