#pragma once

#include <cstdint>
#include <string>

#include "io/random.h"
#include "sim/cluster.h"

namespace millrace::sim {

// Of the members of a group, in both protocols.
inline constexpr io::Millis kMemberSession(2000);

// The shape of one random run. Each seed draws its own, so that some runs have much of what most lack.
struct Plan {
  static Plan draw(uint64_t seed);
  std::string to_string() const;

  ClusterOptions cluster;
  io::Duration latency;
  io::Duration session_timeout;  // Sets the pace of faults too.
  io::Duration chaos;            // How long faults go on.
  bool cold_disks;
  bool tears_writes;
  bool picks_on_disks;  // No other faults.
  int64_t disk_bytes;   // Of each log directory. -1: the brokers cannot tell.

  int32_t partitions;  // Of the topic that stays.
  int32_t replicas;
  int32_t min_isr;  // Never lowered past this, so min_isr - 1 replicas may lose data at a time.
  bool flushes;     // flush.messages=1: a power loss loses nothing that was promised.
  bool compacts;
  metadata::Configs topic_configs;
  metadata::Configs coordinator_topic_configs;
  bool has_short_lived_topic;
  bool has_group;                             // One that only commits offsets.
  int32_t classic_members, consumer_members;  // Of another group.
  int32_t transactional_producers;
  bool reads_from_followers;
  // Then no log rots: the checks could not tell a faithful copy of damage from a wrong write.
  bool moves_between_disks;
};

// Random choices, on top of any source.
class Dice {
 public:
  explicit Dice(io::Random& random) : random_(random) {}

  bool one_in(uint64_t count) { return random_.below(count) == 0; }
  int32_t between(int32_t low, int32_t high) {
    return low + static_cast<int32_t>(random_.below(static_cast<uint64_t>(high - low) + 1));
  }
  io::Duration up_to(io::Duration most) {
    return io::Duration(random_.below(static_cast<uint64_t>(most.count()) + 1));
  }
  template <typename T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[random_.below(choices.size())];
  }
  template <typename T>
  T one_of(const std::vector<T>& choices) {
    return choices[random_.below(choices.size())];
  }
  // Different brokers, in any order.
  std::vector<int32_t> brokers(int32_t count, int32_t cluster_size);

 private:
  io::Random& random_;
};

}  // namespace millrace::sim
