#include "broker/sick_list.h"

#include <algorithm>
#include <iterator>

#include "broker/folder_watch.h"
#include "controller/controller.h"

namespace millrace::broker {
namespace {

constexpr io::Millis kFollowUpInterval{1000};

void merge_sorted(std::vector<PartitionId>& into, const std::vector<PartitionId>& more) {
  std::vector<PartitionId> both;
  std::ranges::merge(into, more, std::back_inserter(both));
  into = std::move(both);
}

}  // namespace

void SickList::note(size_t loop, replication::Health health) {
  by_loop_[loop] = std::move(health);
  all_ = {};
  for (const auto& [index, each] : by_loop_) {
    merge_sorted(all_.ailments.offline, each.ailments.offline);
    merge_sorted(all_.ailments.full, each.ailments.full);
    merge_sorted(all_.postponed, each.postponed);
  }
  share_roll();
  if (!follow_up_timer_.pending()) follow_up_timer_.start(kFollowUpInterval, [this] { follow_up(); });
}

void SickList::set_roll(controller::OfflineReplicas roll) {
  roll_ = std::move(roll);
  share_roll();
}

// A broker knows its own replicas best, and a single node sends no heartbeats.
void SickList::share_roll() {
  roll_[node_.config.node_id] = all_.ailments.offline;
  const auto roll = std::make_shared<const controller::OfflineReplicas>(roll_);
  for (replication::Replicas* replicas : node_.replicas)
    replicas->loop().post([replicas, roll] { replicas->set_offline_replicas(roll); });
}

// A partition with one replica has nowhere to move.
std::optional<PartitionId> SickList::stopped_but_led() const {
  for (const PartitionId& id : all_.ailments.offline) {
    const metadata::Topic* topic = image_->find_topic(id.topic);
    const metadata::Partition* state = topic != nullptr ? topic->find_partition(id.index) : nullptr;
    if (state == nullptr || state->leader != node_.config.node_id || state->replicas.size() == 1) continue;
    if (!std::ranges::binary_search(all_.postponed, id)) return id;
  }
  return {};
}

void SickList::follow_up() {
  if (!all_.postponed.empty()) node_.controller->republish();
  const io::Instant now = node_.runtime.clock.now();
  const std::optional<PartitionId> led = stopped_but_led();
  leading_since_ = led ? std::optional(leading_since_.value_or(now)) : std::nullopt;
  if (led && now - *leading_since_ >= folder_failure_timeout(node_.config)) {
    return node_.controller->abandon(
        {Errc::io_failure,
         fmt::format("{}-{} is offline here, and the controller could not be told within "
                     "log.dir.failure.timeout.ms: stopping, so that another broker takes over",
                     image_->find_topic(led->topic)->name, led->index)});
  }
  if (!all_.ailments.offline.empty()) follow_up_timer_.start(kFollowUpInterval, [this] { follow_up(); });
}

}  // namespace millrace::broker
