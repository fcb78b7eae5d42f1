#pragma once

#include <optional>
#include <string>

#include "config/broker_config.h"
#include "controller/draft.h"
#include "controller/log_positions.h"

namespace millrace::controller {

enum class Progress { done, more };  // `more`: the draft is full. Commit it, and call again with the next.

// Brings every partition in line with the brokers and the settings: moves it off fenced and stopping
// brokers and off failed and full disks, elects where it can, applies min ISR, and grows internal topics. It
// reads every partition, so call it only when a controller takes over, when draft.needs_reconcile() (best on
// that same draft), when a note() of `positions` or their health returns true, and after Progress::more or a
// draft that failed to commit.
Progress reconcile(Draft& draft, const config::BrokerConfig& config, LogPositions& positions);

// Gives partitions back to their preferred replicas, where those are in sync. For a timer.
Progress rebalance_leaders(Draft& draft, const config::BrokerConfig& config,
                           const ReplicaHealth& health = {});

// For a cluster's controller to log while an internal topic has fewer replicas than it should.
std::optional<std::string> internal_topics_warning(const metadata::Image& image,
                                                   const config::BrokerConfig& config);

}  // namespace millrace::controller
