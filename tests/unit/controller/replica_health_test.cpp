#include "unit/controller/stage.h"

namespace millrace::controller {
namespace {

class AilingReplicas : public ThreeBrokers {
 protected:
  PartitionId id() const { return {image().find_topic("t")->id, 0}; }

  void hear(int32_t broker, Ailments ailments) {
    EXPECT_TRUE(positions.health().note(BrokerId(broker), epoch_of(broker), std::move(ailments)));
    reconcile(draft, config, positions);
    commit_and_reconcile();
  }

  std::optional<Errc> refusal_of(const Numbers& isr) {
    const BrokerId leader = partition().leader;
    return refusal(
        alter_isr(draft, config, leader, epoch_of(leader.value), {proposal(isr)}, positions.health())[0]);
  }
};

TEST_F(AilingReplicas, AnOfflineOneLeavesAndCannotRejoinUntilItsBrokerRestarts) {
  hear(1, {.offline = {id()}});
  EXPECT_EQ(state(), "leader 2 isr 2,3");
  EXPECT_EQ(refusal_of({1, 2, 3}), Errc::ineligible_replica);
  start(1);
  EXPECT_EQ(refusal_of({1, 2, 3}), std::nullopt);
}

TEST_F(AilingReplicas, AnOfflineOneIsNotKeptInTheElr) {
  propose({1, 2});
  hear(2, {.offline = {id()}});
  EXPECT_TRUE(partition().elr.empty());
  EXPECT_EQ(metadata::to_numbers(partition().last_known_elr), Numbers{2});
}

TEST_F(AilingReplicas, AnUncleanElectionPassesOverAnOfflineOne) {
  ASSERT_TRUE(set("min.insync.replicas", "1"));
  propose({1});
  hear(1, {.offline = {id()}});
  EXPECT_FALSE(partition().leader.valid());
  ASSERT_TRUE(elect(Election::unclean));
  EXPECT_EQ(state(), "leader 2 isr 2");
}

TEST_F(AilingReplicas, FullOnesLeaveOnlyWhileTheOthersReachMinIsr) {
  hear(1, {.full = {id()}});
  EXPECT_EQ(state(), "leader 2 isr 2,3");
  EXPECT_EQ(refusal_of({1, 2, 3}), Errc::ineligible_replica);
  hear(2, {.full = {id()}});
  EXPECT_EQ(state(), "leader 3 isr 2,3");
  hear(3, {.full = {id()}});
  EXPECT_EQ(state(), "leader 3 isr 2,3");
}

}  // namespace
}  // namespace millrace::controller
