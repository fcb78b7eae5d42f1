#include "protocol/rebalance_kind.h"
#include "reports.h"

namespace millrace::explain {
namespace {

using protocol::RebalanceKind;

// Members a and b, with a partition each, and nothing left to read.
class GroupFindings : public testing::Test {
 protected:
  GroupFindings() {
    facts.info = {.name = "billing",
                  .state = "Stable",
                  .members = {{"a", {}, "app", "/10.0.0.1", {{"orders", 0}}},
                              {"b", {}, "app", "/10.0.0.2", {{"orders", 1}}}}};
    facts.rebalances.emplace();
    facts.watched_ms = 6000;
    facts.now_ms = kNow;
    for (const int32_t index : {0, 1}) moves(index, {10, 10}, {10, 10});
  }

  // Each pair is a commit and the end of the partition.
  GroupFacts::Partition& moves(int32_t index, std::pair<int64_t, int64_t> from,
                               std::pair<int64_t, int64_t> to) {
    const auto progress = [](std::pair<int64_t, int64_t> at) {
      return Progress{at.first, {0, at.second, at.second}, at.first};
    };
    return facts.partitions[{"orders", index}] = {progress(from), progress(to)};
  }

  auto& rebalanced(RebalanceKind kind, const std::string& event, int64_t age_ms = kMinute) {
    return facts.rebalances->finished.emplace_back(std::to_underlying(kind), "a", event, age_ms);
  }

  Report report() const { return explain(facts); }

  GroupFacts facts;
};

TEST_F(GroupFindings, AHealthyGroupGetsOneLineAndItsLastRebalance) {
  for (int member = 0; member < 8; ++member) rebalanced(RebalanceKind::joined, "joined");
  EXPECT_EQ(report().summary, "Group 'billing' is healthy: 2 members, 2 partitions, no lag.");
  EXPECT_EQ(notes_in(report()), Codes{"rebalanced"});
  EXPECT_TRUE(
      says(report(), "rebalanced", "1 minute ago, because member 'a' (client 'app' on 10.0.0.1) joined."));
}

TEST_F(GroupFindings, WhatWasNotSeenQualifiesTheAllClear) {
  facts.unseen = {"Something."};
  EXPECT_TRUE(report().summary.contains("is healthy, as far as can be seen"));
}

TEST_F(GroupFindings, ASilentMemberIsAProblemOnlyWhileItIsRecent) {
  auto& rebalance = rebalanced(RebalanceKind::silent, "sent no heartbeat for 45000 ms");
  EXPECT_TRUE(says(report(), "member_silent", "session.timeout.ms"));
  rebalance.age_ms = kHour;
  EXPECT_EQ(problems_in(report()), Codes{});
  EXPECT_TRUE(says(report(), "rebalanced", "sent no heartbeat"));
}

TEST_F(GroupFindings, AMemberThatLeavesIsJudgedByItsReasonAndByHowOften) {
  rebalanced(RebalanceKind::left, "left");
  rebalanced(RebalanceKind::left, "left");
  EXPECT_EQ(problems_in(report()), Codes{});
  rebalanced(RebalanceKind::left, "left (its reason: consumer poll timeout has expired.)");
  EXPECT_EQ(problems_in(report()), Codes{"member_slow"});
  rebalanced(RebalanceKind::left, "left");
  EXPECT_EQ(problems_in(report()), (Codes{"member_slow", "members_churn"}));
  EXPECT_EQ(notes_in(report()).size(), 4);
}

TEST_F(GroupFindings, CooperativeHandoversAreNotResubscriptions) {
  for (int time = 0; time < 4; ++time)
    rebalanced(RebalanceKind::asked,
               "changed its subscription (its reason: need to revoke partitions and re-join)");
  EXPECT_EQ(problems_in(report()), Codes{});
  for (int time = 0; time < 4; ++time) rebalanced(RebalanceKind::asked, "changed its subscription");
  EXPECT_EQ(problems_in(report()), Codes{"members_resubscribe"});
}

TEST_F(GroupFindings, AWaitLongerThanAHeartbeatNamesWhoCausedIt) {
  auto& rebalance = rebalanced(RebalanceKind::joined, "joined");
  rebalance.held_by = "b";
  rebalance.took_ms = rebalance.held_for_ms = 5000;
  EXPECT_EQ(problems_in(report()), Codes{});
  rebalance.took_ms = rebalance.held_for_ms = 40'000;
  EXPECT_TRUE(says(report(), "rebalance_held_up",
                   "Member 'b' (client 'app' on 10.0.0.2) held up a rebalance for 40 seconds"));
}

TEST_F(GroupFindings, AGroupThatRebalancesIsNotCalledStuckOrIdle) {
  facts.info.state = "PreparingRebalance";
  facts.info.members[0].partitions.clear();
  facts.watched_ms = 0;
  facts.rebalances.reset();
  moves(0, {5, 10}, {5, 10});
  EXPECT_EQ(problems_in(report()), Codes{"rebalancing"});
  EXPECT_EQ(notes_in(report()), Codes{"lag"});
}

TEST_F(GroupFindings, LagIsNoProblemIfWhatWasWaitingGetsRead) {
  moves(0, {5, 1000}, {1000, 3000});
  EXPECT_EQ(report().summary, "Group 'billing' is healthy: 2 members, 2 partitions, a lag of 2,000 records.");
}

TEST_F(GroupFindings, AStuckPartitionNamesItsMemberAndItsRecord) {
  moves(1, {5, 10}, {5, 12}).after.next_timestamp = kNow - kHour;
  EXPECT_EQ(problems_in(report()), Codes{"stuck"});
  EXPECT_TRUE(says(report(), "stuck", "Member 'b'"));
  EXPECT_TRUE(says(report(), "stuck", "7 records waiting. The oldest is 1 hour old."));
}

TEST_F(GroupFindings, AGroupThatIsBehindIsToldWhetherItGains) {
  moves(0, {0, 1000}, {100, 1050});
  moves(1, {0, 1000}, {100, 1050});
  EXPECT_EQ(problems_in(report()), Codes{"behind"});
  EXPECT_TRUE(says(report(), "behind", "200 records while 100 records arrived, so it is catching up"));
  moves(1, {0, 1000}, {100, 1500});
  EXPECT_TRUE(says(report(), "behind", "not catching up"));
}

TEST_F(GroupFindings, SkewIsBlamedOnProducersOnlyIfThePartitionIsLarger) {
  moves(0, {0, 1000}, {100, 1000});
  EXPECT_TRUE(says(report(), "skewed", "producers favour it"));
  moves(1, {1000, 1000}, {1000, 1000});
  EXPECT_TRUE(says(report(), "skewed", "member 'a' (client 'app' on 10.0.0.1) is slow"));
}

TEST_F(GroupFindings, ASpareMemberMattersOnlyWhenTheGroupIsBehind) {
  facts.info.members.push_back({"c"});
  EXPECT_EQ(notes_in(report()), Codes{"idle_members"});
  moves(0, {0, 10}, {1, 10});
  EXPECT_EQ(problems_in(report()), (Codes{"idle_members", "behind"}));
}

TEST_F(GroupFindings, MembersThatAreNotConsumersNeedNoPartitions) {
  facts.partitions.clear();
  for (auto& member : facts.info.members) member.partitions.clear();
  EXPECT_EQ(problems_in(report()), Codes{"nothing_assigned"});
  facts.reads_partitions = false;
  EXPECT_EQ(report().summary, "Group 'billing' is healthy: 2 members.");
}

TEST_F(GroupFindings, AGroupWithoutMembersMayStillBeRead) {
  facts.info.members.clear();
  moves(0, {5, 10}, {5, 10});
  EXPECT_EQ(problems_in(report()), Codes{"no_members"});
  moves(0, {5, 10}, {10, 12});
  EXPECT_EQ(problems_in(report()), Codes{});
}

TEST_F(GroupFindings, CommitsOutsideTheLogAndOnOldTopics) {
  moves(0, {2, 10}, {2, 10}).after.extent.start = 8;
  moves(1, {20, 10}, {20, 10});
  moves(2, {1, 10}, {1, 10});
  EXPECT_EQ(problems_in(report()), (Codes{"commit_expired", "commit_past_end"}));
  EXPECT_TRUE(says(report(), "commit_expired", "6 records"));
  EXPECT_EQ(notes_in(report()), Codes{"unassigned"});
}

}  // namespace
}  // namespace millrace::explain
