#pragma once

#include <gtest/gtest.h>

#include "sim/cluster.h"

namespace millrace::sim {

// A cluster for a scripted scenario, which fails the test if an invariant broke along the way. To see the
// brokers' log, declare a ShowLog before it.
class CheckedCluster : public Cluster {
 public:
  using Cluster::Cluster;
  ~CheckedCluster() { EXPECT_EQ(violations().all(), std::vector<std::string>()); }
};

}  // namespace millrace::sim
