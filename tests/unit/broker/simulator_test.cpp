#include "cluster_fixture.h"
#include "sim/cluster/random_run.h"

namespace millrace::sim {
namespace {

using protocol::ErrorCode;

class RandomRun : public testing::TestWithParam<uint64_t> {};

TEST_P(RandomRun, KeepsEveryPromise) {
  const Outcome outcome = run_seed(GetParam());
  EXPECT_EQ(outcome.violations, std::vector<std::string>());
  EXPECT_GT(outcome.faults, 0U);
  EXPECT_GT(outcome.acknowledged, 0U);
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomRun, testing::Range<uint64_t>(1, 13),
                         testing::PrintToStringParamName());

TEST(Simulator, TheSameSeedGivesTheSameTrace) {
  const uint64_t first = run_seed(21).trace_hash;
  EXPECT_NE(run_seed(22).trace_hash, first);
  EXPECT_EQ(run_seed(21).trace_hash, first);
}

TEST(Simulator, AnAcknowledgedWriteOutlivesItsLeader) {
  CheckedCluster cluster;
  cluster.create_topic("t", {1, 2, 3});
  EXPECT_EQ(cluster.wait(cluster.produce(1, "t", 11)).error, ErrorCode::none);
  cluster.broker(1).lose_power();
  ASSERT_TRUE(cluster.run_until([&] { return cluster.leader("t") > 1; }));
  cluster.broker(1).start();
  ASSERT_TRUE(cluster.run_until([&] { return cluster.is_whole(); }));
  for (const int32_t broker : {1, 2, 3}) EXPECT_EQ(cluster.replica(broker, "t").tags(), std::vector<Tag>{11});
}

// Past the promise's limit data is really lost, which shows that the checkers see into the brokers.
TEST(Simulator, ReportsTheLossWhenEveryDiskIsWiped) {
  Cluster cluster;
  cluster.create_topic("t", {1, 2, 3});
  EXPECT_EQ(cluster.wait(cluster.produce(1, "t", 11)).error, ErrorCode::none);
  for (const int32_t broker : {1, 2, 3}) cluster.broker(broker).wipe();
  for (const int32_t broker : {1, 2, 3}) cluster.broker(broker).start();
  ASSERT_TRUE(cluster.run_until([&] { return !cluster.violations().empty(); }));
  EXPECT_TRUE(cluster.violations().all().front().starts_with("candidate-incomplete"))
      << cluster.violations().all().front();
}

}  // namespace
}  // namespace millrace::sim
