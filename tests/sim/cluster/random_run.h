#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace millrace::sim {

struct Outcome {
  std::vector<std::string> violations;
  uint64_t trace_hash = 0;
  size_t faults = 0;
  size_t acknowledged = 0;  // Writes with acks=-1.
  size_t elections = 0;
};

// One seed's cluster, clients and faults; then healing, and the checks that need a quiet cluster.
Outcome run_seed(uint64_t seed);

}  // namespace millrace::sim
