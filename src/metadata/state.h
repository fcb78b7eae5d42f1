#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/ids.h"

// What the cluster knows of its brokers, topics and partitions.
namespace millrace::metadata {

using BrokerEpoch = Id<int64_t, struct BrokerEpochTag>;
using PartitionEpoch = Id<int32_t, struct PartitionEpochTag>;

// A level is a set of record types and versions. This build reads and writes these.
inline constexpr int16_t kOldestLevel = 1;
inline constexpr int16_t kNewestLevel = 4;
inline constexpr int16_t kGroupConfigsLevel = 2;
// A broker that reads only an older level cannot hold a log that has transactions.
inline constexpr int16_t kTransactionsLevel = 2;
// ACLs, users and quotas.
inline constexpr int16_t kAccessLevel = 3;
// Brokers' duties and retirements.
inline constexpr int16_t kBalancingLevel = 4;
inline constexpr int16_t kImportLevel = 4;

inline constexpr std::string_view kOffsetsTopic = "__consumer_offsets";
inline constexpr std::string_view kTransactionsTopic = "__transaction_state";
inline constexpr std::string_view kShareGroupsTopic = "__share_group_state";

inline bool is_internal_topic(std::string_view name) {
  return name == kOffsetsTopic || name == kTransactionsTopic || name == kShareGroupsTopic;
}

// Only the settings that someone has set, by Kafka's names.
using Configs = std::map<std::string, std::string>;

struct Endpoint {
  std::string listener;
  std::string host;  // Empty: whichever address the client reached. Only a single node may say so.
  uint16_t port = 0;
  int16_t security_protocol = 0;  // Kafka's number; 0 is PLAINTEXT.

  bool operator==(const Endpoint&) const = default;
};

struct Broker {
  BrokerId id;
  BrokerEpoch epoch;  // Rises with each start of the broker.
  Uuid incarnation;   // Chosen by the process, so that a repeated registration can be recognised.
  std::vector<Endpoint> endpoints;
  std::optional<std::string> rack;
  int16_t oldest_level = kOldestLevel;
  int16_t newest_level = kNewestLevel;
  bool fenced = false;    // Not heard from, or not ready yet. Hidden from clients.
  bool stopping = false;  // Still serves, but is handing over. Only a new registration ends this.
  Uuid data_folder{};     // Made once for each data folder, so that a replaced disk is noticed.

  bool operator==(const Broker&) const = default;

  // Whether it may be elected or join an ISR.
  bool eligible() const { return !fenced && !stopping; }

  const Endpoint* find_endpoint(std::string_view listener) const {
    for (const Endpoint& endpoint : endpoints) {
      if (endpoint.listener == listener) return &endpoint;
    }
    return nullptr;
  }
};

// What the controller has yet to do for a registered broker. It outlasts the broker's restarts. Stored.
enum class Duty : int8_t {
  none = 0,
  newcomer = 1,   // It joined a cluster that had partitions, and has yet to get its share.
  balancing = 2,  // An operator asked for a balance, which is not finished.
  draining = 3,   // It takes no new replicas, and is unregistered once it is empty.
};

// What is kept of a broker that was unregistered, until its id registers again.
struct Retirement {
  BrokerEpoch epoch;   // Its last. That process must stop.
  Uuid data_folder{};  // If valid, no process may register from this folder.

  bool operator==(const Retirement&) const = default;
};

struct Partition {
  std::vector<BrokerId> replicas;  // The first is the preferred leader.
  std::vector<BrokerId> isr;
  BrokerId leader;  // Not valid while there is none. A sole replica stays the leader even while fenced.
  LeaderEpoch leader_epoch;  // Rises when the leader changes or restarts, and when a replica is removed.
  PartitionEpoch partition_epoch;  // Rises with every change.
  // What leader and controller both go by: min.insync.replicas, capped by what the replicas can give.
  int16_t min_isr = 1;

  // Eligible leader replicas. They left an ISR that was then too small to commit more, so they lack nothing.
  std::vector<BrokerId> elr{};
  // Would be in the ISR or the ELR, but may have lost writes in a crash.
  std::vector<BrokerId> last_known_elr{};
  // During a reassignment, both are among `replicas`.
  std::vector<BrokerId> adding{};
  std::vector<BrokerId> removing{};

  bool operator==(const Partition&) const = default;

  bool reassigning() const { return !adding.empty() || !removing.empty(); }
};

// Of a topic that is, or was, copied from another cluster.
struct Import {
  std::string source;
  bool compacts = false;              // Before the cut-over too.
  ProducerId producer_ceiling;        // The ids of the source are below it, and new ones here are not.
  ProducerId shared_producers_below;  // Both clusters may have given out these ids.
  // Set by the cut-over: the first leader epoch of other writers, and how many partitions there were.
  LeaderEpoch own_epoch;
  int32_t partitions = 0;

  bool operator==(const Import&) const = default;

  bool is_open() const { return !own_epoch.valid(); }
};

struct Topic {
  TopicId id;
  std::string name;
  std::vector<Partition> partitions;  // By index.
  Configs configs;
  std::optional<Import> imported{};

  bool operator==(const Topic&) const = default;

  bool is_importing() const { return imported && imported->is_open(); }

  const Partition* find_partition(int32_t index) const {
    const auto position = static_cast<size_t>(index);
    return index >= 0 && position < partitions.size() ? &partitions[position] : nullptr;
  }
};

struct Group {
  std::string id;
  Configs configs;
};

// Lists of brokers, to and from the plain numbers that messages carry.
inline std::vector<int32_t> to_numbers(const std::vector<BrokerId>& brokers) {
  std::vector<int32_t> numbers;
  numbers.reserve(brokers.size());
  for (const BrokerId id : brokers) numbers.push_back(id.value);
  return numbers;
}

inline std::vector<BrokerId> to_broker_ids(const std::vector<int32_t>& numbers) {
  return {numbers.begin(), numbers.end()};
}

}  // namespace millrace::metadata
