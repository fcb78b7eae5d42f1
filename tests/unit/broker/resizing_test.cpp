#include "cluster_fixture.h"
#include "controller/duties.h"
#include "protocol/alter_partition_reassignments.h"
#include "protocol/plan_moves.h"
#include "sim/cluster/requests.h"

namespace millrace::sim {
namespace {

using namespace std::chrono_literals;
using protocol::ErrorCode;
using protocol::MoveAction;
using protocol::MoveGoal;

constexpr int32_t kPartitions = 12;

// Three brokers with an even topic, and a fourth that has yet to start.
class Growing : public CheckedCluster {
 public:
  explicit Growing(uint64_t seed = 1, const std::string& enabled = "true")
      : CheckedCluster({.seed = seed,
                        .loops = 1,
                        .settings = {"replica.balance.delay.ms=10000", "replica.balance.max.moves=2",
                                     "auto.replica.balance.enable=" + enabled},
                        .spares = 1}) {
    std::vector<std::vector<int32_t>> assignment(kPartitions);
    for (int32_t index = 0; auto& replicas : assignment) {
      replicas = {(index % 3) + 1, ((index + 1) % 3) + 1, ((index + 2) % 3) + 1};
      ++index;
    }
    EXPECT_TRUE(wait(call(1, create_topic_request("t", assignment, {}), kCreateTopicsVersion)));
    EXPECT_EQ(wait(produce(1, "t", 11)).error, ErrorCode::none);
  }

  void join() {
    broker(4).shelved = false;
    broker(4).start();
    EXPECT_TRUE(run_until([&] { return broker(4).is_serving(); }));
  }

  bool settle() {
    return run_until([&] { return image().duties().empty() && is_whole(); }, 3min);
  }

  size_t held(int32_t id) const { return controller::replicas_on(image(), BrokerId(id)); }

  int32_t led(int32_t id) const {
    int32_t count = 0;
    for (int32_t index = 0; index < kPartitions; ++index) count += leader("t", index) == id ? 1 : 0;
    return count;
  }

  ErrorCode ask(int32_t via, MoveGoal goal, MoveAction action, int32_t subject = -1) {
    const protocol::PlanMovesRequest request{std::to_underlying(goal), std::to_underlying(action), subject};
    const auto reply = wait(call(via, request, 0));
    return reply ? reply->body.error_code : ErrorCode::network_exception;
  }
};

TEST(Resizing, ANewBrokerGetsItsShareOnceItHasBeenUpForTheDelay) {
  Growing cluster;
  size_t most_at_once = 0;
  cluster.on_committed = [&](const metadata::Image&, const metadata::Image& after) {
    most_at_once = std::max(most_at_once, controller::moves_in_progress(after));
  };
  cluster.join();
  cluster.run_for(8s);
  cluster.broker(4).kill();
  cluster.join();
  cluster.run_for(8s);
  EXPECT_EQ(cluster.held(4), 0U);
  ASSERT_TRUE(cluster.settle());
  for (const int32_t id : {1, 2, 3, 4}) {
    EXPECT_EQ(cluster.held(id), 9U);
    EXPECT_EQ(cluster.led(id), 3);
  }
  EXPECT_EQ(most_at_once, 2U);

  cluster.broker(2).kill();
  cluster.run_for(1min);
  EXPECT_EQ(cluster.held(2), 9U);
  cluster.on_committed = {};
}

TEST(Resizing, WithTheSettingOffOnlyAnOperatorBalances) {
  Growing cluster(1, "false");
  cluster.join();
  cluster.run_for(30s);
  EXPECT_EQ(cluster.ask(2, MoveGoal::balance, MoveAction::show), ErrorCode::none);
  EXPECT_EQ(cluster.ask(2, MoveGoal{7}, MoveAction::start), ErrorCode::invalid_request);
  EXPECT_EQ(cluster.held(4), 0U);
  EXPECT_EQ(cluster.ask(2, MoveGoal::balance, MoveAction::start), ErrorCode::none);
  ASSERT_TRUE(cluster.settle());
  EXPECT_EQ(cluster.held(4), 9U);
  EXPECT_EQ(cluster.led(4), 3);
}

TEST(Resizing, AnOperatorWhoAssignsToTheNewBrokerIsNotOverruled) {
  Growing cluster;
  cluster.join();
  const protocol::AlterPartitionReassignmentsRequest request{.topics = {{"t", {{0, {{1, 2, 4}}}}}}};
  ASSERT_TRUE(cluster.wait(cluster.call(1, request, 0)));
  cluster.run_for(30s);
  EXPECT_EQ(cluster.held(4), 1U);
}

TEST(Resizing, ABrokerThatMissedItsRegistrationItsDrainAndItsPardonRegistersAgain) {
  Growing cluster;
  cluster.hold(cluster.controller(), 4, protocol::ApiKey::member_heartbeat);
  cluster.broker(4).shelved = false;
  cluster.broker(4).start();
  ASSERT_TRUE(cluster.run_until([&] { return cluster.image().find_broker(BrokerId(4)) != nullptr; }));
  cluster.zookeeper().set_cut(4, true);
  ASSERT_EQ(cluster.ask(1, MoveGoal::drain, MoveAction::start, 4), ErrorCode::none);
  ASSERT_TRUE(cluster.run_until([&] { return cluster.image().find_retirement(BrokerId(4)) != nullptr; }));
  ASSERT_EQ(cluster.ask(1, MoveGoal::drain, MoveAction::cancel, 4), ErrorCode::none);

  cluster.drop(cluster.controller(), 4, protocol::ApiKey::member_heartbeat);
  cluster.heal();
  EXPECT_TRUE(cluster.run_until([&] { return cluster.broker(4).is_serving(); }, 15s));
}

TEST(Resizing, ADrainedControllerStopsAndStaysOutUntilItIsLetBack) {
  Growing cluster;
  cluster.join();
  ASSERT_TRUE(cluster.settle());
  const int32_t leaver = cluster.controller();
  const int32_t other = (leaver % 4) + 1;
  Machine& machine = cluster.broker(leaver);
  ASSERT_EQ(cluster.ask(other, MoveGoal::drain, MoveAction::start, leaver), ErrorCode::none);
  ASSERT_TRUE(cluster.run_until([&] { return !machine.is_running(); }));
  EXPECT_EQ(cluster.image().find_broker(BrokerId(leaver)), nullptr);
  EXPECT_EQ(cluster.folder(leaver, "t"), "");
  EXPECT_EQ(cluster.led(other), 4);

  machine.start();
  ASSERT_TRUE(cluster.run_until([&] { return !machine.is_running(); }));
  EXPECT_TRUE(machine.exit_error()->message.contains("--cancel"));

  ASSERT_EQ(cluster.ask(other, MoveGoal::drain, MoveAction::cancel, leaver), ErrorCode::none);
  machine.start();
  ASSERT_TRUE(cluster.settle());
  EXPECT_EQ(cluster.held(leaver), 9U);
}

class KilledAtAStep : public testing::TestWithParam<int> {};

// The simulator's own checks hold each state on the way to min ISR and to the committed records.
TEST_P(KilledAtAStep, TheShareAndTheDrainStillFinish) {
  const int step = GetParam();
  Growing cluster(static_cast<uint64_t>(step));
  int commits = 0;
  const auto kill_in_mid_move = [&] {
    ASSERT_TRUE(cluster.run_until([&] { return controller::moves_in_progress(cluster.image()) > 0; }));
    commits = 0;
    ASSERT_TRUE(cluster.run_until([&] { return commits >= step / 2; }));
    const int32_t victim = step % 2 == 0 ? cluster.controller() : cluster.leader("t");
    cluster.broker(victim).kill();
    cluster.run_for(2s);
    cluster.broker(victim).start();
    ASSERT_TRUE(cluster.settle());
  };
  cluster.on_committed = [&](const metadata::Image&, const metadata::Image&) { ++commits; };
  cluster.join();
  kill_in_mid_move();
  for (const int32_t id : {1, 2, 3, 4}) EXPECT_EQ(cluster.held(id), 9U);
  ASSERT_EQ(cluster.ask(2, MoveGoal::drain, MoveAction::start, 1), ErrorCode::none);
  kill_in_mid_move();
  EXPECT_EQ(cluster.image().find_broker(BrokerId(1)), nullptr);
  for (const int32_t id : {2, 3, 4}) EXPECT_EQ(cluster.replica(id, "t").tags(), std::vector<Tag>{11});
  cluster.on_committed = {};
}

INSTANTIATE_TEST_SUITE_P(Resizing, KilledAtAStep, testing::Range(0, 8));

}  // namespace
}  // namespace millrace::sim
