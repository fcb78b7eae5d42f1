#pragma once

#include <cstdint>

// The numbers in PlanMoves. None is ever changed or used again.
namespace millrace::protocol {

enum class MoveGoal : int8_t { balance = 0, drain = 1, replication_factor = 2 };

enum class MoveAction : int8_t {
  show = 0,  // What a start would do, or why it would be refused.
  start = 1,
  cancel = 2,
  watch = 3,  // How far it has come.
};

enum class BrokerStanding : int8_t { settled = 0, newcomer = 1, balancing = 2, draining = 3 };

}  // namespace millrace::protocol
