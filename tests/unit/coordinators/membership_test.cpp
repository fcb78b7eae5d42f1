#include "group_rig.h"

namespace millrace::coordinators {
namespace {

using Joining = GroupTest;
using Rebalancing = GroupTest;

TEST_F(Joining, TheFirstMemberFormsTheGroupAtOnce) {
  send_join(ann);
  EXPECT_EQ(ann.joined->error_code, ErrorCode::member_id_required);
  EXPECT_TRUE(ann.id.starts_with("ann-"));

  send_join(ann);
  EXPECT_EQ(ann.joined->generation_id, 1);
  EXPECT_EQ(ann.joined->leader, ann.id);
  EXPECT_EQ(ann.joined->protocol_name, "range");
  EXPECT_EQ(ann.joined->members.at(0).metadata, bytes_of("topics"));
  EXPECT_EQ(state(), "CompletingRebalance");

  sync(ann);
  EXPECT_EQ(ann.synced->assignment, bytes_of(ann.id));
  EXPECT_EQ(state(), "Stable");
  EXPECT_EQ(notes,
            std::vector{"Group g rebalanced to generation 1 with 1 member: member " + ann.id + " joined"});
}

TEST_F(Joining, OldVersionsNeedNoRoundTrip) {
  ann.version = 3;
  send_join(ann);
  EXPECT_EQ(ann.joined->error_code, ErrorCode::none);
}

TEST_F(Joining, AnIdThatIsNeverUsedLeavesNothingBehind) {
  send_join(ann);
  pass(10s);
  EXPECT_EQ(state(), "Dead");
  EXPECT_TRUE(log.empty());
  send_join(ann);
  EXPECT_EQ(ann.joined->error_code, ErrorCode::unknown_member_id);
}

TEST_F(Joining, BadRequestsGetTheirCodes) {
  stabilise({&ann});
  const auto error_for = [&](Client client) {
    join(client);
    return client.joined->error_code;
  };
  EXPECT_EQ(error_for({.group = ""}), ErrorCode::invalid_group_id);
  EXPECT_EQ(error_for({.session_timeout = 5999ms}), ErrorCode::invalid_session_timeout);
  EXPECT_EQ(error_for({.session_timeout = 31min}), ErrorCode::invalid_session_timeout);
  EXPECT_EQ(error_for({.protocol_type = "connect"}), ErrorCode::inconsistent_group_protocol);
  EXPECT_EQ(error_for({.protocols = {"sticky"}}), ErrorCode::inconsistent_group_protocol);
  EXPECT_EQ(error_for({.group = "new", .protocols = {}}), ErrorCode::inconsistent_group_protocol);
  EXPECT_EQ(error_for({.id = "nobody"}), ErrorCode::unknown_member_id);
  EXPECT_EQ(state(), "Stable");
  EXPECT_EQ(state("new"), "Dead");
}

TEST_F(Joining, TheLongestClientIdStillGivesAnIdThatCanBeStored) {
  ann.name = std::string(protocol::kMaxStringSize, 'a');
  stabilise({&ann});
  restart();
  EXPECT_EQ(heartbeat(ann), ErrorCode::none);
}

TEST_F(Joining, TheSharedProtocolWithMostVotesWins) {
  ann.protocols = {"own", "range", "range", "sticky"};
  bob.protocols = cy.protocols = {"sticky", "range"};
  stabilise({&ann, &bob});
  EXPECT_EQ(bob.joined->protocol_name, "range");  // A tie goes to the leader's favourite.
  stabilise({&ann, &bob, &cy});
  EXPECT_EQ(bob.joined->protocol_name, "sticky");
}

TEST_F(Joining, AFullGroupTurnsNewMembersAway) {
  settings.max_size = 2;
  restart();
  stabilise({&ann, &bob});
  join(cy);
  EXPECT_EQ(cy.joined->error_code, ErrorCode::group_max_size_reached);
  EXPECT_EQ(state(), "Stable");

  settings.max_size = 1;
  restart();
  join(ann);
  join(bob);
  EXPECT_EQ(bob.joined->error_code, ErrorCode::group_max_size_reached);
  EXPECT_EQ(ann.joined->members.size(), 1);
}

TEST_F(Joining, TheInitialDelayGoesOnWhileMembersArrive) {
  settings.initial_rebalance_delay = 3s;
  restart();
  join(ann);
  pass(2s);
  join(bob);
  pass(3999ms);
  EXPECT_FALSE(ann.joined.arrived());
  pass(1ms);
  EXPECT_EQ(ann.joined->generation_id, 1);
  EXPECT_EQ(ann.joined->members.size(), 2);
}

TEST_F(Rebalancing, ANewMemberMakesTheOthersJoinAgain) {
  stabilise({&ann});
  join(bob);
  EXPECT_FALSE(bob.joined.arrived());
  EXPECT_EQ(heartbeat(ann), ErrorCode::rebalance_in_progress);

  join(ann);
  EXPECT_EQ(ann.joined->members.size(), 2);
  EXPECT_TRUE(bob.joined->members.empty());
  EXPECT_EQ(bob.joined->leader, ann.id);
  EXPECT_EQ(heartbeat(bob), ErrorCode::none);

  sync(bob);
  EXPECT_FALSE(bob.synced.arrived());
  sync(ann);
  EXPECT_EQ(bob.synced->assignment, bytes_of(bob.id));

  --bob.generation;
  EXPECT_EQ(heartbeat(bob), ErrorCode::illegal_generation);
}

TEST_F(Rebalancing, OnlyAChangeOrTheLeaderDisturbsAStableGroup) {
  stabilise({&ann, &bob});
  join(bob);
  EXPECT_EQ(bob.joined->generation_id, ann.generation);
  EXPECT_EQ(state(), "Stable");

  bob.subscription = "other topics";
  join(bob);
  EXPECT_EQ(state(), "PreparingRebalance");
  stabilise({&ann, &bob});
  join(ann);
  EXPECT_EQ(state(), "PreparingRebalance");
}

TEST_F(Rebalancing, TheOldestMemberLeadsAfterTheLeaderLeaves) {
  stabilise({&ann, &cy, &bob});
  restart();
  EXPECT_EQ(leave(ann), ErrorCode::none);
  EXPECT_EQ(leave(ann), ErrorCode::unknown_member_id);
  join(bob);
  join(cy);
  EXPECT_EQ(bob.joined->leader, cy.id);
}

TEST_F(Rebalancing, ASilentMemberIsDroppedAndAnEmptyGroupKeepsNoTimer) {
  stabilise({&ann, &bob});
  pass(9s);
  EXPECT_EQ(heartbeat(ann), ErrorCode::none);
  pass(1s);
  EXPECT_EQ(heartbeat(bob), ErrorCode::unknown_member_id);
  join(ann);
  EXPECT_TRUE(notes.back().ends_with(bob.id + " sent no heartbeat for 10000 ms"));

  pass(10s);
  EXPECT_EQ(state(), "Empty");
  EXPECT_TRUE(is_idle());
}

TEST_F(Rebalancing, TheHistoryNamesWhoCausedItAndWhoHeldItUp) {
  stabilise({&ann, &bob});
  join(cy);
  pass(1s);
  join(ann);
  pass(4s);
  join(bob);
  EXPECT_TRUE(
      notes.back().ends_with(cy.id + " joined; it took 5000 ms, and waited 5000 ms for member " + bob.id));
  pass(6s);
  sync(ann);
  const Rebalance last = groups->rebalances("g").back();
  EXPECT_EQ(last.cause.member, cy.id);
  EXPECT_EQ(last.took, 11s);
  EXPECT_EQ(last.held_by, ann.id);
  EXPECT_EQ(last.held_for, 6s);
}

TEST_F(Rebalancing, AHeldJoinOutlastsItsSessionUntilTheRebalanceTimeout) {
  stabilise({&ann});
  join(bob);
  for (int beat = 0; beat < 12; ++beat) {
    EXPECT_EQ(heartbeat(ann), ErrorCode::rebalance_in_progress);
    EXPECT_FALSE(bob.joined.arrived());
    pass(5s);
  }
  EXPECT_EQ(bob.joined->leader, bob.id);
  EXPECT_EQ(heartbeat(ann), ErrorCode::unknown_member_id);
}

TEST_F(Rebalancing, ALeaderThatNeverAssignsIsDropped) {
  join(ann);
  join(bob);
  join(ann);
  sync(bob);
  for (int beat = 0; beat < 12; ++beat) {
    EXPECT_EQ(heartbeat(ann), ErrorCode::none);
    pass(5s);
  }
  EXPECT_EQ(bob.synced->error_code, ErrorCode::rebalance_in_progress);
  EXPECT_EQ(heartbeat(ann), ErrorCode::unknown_member_id);
}

TEST_F(Rebalancing, ARepeatedJoinReleasesTheEarlierOne) {
  stabilise({&ann});
  join(bob);
  const auto earlier = bob.joined;
  join(bob);
  EXPECT_EQ(earlier->error_code, ErrorCode::rebalance_in_progress);
  EXPECT_FALSE(bob.joined.arrived());
}

TEST_F(Rebalancing, ASyncMustNameTheChosenProtocol) {
  join(ann);
  const protocol::SyncGroupRequest request{"g", ann.generation, ann.id, std::nullopt, "consumer", "sticky"};
  run([&](Step& step) { groups->sync(step, request, ann.synced.reply()); });
  EXPECT_EQ(ann.synced->error_code, ErrorCode::inconsistent_group_protocol);
}

TEST_F(Rebalancing, AnAssignmentTooLargeForTheLogIsNotHandedOut) {
  ann.subscription = std::string(max_write_bytes, 's');
  join(ann);
  sync(ann);
  EXPECT_EQ(ann.synced->error_code, ErrorCode::unknown_server_error);
  EXPECT_EQ(state(), "PreparingRebalance");
  EXPECT_TRUE(log.empty());
}

TEST_F(Rebalancing, AStableGroupSurvivesARestart) {
  stabilise({&ann, &bob});
  const auto before = groups->describe(6, "g");
  restart();
  EXPECT_EQ(protocol::to_bytes(protocol::DescribeGroupsResponse{.groups = {groups->describe(6, "g")}}, 6),
            protocol::to_bytes(protocol::DescribeGroupsResponse{.groups = {before}}, 6));
  EXPECT_EQ(heartbeat(bob), ErrorCode::none);
  pass(10s);
  EXPECT_EQ(state(), "Empty");
}

struct StaticMembers : GroupTest {
  StaticMembers() {
    ann.instance_id = "a";
    bob.instance_id = "b";
    stabilise({&ann, &bob});
  }
};

TEST_F(StaticMembers, ARestartKeepsTheAssignmentAndFencesTheOldProcess) {
  Client reborn{"bob", "b"};
  send_join(reborn);
  EXPECT_EQ(reborn.generation, bob.generation);
  sync(reborn);
  EXPECT_EQ(reborn.synced->assignment, bob.synced->assignment);
  EXPECT_EQ(heartbeat(ann), ErrorCode::none);

  restart();
  EXPECT_EQ(heartbeat(reborn), ErrorCode::none);
  EXPECT_EQ(heartbeat(bob), ErrorCode::fenced_instance_id);
  EXPECT_EQ(commit(bob, "orders", 0, 1), ErrorCode::fenced_instance_id);
  join(bob);
  EXPECT_EQ(bob.joined->error_code, ErrorCode::fenced_instance_id);
}

TEST_F(StaticMembers, ARestartedLeaderDoesNotAssignAgain) {
  Client modern{"ann", "a"};
  send_join(modern);
  EXPECT_EQ(modern.joined->leader, modern.id);
  EXPECT_TRUE(modern.joined->skip_assignment);
  EXPECT_EQ(modern.joined->members.size(), 2);

  Client old{.name = "ann", .instance_id = "a", .version = 8};
  send_join(old);
  EXPECT_EQ(old.joined->leader, modern.id);
  EXPECT_FALSE(old.joined->skip_assignment);
  EXPECT_TRUE(old.joined->members.empty());
}

TEST_F(StaticMembers, AHeldJoinIsFencedToo) {
  join(ann);
  Client reborn{"ann", "a"};
  send_join(reborn);
  EXPECT_EQ(ann.joined->error_code, ErrorCode::fenced_instance_id);
  join(bob);
  EXPECT_EQ(bob.joined->leader, reborn.id);
}

TEST_F(StaticMembers, ALateOneKeepsItsPlace) {
  ann.rebalance_timeout = bob.rebalance_timeout = 1s;
  stabilise({&ann, &bob});
  join(ann);
  pass(1s);
  EXPECT_EQ(ann.joined->members.size(), 2);
}

TEST_F(StaticMembers, AnAdministratorRemovesSeveralByInstanceId) {
  const protocol::LeaveGroupRequest request{.group_id = "g",
                                            .members = {{"", "a"}, {"wrong", "b"}, {"", "c"}}};
  const auto response = run([&](Step& step) { return groups->leave(step, 5, request); });
  EXPECT_EQ(response.error_code, ErrorCode::none);
  EXPECT_EQ(response.members.at(0).error_code, ErrorCode::none);
  EXPECT_EQ(response.members.at(1).error_code, ErrorCode::fenced_instance_id);
  EXPECT_EQ(response.members.at(2).error_code, ErrorCode::unknown_member_id);
  EXPECT_EQ(heartbeat(bob), ErrorCode::rebalance_in_progress);
}

}  // namespace
}  // namespace millrace::coordinators
