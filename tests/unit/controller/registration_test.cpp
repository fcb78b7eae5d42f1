#include "unit/controller/stage.h"

namespace millrace::controller {
namespace {

using Registering = ThreeBrokers;

TEST_F(Registering, ARepeatedRegistrationChangesNothing) {
  const Registration self = registration(4);
  const auto epoch = register_broker(draft, config, self, next_entry).value();
  EXPECT_FALSE(image().is_live(BrokerId(4)));
  unfence(4);
  EXPECT_EQ(register_broker(draft, config, self, next_entry).value(), epoch);
  EXPECT_FALSE(commit());
}

TEST_F(Registering, ADuplicateIdIsRefusedWhileItsHolderIsLive) {
  const Registration impostor = registration(1, Start::with_new_folder);
  EXPECT_EQ(refusal(register_broker(draft, config, impostor, next_entry)), Errc::duplicate_broker);
  EXPECT_FALSE(commit());
  fence(1);
  EXPECT_TRUE(register_broker(draft, config, impostor, next_entry).value());
}

TEST_F(Registering, TheSameFolderReplacesItsEarlierProcessAtOnce) {
  start(1, Start::clean);
  EXPECT_EQ(state(), "leader 2 isr 2,3");
  EXPECT_EQ(partition().leader_epoch.value, 1);
}

TEST_F(Registering, AnotherClusterAnUnreadableLevelAndNonsenseAreRefused) {
  const auto refusal_with = [&](auto edit) {
    Registration self = registration(1);
    edit(self);
    return refusal(register_broker(draft, config, self, next_entry));
  };
  EXPECT_EQ(refusal_with([](Registration& self) { self.cluster_id = "other"; }), Errc::wrong_cluster);
  EXPECT_EQ(refusal_with([](Registration& self) { self.newest_level = 0; }), Errc::unsupported);
  EXPECT_EQ(refusal_with([](Registration& self) { self.oldest_level = 99; }), Errc::unsupported);
  EXPECT_EQ(refusal_with([](Registration& self) { self.id = BrokerId(); }), Errc::invalid_request);
  EXPECT_EQ(refusal_with([](Registration& self) { self.rack = std::string(20'000, 'r'); }),
            Errc::invalid_request);
  EXPECT_FALSE(commit());
}

TEST_F(Registering, MessagesOfAnEarlierProcessAreRefused) {
  const auto old = epoch_of(1);
  start(1);
  EXPECT_EQ(refusal(fence_broker(draft, BrokerId(1), old)), Errc::stale_broker_epoch);
  EXPECT_EQ(refusal(unfence_broker(draft, BrokerId(1), old)), Errc::stale_broker_epoch);
  EXPECT_EQ(refusal(begin_shutdown(draft, BrokerId(1), old)), Errc::stale_broker_epoch);
  EXPECT_EQ(refusal(alter_isr(draft, config, BrokerId(1), old, {proposal({1})})[0]),
            Errc::stale_broker_epoch);
  EXPECT_FALSE(commit());
}

TEST_F(Registering, AStoppingBrokerHandsOverAndStaysOut) {
  EXPECT_FALSE(has_handed_over(image(), BrokerId(1)));
  shut_down(1);
  EXPECT_EQ(state(), "leader 2 isr 2,3");
  EXPECT_TRUE(has_handed_over(image(), BrokerId(1)));
  fence(1);
  unfence(1);
  EXPECT_FALSE(image().is_live(BrokerId(1)));
}

TEST_F(Registering, AWholeClusterStopsAndStartsInAnyOrder) {
  shut_down(3);
  shut_down(2);
  EXPECT_EQ(state(), "leader 1 isr 1 elr 2");
  shut_down(1);
  EXPECT_EQ(state(), "leader 1 isr 1 elr 2");
  EXPECT_TRUE(has_handed_over(image(), BrokerId(1)));
  fence(1);
  start(3, Start::clean);
  EXPECT_EQ(state(), "no leader elr 2,1");
  start(2, Start::clean);
  EXPECT_EQ(state(), "leader 2 isr 2 elr 1");
}

TEST(Registration, ASoleReplicaLeadsOnUnderANewEpoch) {
  Stage stage;
  stage.start_all({1, 2});
  stage.create({1});
  stage.start(2);
  EXPECT_EQ(stage.partition().leader_epoch.value, 0);
  for (const Start how : {Start::clean, Start::after_crash, Start::with_new_folder}) {
    const metadata::Partition before = stage.partition();
    stage.fence(1);
    stage.start(1, how);
    EXPECT_EQ(stage.state(), "leader 1 isr 1");
    EXPECT_EQ(stage.partition().leader_epoch, before.leader_epoch + 1);
    EXPECT_EQ(stage.partition().partition_epoch, before.partition_epoch + 1);
  }
}

TEST(Registration, TheLevelRisesOnlyToWhatEveryBrokerReads) {
  Stage stage;
  stage.draft.add(metadata::ClusterRecord{stage.image().cluster_id(), 0});
  const auto join = [&](int32_t broker, int16_t newest) {
    Registration self = stage.registration(broker);
    self.oldest_level = 0;
    self.newest_level = newest;
    EXPECT_TRUE(register_broker(stage.draft, stage.config, self, stage.next_entry));
    stage.commit_and_reconcile();
    return stage.image().level();
  };
  EXPECT_EQ(join(1, 0), 0);
  EXPECT_EQ(join(2, 99), 0);
  EXPECT_EQ(join(1, 99), metadata::kNewestLevel);
}

class ManyPartitions : public testing::Test, public Stage {
 protected:
  // More than one entry can change at once.
  ManyPartitions() {
    start_all({100'001, 100'002, 100'003});
    for (const char* name : {"a", "b"}) EXPECT_TRUE(create_topic({name, 10'000}));
  }

  size_t memberships(int32_t broker) const {
    size_t count = 0;
    for (const metadata::TopicPtr& topic : image().topics()) {
      for (const auto& each : topic->partitions) {
        count += static_cast<size_t>(std::count(each.isr.begin(), each.isr.end(), BrokerId(broker)));
      }
    }
    return count;
  }
};

TEST_F(ManyPartitions, ANewControllerFinishesWhatAFullEntryLeft) {
  ASSERT_TRUE(fence_broker(draft, BrokerId(100'001), epoch_of(100'001)));
  ASSERT_EQ(reconcile(draft, config, positions), Progress::more);
  commit();
  EXPECT_GT(memberships(100'001), 0U);
  LogPositions none;
  EXPECT_EQ(reconcile(draft, config, none), Progress::done);
  EXPECT_EQ(memberships(100'001), 0U);
}

TEST_F(ManyPartitions, ABrokerRegistersOnlyOnceItIsInNoIsr) {
  const auto old = epoch_of(100'001);
  const Registration self = registration(100'001);
  ASSERT_FALSE(register_broker(draft, config, self, next_entry).value());
  commit();
  EXPECT_EQ(epoch_of(100'001), old);
  EXPECT_FALSE(image().is_live(self.id));
  EXPECT_GT(register_broker(draft, config, self, next_entry).value(), old);
  EXPECT_EQ(memberships(100'001), 0U);
}

TEST_F(Registering, ItemsPastOneEntryAreRefused) {
  std::vector<NewTopic> topics(1500);
  for (size_t i = 0; i < topics.size(); ++i) topics[i].name = fmt::format("{:0>249}", i);
  const auto outcomes = create_topics(draft, config, random, topics);
  commit();
  EXPECT_TRUE(outcomes.front());
  EXPECT_EQ(refusal(outcomes.back()), Errc::policy_violation);
  EXPECT_EQ(image().find_topic(topics.back().name), nullptr);
}

}  // namespace
}  // namespace millrace::controller
