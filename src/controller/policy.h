#pragma once

#include <cstddef>
#include <cstdint>

#include "config/broker_config.h"
#include "metadata/image.h"

// The settings that the controller decides by, with the defaults that follow the size of the cluster.
namespace millrace::controller {

inline constexpr int16_t kSafeReplicationFactor = 3;
inline constexpr int32_t kSafeMinIsr = 2;

inline constexpr const char* kMinIsrSetting = "min.insync.replicas";
inline constexpr const char* kUncleanElectionSetting = "unclean.leader.election.enable";
inline constexpr const char* kReplicationFactorSetting = "default.replication.factor";

struct Policy {
  int32_t min_isr = kSafeMinIsr;
  bool unclean_election = false;

  int16_t min_isr_of(size_t replicas) const;
};

// Resolves the cluster's layers once, for a decision that covers many topics. A view of its arguments.
class Policies {
 public:
  Policies(const metadata::Image& image, const config::BrokerConfig& config);

  Policy of(const metadata::Configs& topic) const;

 private:
  Policy resolve(const metadata::Configs& topic) const;

  const metadata::Configs& cluster_;
  const config::BrokerConfig& config_;
  Policy default_;
};

int16_t default_replication_factor(const metadata::Image& image, const config::BrokerConfig& config);

// What an internal topic grows to, once there are that many brokers.
size_t internal_replication_factor(const config::BrokerConfig& config, std::string_view topic);

}  // namespace millrace::controller
