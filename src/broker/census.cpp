#include "broker/census.h"

#include <algorithm>

#include "base/crc32c.h"
#include "base/log.h"
#include "coordinators/groups/service.h"
#include "replication/disk_moves.h"
#include "replication/throttles.h"

namespace millrace::broker {
namespace {

// An id is any bytes, up to 32 KiB of them. The checksum keeps apart two that would be spelled alike.
std::string group_label(std::string_view id) {
  constexpr size_t kLongest = 255;
  std::string label = log::printable(id.substr(0, kLongest));
  if (label != id) label += fmt::format("~{:08x}", crc32c(as_bytes(id)));
  return label;
}

void count_replica(Census& census, replication::Partition& partition, size_t folder) {
  const storage::Log& log = partition.log();
  const auto bytes = static_cast<int64_t>(log.size_bytes());
  census.folders[folder].bytes += bytes;
  ++census.folders[folder].replicas;
  if (bytes > 0) census.topic_bytes[partition.id().topic] += bytes;
  census.segments += static_cast<int64_t>(log.segment_count());

  bool damaged = false;
  for (const storage::Damage& damage : log.damage()) {
    census.lost_offsets += damage.given_up ? damage.to - damage.from : 0;
    damaged = damaged || !damage.given_up;
  }
  census.damaged_replicas += damaged ? 1 : 0;

  if (partition.leadership() == nullptr) return;
  census.most_undecided =
      std::max(census.most_undecided, partition.high_watermark() - partition.stable_offset());
  for (const replication::Leadership::Follower& follower : partition.leadership()->followers()) {
    if (!follower.end_offset.valid()) continue;
    census.most_follower_lag =
        std::max(census.most_follower_lag, partition.end_offset() - follower.end_offset);
  }
}

int64_t count_offline_leaders(const metadata::Image& image, const replication::Replicas& replicas) {
  int64_t count = 0;
  for (const metadata::TopicPtr& topic : image.topics()) {
    for (int32_t index = 0; const metadata::Partition* state = topic->find_partition(index); ++index)
      count += replicas.is_offline(state->leader, {topic->id, index}) && image.is_live(state->leader) ? 1 : 0;
  }
  return count;
}

bool find_room(Census& census, size_t positions) {
  const bool fits = census.positions + positions <= kMostPositions;
  (fits ? census.positions : census.positions_left_out) += positions;
  return fits;
}

void note_offsets(Census& census, const metadata::Image& image, const std::string& group, bool has_members,
                  const coordinators::StoredGroup& stored) {
  for (const auto& [name, offsets] : stored.offsets) {
    const metadata::Topic* topic = image.find_topic(name);
    if (topic == nullptr || !find_room(census, offsets.size())) continue;
    Subscription subscription{group_label(group), name, has_members};
    subscription.positions.reserve(offsets.size());
    for (const auto& [index, commit] : offsets) {
      if (commit.offset < 0 || (commit.topic_id.valid() && commit.topic_id != topic->id)) continue;
      subscription.positions.push_back({topic->id, index, commit.offset});
    }
    if (!subscription.positions.empty()) census.subscriptions.push_back(std::move(subscription));
  }
}

}  // namespace

void Census::absorb(Census other) {
  counters += other.counters;
  folders.resize(other.folders.size());
  for (size_t folder = 0; folder < folders.size(); ++folder) {
    folders[folder].bytes += other.folders[folder].bytes;
    folders[folder].replicas += other.folders[folder].replicas;
  }
  for (const auto& [topic, bytes] : other.topic_bytes) topic_bytes[topic] += bytes;
  segments += other.segments;
  offline_replicas += other.offline_replicas;
  offline_leaders += other.offline_leaders;
  damaged_replicas += other.damaged_replicas;
  lost_offsets += other.lost_offsets;
  for (const auto& [job, count] : other.alarms) alarms[job] += count;
  most_follower_lag = std::max(most_follower_lag, other.most_follower_lag);
  most_undecided = std::max(most_undecided, other.most_undecided);
  disk_moves += other.disk_moves;
  metered_bytes = std::move(other.metered_bytes);

  for (const auto& [state, count] : other.groups) groups[state] += count;
  loading_coordinators += other.loading_coordinators;
  positions_left_out += other.positions_left_out;
  for (Subscription& subscription : other.subscriptions) {
    if (find_room(*this, subscription.positions.size())) subscriptions.push_back(std::move(subscription));
  }
}

Census take_census(Shard& shard) {
  Census census{shard.counters()};
  const replication::Replicas& replicas = shard.replicas();
  census.folders.resize(replicas.folders().size());
  replicas.for_each_partition(
      [&](replication::Partition& partition, size_t folder) { count_replica(census, partition, folder); });
  census.offline_replicas = std::ssize(replicas.health().ailments.offline);
  if (shard.index() == 0) census.offline_leaders = count_offline_leaders(*shard.image(), replicas);
  for (const replication::Alarm& alarm : replicas.upkeep().alarms()) ++census.alarms[alarm.job];
  census.disk_moves = static_cast<int64_t>(replicas.disk_moves().count());
  const replication::CopyMeters& meters = replicas.throttles().meters();
  census.metered_bytes = {{"leader", meters.leader.total_bytes()},
                          {"follower", meters.follower.total_bytes()},
                          {"move_sent", meters.move_sent.total_bytes()},
                          {"move_fetched", meters.move_fetched.total_bytes()},
                          {"between_disks", meters.between_disks.total_bytes()}};

  const size_t loading = shard.groups().look_at_all([&](const coordinators::GroupCoordinator& coordinator) {
    coordinator.for_each_group([&](const std::string& id, const coordinators::Membership& members) {
      ++census.groups[std::string(members.state_name())];
      if (const coordinators::StoredGroup* stored = coordinator.stored().find(id))
        note_offsets(census, *shard.image(), id, !members.is_empty(), *stored);
    });
  });
  census.loading_coordinators = static_cast<int64_t>(loading);
  return census;
}

}  // namespace millrace::broker
