#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/ids.h"
#include "base/result.h"
#include "config/alter.h"
#include "metadata/state.h"
#include "security/acl.h"
#include "security/scram.h"

// What the controller is asked, and what it answers.
namespace millrace::controller {

// A request that would add more is refused whole, with Errc::policy_violation.
inline constexpr int64_t kMaxNewPartitionsPerRequest = 10'000;
inline constexpr size_t kMaxConfigChangesPerRequest = 10'000;

inline constexpr int32_t kProducerIdBlockSize = 1000;

// One for each item of a request, in its order. Items succeed and fail separately.
template <typename T = void>
using Outcomes = std::vector<Result<T>>;

enum class Mode { commit, validate_only };

struct Registration {
  BrokerId id;
  std::vector<metadata::Endpoint> endpoints;
  std::optional<std::string> rack;
  Uuid incarnation{};        // New for each process.
  Uuid data_folder{};        // Kept in the folder.
  std::string cluster_id{};  // Kept in the folder; empty if it has never joined one.
  // The epoch under which this folder was last closed with nothing lost. Not valid after a crash.
  metadata::BrokerEpoch clean_epoch{};
  int16_t oldest_level = metadata::kOldestLevel;
  int16_t newest_level = metadata::kNewestLevel;
  // Sorted. Replicas that it held, and of which none of its data folders has a trace.
  std::vector<PartitionId> vanished{};
};

struct NewTopic {
  struct Assignment {
    int32_t partition = 0;
    std::vector<BrokerId> replicas;
  };

  struct Setting {
    std::string name;
    std::optional<std::string> value;
  };

  std::string name;
  int32_t partitions = -1;          // -1: num.partitions, or as many as are assigned.
  int16_t replication_factor = -1;  // -1: default.replication.factor, or as assigned.
  std::vector<Assignment> assignments{};
  std::vector<Setting> settings{};
};

struct CreatedTopic {
  TopicId id;
  int32_t partitions = 0;
  int16_t replication_factor = 0;
  metadata::Configs configs;
};

// A request gives one of the two; the answer has both.
struct TopicName {
  std::optional<std::string> name;
  TopicId id{};
};

struct TopicGrowth {
  std::string name;
  int32_t partitions = 0;                                           // The new total.
  std::optional<std::vector<std::vector<BrokerId>>> assignments{};  // For each new partition.
};

struct ConfigChange {
  struct Step {
    std::string name;
    config::Operation operation = config::Operation::set;
    std::optional<std::string> value;
  };

  config::Resource resource = config::Resource::topic;
  std::string name;  // A topic's, a broker's id, or empty for the default of all brokers.
  std::vector<Step> steps;
  bool replaces_all = false;  // Settings without a step are removed.
};

struct PartitionName {
  std::string topic;
  int32_t index = 0;

  auto operator<=>(const PartitionName&) const = default;
};

// Numbered as in ElectLeaders.
enum class Election : int8_t { preferred = 0, unclean = 1 };

struct Reassignment {
  PartitionName partition;
  std::optional<std::vector<BrokerId>> replicas;  // None cancels.
  bool may_change_replication_factor = true;
};

// All that one request does to one SCRAM user.
struct UserChange {
  struct Step {
    config::Mechanism mechanism{};  // As it was sent, so it may be none of the three.
    bool removes = false;
    int32_t iterations = 0;
    Bytes salt{};
    Bytes salted_password{};
  };

  std::string name;
  std::vector<Step> steps;
};

struct QuotaChange {
  struct Part {
    std::string type;
    std::optional<std::string> name;  // None for the default.

    auto operator<=>(const Part&) const = default;
  };

  struct Step {
    std::string key;
    std::optional<double> value;  // None removes the limit.
  };

  std::vector<Part> entity;
  std::vector<Step> steps;
};

struct ImportStep {
  enum class Action : int8_t { describe, begin, raise, cut_over };

  Action action = Action::describe;
  NewTopic topic;
  std::string source;
  LeaderEpoch leader_epoch;
  ProducerId producer_id;
  bool compacts = false;
};

struct ImportStatus {
  TopicId id;
  int32_t partitions = 0;
  std::optional<metadata::Import> state;
};

struct ProducerIdBlock {
  ProducerId first;
  int32_t size = 0;
};

}  // namespace millrace::controller
