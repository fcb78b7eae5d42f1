#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "broker/counters.h"
#include "broker/lag.h"

namespace millrace::broker {

// No more committed offsets than this are measured for lag on one broker.
inline constexpr size_t kMostPositions = 100'000;

// How things stand on one loop, or on all of them once they are added up.
struct Census {
  struct Folder {
    int64_t bytes = 0;
    int64_t replicas = 0;
  };

  void absorb(Census other);

  Counters counters;

  std::vector<Folder> folders;  // As log.dirs.
  std::unordered_map<TopicId, int64_t> topic_bytes;
  int64_t segments = 0;
  int64_t offline_replicas = 0;
  // In the whole cluster. A sole replica stays the leader when its log is offline, and serves nothing.
  int64_t offline_leaders = 0;
  int64_t damaged_replicas = 0;  // With damage that may yet be mended.
  int64_t lost_offsets = 0;      // Given up.
  std::map<replication::UpkeepJob, int64_t> alarms;
  int64_t most_follower_lag = 0;  // In offsets, in any partition that is led here.
  int64_t most_undecided = 0;     // The same, from the stable offset to the high watermark.
  int64_t disk_moves = 0;
  std::map<std::string, uint64_t> metered_bytes;  // By throttle. The loops share these.

  std::map<std::string, int64_t> groups;  // By state.
  int64_t loading_coordinators = 0;
  std::vector<Subscription> subscriptions;
  size_t positions = 0;  // In `subscriptions`.
  size_t positions_left_out = 0;
};

// On the shard's loop, before its close(). No I/O.
Census take_census(Shard& shard);

}  // namespace millrace::broker
