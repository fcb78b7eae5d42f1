#pragma once

#include <cstdint>

namespace millrace::protocol {

// What began a rebalance. DescribeRebalances carries these numbers, so none may change.
enum class RebalanceKind : int8_t {
  other = 0,
  joined = 1,
  left = 2,
  silent = 3,  // A member's session ended.
  slow = 4,    // A member missed its rebalance timeout.
  asked = 5,   // A member wanted other topics, or another assignment.
};

}  // namespace millrace::protocol
