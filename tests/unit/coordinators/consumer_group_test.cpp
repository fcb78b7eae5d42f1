#include "consumer_rig.h"

namespace millrace::coordinators {
namespace {

struct Consumers : testing::Test, ConsumerRig {
  Beater ann{"ann"};
  Beater bob{"bob"};
  Beater cy{"cy"};
};

TEST_F(Consumers, ASettledMembersHeartbeatWritesNothing) {
  settle({&ann, &bob});
  const size_t records = log.size();
  create_topic("unrelated", 1);
  restart();
  EXPECT_EQ(beat(ann), ErrorCode::none);
  EXPECT_EQ(send({"g", "bob", bob.epoch}).assignment, std::nullopt);
  EXPECT_EQ(log.size(), records);
}

TEST_F(Consumers, RefusedHeartbeatsWriteNothingAndRenewNoSession) {
  broker_config.group_consumer_max_size = 1;
  broker_config.group_consumer_assignors = {config::Assignor::range};
  ann.instance_id = bob.instance_id = "host";
  settle({&ann});
  const size_t records = log.size();
  pass(44s);
  EXPECT_EQ(beat(cy), ErrorCode::group_max_size_reached);
  EXPECT_EQ(beat(bob), ErrorCode::unreleased_instance_id);
  EXPECT_EQ(quit(bob), ErrorCode::fenced_instance_id);
  EXPECT_EQ(send({"g", "ann", ann.epoch + 1}).error_code, ErrorCode::fenced_member_epoch);
  ann.assignor = "uniform";
  EXPECT_EQ(beat(ann), ErrorCode::unsupported_assignor);
  ann.assignor.reset();
  max_write_bytes = 500;
  ann.topics.emplace_back(500, 't');
  EXPECT_EQ(beat(ann), ErrorCode::invalid_request);
  EXPECT_EQ(log.size(), records);
  pass(1s);
  EXPECT_EQ(described().group_state, "Empty");
}

TEST_F(Consumers, MembersThatJoinWithinTheIntervalShareAnAssignment) {
  configure_group("consumer.assignment.interval.ms", "2000");
  for (Beater* member : {&ann, &bob, &cy, &ann}) beat(*member);
  EXPECT_EQ(described().group_state, "Assigning");
  EXPECT_EQ(ann.held.size(), 3);
  pass(2s);
  settle({&ann, &bob, &cy});
  EXPECT_EQ(ann.held.size(), 1);
}

TEST_F(Consumers, ATopicThatIsGivenUpGoesWithoutWaitingForAnAssignment) {
  configure_group("consumer.assignment.interval.ms", "2000");
  beat(ann);
  ann.topics.clear();
  beat(ann);
  EXPECT_TRUE(ann.held.empty());
}

TEST_F(Consumers, TopicsThatChangedWhileTheGroupWasNotLoadedAreNoticed) {
  ann.topics.clear();
  ann.pattern = "ord.*";
  settle({&ann});
  groups.reset();
  delete_topic("orders");
  const TopicId again = create_topic("orders", 3);
  restart();
  settle({&ann});
  EXPECT_EQ(ann.held, (Partitions{{again, 0}, {again, 1}, {again, 2}}));
}

TEST_F(Consumers, TheAssignorWithMostVotesWins) {
  ann.assignor = "range";
  bob.assignor = cy.assignor = "roundrobin";
  settle({&ann, &bob});
  EXPECT_EQ(described().assignor_name, "range");
  settle({&ann, &bob, &cy});
  EXPECT_EQ(described().assignor_name, "roundrobin");
}

TEST_F(Consumers, AStaticMembersPartitionsWaitForItOnlyUntilItsSessionEnds) {
  ann.instance_id = "host";
  settle({&ann, &bob});
  const Partitions own = bob.held;
  quit(ann, kAwayEpoch);
  restart();
  pass(44s);
  beat(bob);
  EXPECT_EQ(bob.held, own);
  pass(1s);
  beat(bob);
  EXPECT_EQ(bob.held.size(), 3);
}

TEST_F(Consumers, AShareTooLargeToStoreIsCutAndReported) {
  grow_topic("orders", 100);
  max_write_bytes = 600;
  settle({&ann});
  EXPECT_LT(ann.held.size(), 100);
  EXPECT_TRUE(notes.front().contains("leaves partitions unassigned"));
  settle({&ann, &bob});
  EXPECT_EQ(ann.held.size() + bob.held.size(), 100);
}

TEST_F(Consumers, TheHistoryNamesTheCauseAndTheSlowestMemberAndIsBounded) {
  settle({&ann});
  beat(bob);
  beat(ann);
  pass(7s);
  settle({&ann, &bob});
  EXPECT_EQ(notes.back(),
            "Group g rebalanced to epoch 3 with 2 members: member bob joined; it took 7000 ms, and waited "
            "7000 ms for member ann");
  for (int32_t more = 1; more <= 20; ++more) {
    grow_topic("orders", 3 + more);
    settle({&ann, &bob});
  }
  const std::vector<Rebalance> history = groups->rebalances("g");
  ASSERT_EQ(history.size(), RebalanceHistory::kLength);
  EXPECT_EQ(history.back().epoch, 23);
  EXPECT_EQ(history.back().cause.event, "its topics changed");
}

// Counts stand in for time: the benchmark measures that.
TEST_F(Consumers, AThousandMembersSettleWithAFewRecordsEach) {
  broker_config.group_consumer_assignment_interval_ms = 1000;
  grow_topic("orders", 5000);
  std::vector<Beater> members(1000);
  std::vector<Beater*> all;
  for (Beater& member : members) {
    member.id = std::to_string(all.size());
    all.push_back(&member);
    beat(member);
  }
  pass(1s);
  settle(all);
  for (const Beater& member : members) ASSERT_EQ(member.held.size(), 5);
  EXPECT_LT(log.size(), 7 * members.size());
}

struct Migration : Consumers {
  // Leaves `old` the only member of a stable classic group.
  void lead(const Bytes& assignment, std::vector<int32_t> owned = {}) {
    old.subscription = subscription_to("orders", std::move(owned));
    join(old);
    run([&](Step& step) {
      groups->sync(step,
                   {.group_id = "g",
                    .generation_id = old.generation,
                    .member_id = old.id,
                    .assignments = {{old.id, assignment}}},
                   old.synced.reply());
    });
    ASSERT_EQ(state(), "Stable");
  }

  Client old{"old"};
};

TEST_F(Migration, WhatACooperativeMemberIsStillRevokingIsNotHandedOn) {
  lead(assignment_of({0}), {0, 1, 2});
  beat(ann);
  EXPECT_TRUE(ann.held.empty());
  EXPECT_EQ(heartbeat(old), ErrorCode::rebalance_in_progress);
  old.subscription = subscription_to("orders", {0});
  join(old);
  beat(ann);
  EXPECT_FALSE(ann.held.empty());
}

TEST_F(Migration, AnAssignorOfTheApplicationsOwnKeepsTheGroupClassic) {
  old.protocols = {"stream"};
  lead(assignment_of({0}, bytes_of("tasks")));
  EXPECT_EQ(beat(ann), ErrorCode::group_id_not_found);
  EXPECT_EQ(heartbeat(old), ErrorCode::none);
}

TEST_F(Migration, ThePolicyIsObeyedEachWay) {
  lead(assignment_of({0, 1, 2}));
  broker_config.group_consumer_migration_policy = config::MigrationPolicy::downgrade;
  EXPECT_EQ(beat(ann), ErrorCode::group_id_not_found);
  broker_config.group_consumer_migration_policy = config::MigrationPolicy::upgrade;
  EXPECT_EQ(beat(ann), ErrorCode::none);
  quit(ann);
  EXPECT_EQ(type(), "consumer");
  broker_config.group_consumer_migration_policy = config::MigrationPolicy::downgrade;
  restart();
  EXPECT_EQ(type(), "classic");
}

TEST_F(Migration, AGroupThatHasJustReturnedRebalancesEvenAfterARestart) {
  lead(assignment_of({0, 1, 2}));
  beat(ann);
  quit(ann);
  restart();
  EXPECT_EQ(state(), "PreparingRebalance");
}

TEST_F(Migration, AStaticMemberKeepsItsPartitionsAsItChangesProtocol) {
  old.instance_id = ann.instance_id = "host";
  lead(assignment_of({0, 1, 2}));
  beat(ann);
  EXPECT_EQ(ann.held.size(), 3);
  EXPECT_EQ(heartbeat(old), ErrorCode::fenced_instance_id);
}

TEST_F(Migration, AClassicMemberThatNeverRejoinsIsRemoved) {
  old.rebalance_timeout = 5s;
  lead(assignment_of({0, 1, 2}));
  beat(ann);
  EXPECT_EQ(heartbeat(old), ErrorCode::rebalance_in_progress);
  pass(5s);
  beat(ann);
  EXPECT_EQ(ann.held.size(), 3);
}

TEST_F(Migration, ACrashAfterAnyWriteLeavesOneWholeGroupAndNoRemnants) {
  lead(assignment_of({0, 1, 2}));
  const size_t first = write_ends.size() - 1;
  beat(ann);
  quit(ann);
  const std::vector<Record> whole = log;
  const std::vector<size_t> ends = write_ends;
  for (size_t cut = first; cut < ends.size(); ++cut) {
    log.assign(whole.begin(), whole.begin() + static_cast<ptrdiff_t>(ends[cut]));
    restart();
    EXPECT_NE(heartbeat(old), ErrorCode::unknown_member_id) << cut;
    pass(11min);
    compact();
    EXPECT_TRUE(log.empty()) << cut;
  }
}

}  // namespace
}  // namespace millrace::coordinators
