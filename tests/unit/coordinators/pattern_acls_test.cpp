#include "consumer_rig.h"
#include "metadata/image_builder.h"

namespace millrace::coordinators {
namespace {

// Members that subscribe to every topic, each as the user of its own name.
struct PatternAcls : testing::Test, ConsumerRig {
  Beater ann{"ann", {}, ".*"};
  Beater bob{"bob", {}, ".*"};
  TopicId open = create_topic("open", 2);
  TopicId secret = create_topic("secret", 8);

  PatternAcls() {
    broker_config.authorizer = true;
    set_acl("*", "open", true);
  }

  void set_acl(const std::string& user, const std::string& topic, bool present) {
    using namespace security;
    const std::vector<metadata::Record> change{
        metadata::AclRecord{{ResourceType::topic, PatternType::literal, topic, "User:" + user, "*",
                             Operation::read, Permission::allow},
                            !present}};
    image = std::make_shared<const metadata::Image>(metadata::apply_records(*image, change).value());
    run([&](Step& step) { groups->on_new_image(step); });
  }

  void beat_as_user(Beater& member) {
    const Caller caller{.version = 1, .viewer = {"User:" + member.id, "10.0.0.1"}};
    const BeatResponse response =
        run([&](Step& step) { return groups->beat(step, caller, member.request()); });
    ASSERT_EQ(response.error_code, ErrorCode::none);
    member.epoch = response.member_epoch;
    member.held = partitions_in(response.assignment.value().topic_partitions);
  }

  void settle_both() {
    for (int round = 0; round < 4; ++round) {
      beat_as_user(ann);
      beat_as_user(bob);
    }
    ASSERT_EQ(described().group_state, "Stable");
  }

  bool has_secret(const Beater& member) const {
    return std::ranges::count(member.held, PartitionId{secret, 0}) > 0;
  }
};

TEST_F(PatternAcls, ATopicGoesOnlyToMembersThatMayDescribeIt) {
  settle_both();
  EXPECT_EQ(ann.held.size() + bob.held.size(), 2U);
  EXPECT_FALSE(has_secret(ann) || has_secret(bob));

  set_acl("bob", "secret", true);
  settle_both();
  EXPECT_TRUE(has_secret(bob));

  set_acl("bob", "secret", false);
  set_acl("ann", "secret", true);
  settle_both();
  EXPECT_TRUE(has_secret(ann));
  EXPECT_FALSE(has_secret(bob));
}

TEST_F(PatternAcls, AHiddenTopicCausesNoRebalance) {
  settle_both();
  const int32_t epoch = ann.epoch;
  create_topic("another-secret", 1);
  settle_both();
  EXPECT_EQ(ann.epoch, epoch);
}

TEST_F(PatternAcls, ALoadNeitherWidensNorRevokes) {
  create_topic("hidden", 5);
  set_acl("bob", "secret", true);
  settle_both();
  const std::pair before(ann.held, bob.held);
  const int32_t epoch = ann.epoch;
  for (const auto& [first, second] : {std::pair(&bob, &ann), std::pair(&ann, &bob)}) {
    restart();
    for (Beater* member : {first, first, second, first, second}) {
      beat_as_user(*member);
      EXPECT_EQ(std::pair(ann.held, bob.held), before);
      EXPECT_EQ(member->epoch, epoch);
    }
    EXPECT_EQ(described().group_state, "Stable");
  }
}

TEST_F(PatternAcls, ARebalanceJustAfterALoadGivesNobodyAnothersTopic) {
  set_acl("bob", "secret", true);
  settle_both();
  restart();
  Beater cy{"cy", {}, ".*"};
  for (Beater* member : {&bob, &cy, &bob, &bob}) beat_as_user(*member);
  EXPECT_EQ(std::ranges::count(bob.held, secret, &PartitionId::topic), 8);
}

TEST_F(PatternAcls, AChangeDuringALoadIsNoticed) {
  set_acl("bob", "secret", true);
  settle_both();
  restart();
  set_acl("bob", "secret", false);
  beat_as_user(bob);
  EXPECT_FALSE(has_secret(bob));
  set_acl("ann", "secret", true);
  settle_both();
  EXPECT_TRUE(has_secret(ann));
}

}  // namespace
}  // namespace millrace::coordinators
