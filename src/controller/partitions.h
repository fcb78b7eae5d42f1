#pragma once

#include <vector>

#include "config/broker_config.h"
#include "controller/draft.h"
#include "controller/leader_link.h"
#include "controller/log_positions.h"
#include "controller/requests.h"

// Decisions on single partitions. An item that fails adds nothing to the draft.
namespace millrace::controller {

// Keeps the contract of LeaderLink::alter_isr. What is granted always raises the partition epoch, even if
// the ISR is the same, and may also end a reassignment and so change the leader. A hand-over that no
// follower can take is Errc::ineligible_replica. Changes for which the draft has no room get Errc::timed_out.
Outcomes<metadata::Partition> alter_isr(Draft& draft, const config::BrokerConfig& config, BrokerId leader,
                                        metadata::BrokerEpoch epoch, const std::vector<IsrChange>& changes,
                                        const ReplicaHealth& health = {});

// An unclean election takes the best log among those that `positions` knows.
Outcomes<> elect_leaders(Draft& draft, const config::BrokerConfig& config, Election election,
                         const std::vector<PartitionName>& partitions, const LogPositions& positions);

Outcomes<> alter_reassignments(Draft& draft, const config::BrokerConfig& config,
                               const std::vector<Reassignment>& reassignments);

}  // namespace millrace::controller
