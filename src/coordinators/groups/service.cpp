#include "coordinators/groups/service.h"

namespace millrace::coordinators {

GroupService::GroupService(io::Runtime& runtime, const config::BrokerConfig& config,
                           std::shared_ptr<Capacity> capacity)
    : Service(runtime, io::Millis(config.offsets_commit_timeout_ms)),
      settings_{.min_session_timeout = io::Millis(config.group_min_session_timeout_ms),
                .max_session_timeout = io::Millis(config.group_max_session_timeout_ms),
                .initial_rebalance_delay = io::Millis(config.group_initial_rebalance_delay_ms),
                .max_size = static_cast<size_t>(config.group_max_size),
                .max_offset_metadata_bytes = static_cast<size_t>(config.offset_metadata_max_bytes),
                .broker = &config,
                .capacity = std::move(capacity)} {}

void GroupService::on_leading(std::shared_ptr<replication::Partition> partition) {
  open(std::move(partition),
       [this] { return std::make_unique<GroupCoordinator>(settings_, runtime().random, image_); });
}

void GroupService::on_image(metadata::ImagePtr image) {
  image_ = std::move(image);
  notify_all([](GroupCoordinator& groups, Step& step) { groups.on_new_image(step); });
}

}  // namespace millrace::coordinators
