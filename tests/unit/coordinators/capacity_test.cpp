#include "coordinators/capacity.h"

#include "consumer_rig.h"

namespace millrace::coordinators {
namespace {

struct FullBroker : testing::Test, ConsumerRig {
  void limit(int32_t max_groups, size_t memory = SIZE_MAX) {
    settings.capacity = std::make_shared<Capacity>(max_groups, INT32_MAX, memory);
    restart();
  }

  ErrorCode commit_to(const std::string& group) { return commit({.group = group}, "orders", 0, 1); }

  Client ann{"ann"};
  Client bob{"bob"};
};

TEST_F(FullBroker, RefusesEachWayToMakeAGroupUntilOneIsDeleted) {
  limit(2);
  stabilise({&ann});
  EXPECT_EQ(commit_to("second"), ErrorCode::none);

  EXPECT_EQ(commit_to("third"), ErrorCode::policy_violation);
  bob.group = "third";
  join(bob);
  EXPECT_EQ(bob.joined->error_code, ErrorCode::policy_violation);
  const BeatResponse refused = send(Beater{.id = "cy", .group = "third"}.request());
  EXPECT_EQ(refused.error_code, ErrorCode::policy_violation);
  EXPECT_TRUE(refused.error_message->contains("max.groups is 2"));

  EXPECT_EQ(run([&](Step& step) { return groups->erase(step, "second"); }), ErrorCode::none);
  EXPECT_EQ(commit_to("third"), ErrorCode::none);
}

TEST_F(FullBroker, LoadsAndServesMoreGroupsThanItsLimit) {
  stabilise({&ann});
  EXPECT_EQ(commit_to("second"), ErrorCode::none);
  limit(1);
  EXPECT_EQ(committed("orders", 0, "second"), 1);
  EXPECT_EQ(commit_to("second"), ErrorCode::none);
  stabilise({&ann, &bob});
  EXPECT_EQ(commit_to("third"), ErrorCode::policy_violation);
}

TEST_F(FullBroker, IdsThatNobodyJoinsWithAreBoundedAndMembersGoOn) {
  limit(INT32_MAX, 20'000);
  stabilise({&ann});
  const auto ask_for_id = [&] {
    Client stranger{.name = "stranger", .session_timeout = 6s};
    send_join(stranger);
    return stranger.joined->error_code;
  };
  for (int i = 0; i < 10; ++i) EXPECT_EQ(ask_for_id(), ErrorCode::member_id_required);
  for (int i = 0; i < 40; ++i) ask_for_id();
  EXPECT_EQ(ask_for_id(), ErrorCode::policy_violation);
  EXPECT_TRUE(notes.back().contains("queued.max.request.bytes")) << notes.back();
  EXPECT_EQ(heartbeat(ann), ErrorCode::none);
  EXPECT_EQ(commit(ann, "orders", 0, 1), ErrorCode::none);
  pass(7s);
  EXPECT_EQ(ask_for_id(), ErrorCode::member_id_required);
}

TEST_F(FullBroker, AClassicMemberRebalancesButDoesNotGrow) {
  ann.subscription.assign(10'000, 's');
  stabilise({&ann});
  limit(INT32_MAX, 20'000);
  stabilise({&ann});
  ann.subscription += "more";
  join(ann);
  EXPECT_EQ(ann.joined->error_code, ErrorCode::policy_violation);
}

TEST_F(FullBroker, SubscriptionsCountUntilTheirMembersLeave) {
  limit(INT32_MAX, 20'000);
  Beater large{.id = "large", .topics = {std::string(10'000, 't')}};
  Beater late{.id = "late"};
  EXPECT_EQ(beat(large), ErrorCode::none);
  EXPECT_EQ(beat(late), ErrorCode::policy_violation);
  restart();
  EXPECT_EQ(beat(large), ErrorCode::none);
  EXPECT_EQ(beat(late), ErrorCode::policy_violation);
  EXPECT_EQ(quit(large), ErrorCode::none);
  EXPECT_EQ(beat(late), ErrorCode::none);
}

}  // namespace
}  // namespace millrace::coordinators
