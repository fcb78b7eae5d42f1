#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "sim/cluster/counts.h"
#include "sim/cluster/plan.h"

namespace millrace::sim {

struct Outcome {
  std::vector<std::string> violations;
  uint64_t trace_hash = 0;
  Counts counts;
};

// One seed's cluster, clients and faults; then healing, and the checks that need a quiet cluster.
Outcome run_seed(uint64_t seed);
Outcome run_plan(const Plan& plan);

}  // namespace millrace::sim
