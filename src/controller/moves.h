#pragma once

#include <cstdint>
#include <list>
#include <string>
#include <vector>

#include "config/broker_config.h"
#include "controller/broker_list.h"
#include "controller/draft.h"
#include "controller/reconcile.h"
#include "protocol/move_kinds.h"

// From an image to the reassignments that reach a goal, and their start.
namespace millrace::controller {

struct Move {
  PartitionId partition;
  Replicas from;  // As it was when planned, or as it was going to be.
  Replicas to;

  bool operator==(const Move&) const = default;
};

using Moves = std::list<Move>;

struct MoveRequest {
  protocol::MoveGoal goal = protocol::MoveGoal::balance;
  protocol::MoveAction action = protocol::MoveAction::show;
  BrokerId broker{};
  std::string topic{};
  int16_t replication_factor = -1;
};

struct MoveReport {
  metadata::ImagePtr image;  // As it is, without the start that a `show` supposes.
  Moves moves{};             // Those that have not begun.
  bool under_way = false;
  size_t remaining = 0;
  std::string obstacle{};
};

// Its replicas once the reassignment in progress, if any, has ended.
inline Replicas target_of(const metadata::Partition& partition) {
  return without(partition.replicas, partition.removing);
}

inline bool is_receiving(metadata::Duty duty) {
  return duty == metadata::Duty::newcomer || duty == metadata::Duty::balancing;
}

// What the brokers' duties call for. Whether a broker is up has no part in it, and a reassignment in
// progress is changed only if it leads to a draining broker. These two take a while: they are for the pool.
Moves plan_duties(const metadata::Image& image);
// For a `show`, `supposed` is the image after a start; otherwise it is `image`.
MoveReport report_moves(metadata::ImagePtr image, const metadata::Image& supposed,
                        const MoveRequest& request);

// Reassignments in progress that add a receiving broker or remove a draining one, whoever began them.
size_t moves_in_progress(const metadata::Image& image);

// Begins those that can end as things stand, until replica.balance.max.moves are in progress, and takes them
// off the list, as it does those that are out of date. The `unready` take only what a drain brings them.
// True if any began.
bool begin_moves(Draft& draft, const config::BrokerConfig& config, Moves& moves, const Replicas& unready);

Result<> check_replication_factor(const metadata::Image& image, const config::BrokerConfig& config,
                                  const std::string& topic, int16_t factor);
// Begins all its moves at once.
Result<Progress> change_replication_factor(Draft& draft, const config::BrokerConfig& config,
                                           const std::string& topic, int16_t factor);

}  // namespace millrace::controller
