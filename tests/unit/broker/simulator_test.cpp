#include "cluster_fixture.h"
#include "sim/cluster/random_run.h"

namespace millrace::sim {
namespace {

using protocol::ErrorCode;

class RandomRun : public testing::TestWithParam<uint64_t> {};

TEST_P(RandomRun, KeepsEveryPromise) {
  const Outcome outcome = run_seed(GetParam());
  EXPECT_EQ(outcome.violations, std::vector<std::string>());
  EXPECT_GT(outcome.counts.faults(), 0U);
  EXPECT_GT(outcome.counts[Event::acknowledged_write], 0U);
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomRun, testing::Range<uint64_t>(1, 9), testing::PrintToStringParamName());

// Runs the suitable seeds until all of these have happened, so that no change can quietly turn one off.
void expect_to_see(std::vector<Event> unseen, const std::function<bool(const Plan&)>& suits) {
  constexpr int kMostRuns = 30;
  for (uint64_t seed = 1000, runs = 0; !unseen.empty() && runs < kMostRuns; ++seed) {
    const Plan plan = Plan::draw(seed);
    if (!suits(plan)) continue;
    ++runs;
    const Outcome outcome = run_plan(plan);
    ASSERT_EQ(outcome.violations, std::vector<std::string>()) << "seed " << seed;
    std::erase_if(unseen, [&](Event event) { return outcome.counts[event] > 0; });
  }
  for (const Event event : unseen) ADD_FAILURE() << "no " << kEventNames[static_cast<size_t>(event)];
}

TEST(Simulator, DisksTearRotFillAndFailWhileLogsAreCleanedAndMended) {
  expect_to_see({Event::torn_file, Event::decayed_read, Event::mend, Event::full_disk, Event::storage_refusal,
                 Event::failed_sync, Event::failed_directory, Event::deletion, Event::compaction},
                [](const Plan& plan) {
                  return plan.picks_on_disks && plan.tears_writes && plan.min_isr > 1 && plan.compacts &&
                         !plan.moves_between_disks && plan.cluster.spares == 0 &&
                         plan.topic_configs.contains("retention.ms") &&
                         plan.topic_configs.at("cleanup.policy") == "compact,delete";
                });
}

TEST(Simulator, TransactionsEndInEveryWayWhileGroupsRebalance) {
  expect_to_see({Event::older_commit, Event::newer_commit, Event::abort, Event::fencing,
                 Event::abandoned_transaction, Event::transactional_offset, Event::hidden_batch,
                 Event::classic_assignment, Event::consumer_assignment, Event::fenced_member_commit},
                [](const Plan& plan) {
                  return plan.transactional_producers == 2 && plan.classic_members > 0 &&
                         plan.consumer_members > 0 && plan.cluster.spares == 0;
                });
}

TEST(Simulator, BrokersJoinAndAreDrainedWhileReplicasChangeDisks) {
  expect_to_see({Event::reassignment, Event::share, Event::drain, Event::drain_of_dead, Event::disk_move},
                [](const Plan& plan) { return plan.cluster.spares > 0 && plan.moves_between_disks; });
}

TEST(Simulator, TheSameSeedGivesTheSameTrace) {
  const uint64_t first = run_seed(24).trace_hash;
  EXPECT_NE(run_seed(27).trace_hash, first);
  EXPECT_EQ(run_seed(24).trace_hash, first);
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
