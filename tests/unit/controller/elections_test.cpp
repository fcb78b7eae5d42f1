#include "unit/controller/stage.h"

namespace millrace::controller {
namespace {

using Isr = ThreeBrokers;
using Elections = ThreeBrokers;

TEST_F(Isr, AChangeIsConditionalOnThePartitionEpoch) {
  const IsrChange delayed = proposal({1, 3});
  propose({1, 2});
  EXPECT_EQ(refusal(send(delayed, 1)), Errc::stale_partition_epoch);
  EXPECT_EQ(state(), "leader 1 isr 1,2");
  EXPECT_EQ(partition().leader_epoch.value, 0);
}

TEST_F(Isr, TwoChangesInOneRequestSeeEachOther) {
  const auto outcomes =
      alter_isr(draft, config, BrokerId(1), epoch_of(1), {proposal({1, 2}), proposal({1, 3})});
  EXPECT_TRUE(outcomes[0].value() == partition());
  EXPECT_EQ(refusal(outcomes[1]), Errc::stale_partition_epoch);
}

TEST_F(Isr, OnlyTheLeaderMayAskAndOnlyForReplicas) {
  start(4);
  EXPECT_EQ(refusal(send(proposal({1, 2}), 2)), Errc::fenced_leader_epoch);
  for (const Numbers& bad : std::vector<Numbers>{{}, {2, 3}, {1, 1}, {1, 4}}) {
    EXPECT_EQ(refusal(send(proposal(bad), 1)), Errc::invalid_request);
  }
  const IsrChange deposed = proposal({1});
  fence(1);
  EXPECT_EQ(refusal(send(deposed, 1)), Errc::fenced_leader_epoch);
}

TEST_F(Isr, AControllerBehindTheRequesterGivesNoDefiniteAnswer) {
  std::vector<IsrChange> ahead(4, proposal({1, 2}));
  ahead[0].partition_epoch = ahead[0].partition_epoch + 1;
  ahead[1].leader_epoch = ahead[1].leader_epoch + 1;
  ahead[2].partition.index = 1;
  ahead[3].partition.topic = random.uuid();
  for (const IsrChange& change : ahead) EXPECT_EQ(refusal(send(change, 1)), Errc::not_controller);
  EXPECT_EQ(refusal(alter_isr(draft, config, BrokerId(1), epoch_of(1) + 1, {proposal({1})})[0]),
            Errc::not_controller);
}

TEST_F(Isr, AReplicaThatRestartedSinceItCaughtUpCannotJoin) {
  propose({1, 2});
  const IsrChange held = proposal({1, 2, 3});
  fence(3);
  start(3, Start::with_new_folder);
  EXPECT_EQ(refusal(send(held, 1)), Errc::ineligible_replica);
  propose({1, 2, 3});
  EXPECT_EQ(state(), "leader 1 isr 1,2,3");
}

TEST_F(Isr, FencedAndStoppingBrokersCannotJoin) {
  propose({1});
  fence(2);
  shut_down(3);
  EXPECT_EQ(refusal(send(proposal({1, 2}), 1)), Errc::ineligible_replica);
  EXPECT_EQ(refusal(send(proposal({1, 3}), 1)), Errc::ineligible_replica);
}

TEST_F(Isr, ALeaderThatIsCutOffHandsOverToAFollowerInSync) {
  propose({1, 3});
  IsrChange change = proposal({1, 3});
  change.hand_over = true;
  EXPECT_TRUE(send(change, 1));
  EXPECT_EQ(state(), "leader 3 isr 1,3");
  EXPECT_EQ(partition().leader_epoch.value, 1);
  fence(1);
  change = proposal({3});
  change.hand_over = true;
  EXPECT_EQ(refusal(send(change, 3)), Errc::ineligible_replica);
}

TEST_F(Elections, ReplicasDroppedBelowMinIsrStayElectable) {
  propose({1, 2});
  propose({1});
  EXPECT_EQ(state(), "leader 1 isr 1 elr 2");
  fence(1);
  EXPECT_EQ(state(), "leader 2 isr 2 elr 1");
  propose({2, 3});
  EXPECT_EQ(state(), "leader 2 isr 2,3");
}

TEST_F(Elections, TheLastReplicaDoesNotLeadAfterLosingItsUnsyncedWrites) {
  fence(3);
  fence(2);
  start(1, Start::after_crash);
  EXPECT_EQ(state(), "no leader elr 2 last known 1");
  unfence(3);
  EXPECT_EQ(state(), "no leader elr 2 last known 1");
  unfence(2);
  EXPECT_EQ(state(), "leader 2 isr 2 last known 1");
}

TEST_F(Elections, ACleanStopUnderAnEarlierRegistrationProvesNothing) {
  const Registration stale = registration(2, Start::clean);
  start(2, Start::clean);
  propose({1, 2});
  propose({1});
  ASSERT_TRUE(register_broker(draft, config, stale, next_entry));
  EXPECT_EQ(state(), "leader 1 isr 1 last known 2");
}

class AllCrashed : public ThreeBrokers {
 protected:
  AllCrashed() {
    for (const int32_t broker : {3, 2, 1}) fence(broker);
    start_all({1, 2, 3});
    EXPECT_EQ(state(), "no leader last known 1,2");
  }
};

TEST_F(AllCrashed, TheElectionAwaitsEveryLogAndTakesTheHighestEpoch) {
  EXPECT_FALSE(report(3, 9, 900));
  EXPECT_TRUE(report(1, 4, 100));
  EXPECT_FALSE(report(1, 4, 100));
  EXPECT_EQ(state(), "no leader last known 1,2");
  report(2, 5, 50);
  EXPECT_EQ(state(), "leader 2 isr 2 last known 1");
}

TEST_F(AllCrashed, AnUncleanElectionPrefersALogThatItKnowsToTheOrderOfTheList) {
  report(2, 5, 50);
  EXPECT_TRUE(elect(Election::unclean));
  EXPECT_EQ(partition().leader.value, 2);
}

TEST_F(AllCrashed, TheLongerLogWinsWithinAnEpoch) {
  report(1, 5, 50);
  report(2, 5, 51);
  EXPECT_EQ(partition().leader.value, 2);
}

TEST_F(AllCrashed, AnEmptyLogWithoutAnEpochBeatsOneThatEndsBeforeItStarts) {
  report(1, 5, 49);
  report(2, -1, 50);
  EXPECT_EQ(partition().leader.value, 2);
}

TEST_F(AllCrashed, AnEmptyLogWithoutAnEpochLosesToOneThatReachesItsStart) {
  report(1, -1, 50);
  report(2, 0, 50);
  EXPECT_EQ(partition().leader.value, 2);
}

TEST_F(AllCrashed, AReportFromBeforeARestartDoesNotCount) {
  report(1, 5, 100);
  start(1);
  report(2, 5, 50);
  EXPECT_FALSE(partition().leader.valid());
  report(1, 5, 10);
  EXPECT_EQ(partition().leader.value, 2);
}

TEST_F(AllCrashed, AReportForAnEarlierElectionDoesNotCount) {
  const AwaitedPosition first = awaited_positions(image(), BrokerId(2)).at(0);
  report(1, 5, 100);
  report(2, 5, 50);
  start(1);
  EXPECT_EQ(state(), "no leader last known 2,1");
  EXPECT_FALSE(
      positions.note(image(), BrokerId(2), epoch_of(2), first.leader_epoch, {first.partition, {}, {}}));
  report(1, 5, 10);
  EXPECT_FALSE(partition().leader.valid());
}

TEST_F(Elections, AnEmptyFolderDoesNotWinForWantOfRivals) {
  ASSERT_TRUE(set("min.insync.replicas", "1"));
  propose({1});
  fence(1);
  start(1, Start::with_new_folder);
  EXPECT_EQ(state(), "no leader last known 1,2,3");
  report(1, -1, 0);
  report(2, 0, 7);
  report(3, 0, 9);
  EXPECT_EQ(state(), "leader 3 isr 3");
}

TEST_F(Elections, ChangingMinIsrClearsTheElr) {
  fence(3);
  fence(2);
  const auto before = partition().partition_epoch;
  ASSERT_TRUE(set("min.insync.replicas", "1"));
  EXPECT_EQ(partition().min_isr, 1);
  EXPECT_GT(partition().partition_epoch, before);
  EXPECT_EQ(state(), "leader 1 isr 1");
  fence(1);
  unfence(2);
  EXPECT_EQ(state(), "no leader elr 1");
}

TEST_F(Elections, MinIsrWaitsForALeader) {
  for (const int32_t broker : {3, 2, 1}) fence(broker);
  ASSERT_TRUE(set("min.insync.replicas", "1"));
  EXPECT_EQ(state(), "no leader elr 2,1");
  EXPECT_EQ(partition().min_isr, 2);
  unfence(2);
  EXPECT_EQ(state(), "leader 2 isr 2");
  EXPECT_EQ(partition().min_isr, 1);
}

TEST_F(Elections, MinIsrIsTheTopicsOrTheClustersButNeverOneBrokers) {
  const auto set_for = [&](const char* broker) {
    auto outcome = alter_configs(
        draft,
        {{config::Resource::broker, broker, {{"min.insync.replicas", config::Operation::set, "9"}}}})[0];
    commit_and_reconcile();
    return outcome;
  };
  EXPECT_EQ(refusal(set_for("1")), Errc::invalid_config);
  EXPECT_TRUE(set_for(""));
  EXPECT_EQ(partition().min_isr, 3);
  ASSERT_TRUE(set("min.insync.replicas", "2"));
  EXPECT_EQ(partition().min_isr, 2);
}

TEST_F(Elections, AReplicaThatLagsLeadsOnlyIfTheTopicAsks) {
  for (const int32_t broker : {3, 2, 1}) fence(broker);
  unfence(3);
  EXPECT_EQ(state(), "no leader elr 2,1");
  ASSERT_TRUE(set("unclean.leader.election.enable", "true"));
  EXPECT_EQ(state(), "leader 3 isr 3");
}

TEST_F(Elections, AnOperatorMayForceAnUncleanElection) {
  EXPECT_EQ(refusal(elect(Election::unclean)), Errc::election_not_needed);
  for (const int32_t broker : {3, 2, 1}) fence(broker);
  EXPECT_EQ(refusal(elect(Election::unclean)), Errc::eligible_leaders_unavailable);
  unfence(3);
  EXPECT_TRUE(elect(Election::unclean));
  EXPECT_EQ(state(), "leader 3 isr 3");
}

TEST_F(Elections, ThePreferredReplicaLeadsAgainOnceInSync) {
  EXPECT_EQ(refusal(elect(Election::preferred)), Errc::election_not_needed);
  start(1);
  EXPECT_EQ(refusal(elect(Election::preferred)), Errc::preferred_leader_unavailable);
  rebalance_leaders(draft, config);
  EXPECT_FALSE(commit());
  propose({1, 2, 3});
  Draft timer(image());
  EXPECT_EQ(rebalance_leaders(timer, config), Progress::done);
  EXPECT_TRUE(elect(Election::preferred));
  EXPECT_EQ(state(), "leader 1 isr 1,2,3");
  EXPECT_TRUE(timer.image().find_topic("t")->partitions[0] == partition());
  for (const auto& outcome :
       elect_leaders(draft, config, Election::preferred, {{"t", 1}, {"t", -1}, {"x", 0}}, positions)) {
    EXPECT_EQ(refusal(outcome), Errc::unknown_topic);
  }
}

}  // namespace
}  // namespace millrace::controller
