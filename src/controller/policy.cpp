#include "controller/policy.h"

#include <algorithm>

#include "config/topic_config.h"

namespace millrace::controller {

int16_t Policy::min_isr_of(size_t replicas) const {
  return static_cast<int16_t>(std::min(static_cast<size_t>(min_isr), replicas));
}

Policies::Policies(const metadata::Image& image, const config::BrokerConfig& config)
    : cluster_(image.cluster_configs()), config_(config), default_(resolve({})) {}

Policy Policies::of(const metadata::Configs& topic) const {
  if (topic.empty()) return default_;
  return topic.contains(kMinIsrSetting) || topic.contains(kUncleanElectionSetting) ? resolve(topic)
                                                                                   : default_;
}

Policy Policies::resolve(const metadata::Configs& topic) const {
  const config::TopicConfig resolved = config::resolve_topic(config_, {cluster_, {}}, topic);
  const bool is_set = topic.contains(kMinIsrSetting) || cluster_.contains(kMinIsrSetting) ||
                      config_.given.contains(kMinIsrSetting);
  return {is_set ? resolved.min_insync_replicas : kSafeMinIsr, resolved.unclean_leader_election_enable};
}

int16_t default_replication_factor(const metadata::Image& image, const config::BrokerConfig& config) {
  if (config.default_replication_factor > 1 || config.given.contains(kReplicationFactorSetting)) {
    return config.default_replication_factor;
  }
  return static_cast<int16_t>(std::clamp<size_t>(image.staying_brokers(), 1, kSafeReplicationFactor));
}

size_t internal_replication_factor(const config::BrokerConfig& config, std::string_view topic) {
  if (topic == metadata::kOffsetsTopic) return static_cast<size_t>(config.offsets_topic_replication_factor);
  if (topic == metadata::kTransactionsTopic)
    return static_cast<size_t>(config.transaction_state_log_replication_factor);
  return kSafeReplicationFactor;
}

}  // namespace millrace::controller
