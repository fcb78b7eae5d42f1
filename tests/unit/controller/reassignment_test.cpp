#include <set>

#include "unit/controller/stage.h"

namespace millrace::controller {
namespace {

using metadata::kOffsetsTopic;
using metadata::to_numbers;

class Reassigning : public ThreeBrokers {
 protected:
  Reassigning() { start_all({4, 5}); }
};

TEST_F(Reassigning, ItGrowsCatchesUpAndOnlyThenShrinks) {
  ASSERT_TRUE(reassign(Numbers{4, 5, 3}));
  EXPECT_EQ(state(), "leader 1 isr 1,2,3 adding 4,5 removing 1,2");
  propose({1, 2, 3, 4});
  EXPECT_EQ(state(), "leader 1 isr 1,2,3,4 adding 4,5 removing 1,2");
  fence(1);
  EXPECT_EQ(state(), "leader 4 isr 2,3,4 adding 4,5 removing 1,2");
  const auto before = partition().leader_epoch;
  propose({2, 3, 4, 5});
  EXPECT_EQ(state(), "leader 4 isr 3,4,5");
  EXPECT_EQ(to_numbers(partition().replicas), (Numbers{4, 5, 3}));
  EXPECT_GT(partition().leader_epoch, before);
}

TEST_F(Reassigning, ItDoesNotShrinkBelowMinIsr) {
  propose({1, 2});
  ASSERT_TRUE(reassign(Numbers{2, 3}));
  EXPECT_EQ(state(), "leader 1 isr 1,2 removing 1");
  propose({1, 2, 3});
  EXPECT_EQ(state(), "leader 2 isr 2,3");
}

TEST_F(Reassigning, ANewOrderTakesEffectAtOnce) {
  ASSERT_TRUE(reassign(Numbers{3, 2, 1}));
  EXPECT_EQ(state(), "leader 1 isr 1,2,3");
  EXPECT_EQ(to_numbers(partition().replicas), (Numbers{3, 2, 1}));
}

TEST_F(Reassigning, ACancelReturnsToTheOldReplicasIfMinIsrAllows) {
  EXPECT_EQ(refusal(reassign(std::nullopt)), Errc::no_reassignment);
  ASSERT_TRUE(reassign(Numbers{4, 5, 1}));
  propose({1, 4});
  ASSERT_TRUE(elect(Election::preferred));
  EXPECT_EQ(refusal(reassign(std::nullopt)), Errc::invalid_replica_assignment);
  propose({1, 2, 4});
  EXPECT_TRUE(reassign(std::nullopt));
  EXPECT_EQ(state(), "leader 1 isr 1,2");
  EXPECT_EQ(to_numbers(partition().replicas), (Numbers{1, 2, 3}));
}

TEST_F(Reassigning, ANewReplicaWithTheOnlyOtherCopyStaysAfterItHasLeftTheIsr) {
  ASSERT_TRUE(reassign(Numbers{4, 5, 1}));
  propose({1, 4});
  propose({1});
  EXPECT_EQ(refusal(reassign(std::nullopt)), Errc::invalid_replica_assignment);
  EXPECT_EQ(refusal(reassign(Numbers{2, 5, 1})), Errc::invalid_replica_assignment);
  EXPECT_TRUE(reassign(Numbers{4, 2, 1}));
  propose({1, 2});
  EXPECT_TRUE(reassign(std::nullopt));
  EXPECT_EQ(state(), "leader 1 isr 1,2");
}

TEST_F(Reassigning, ANewTargetKeepsWhatHasCaughtUp) {
  ASSERT_TRUE(reassign(Numbers{4, 5, 1}));
  propose({1, 2, 3, 4});
  ASSERT_TRUE(reassign(Numbers{4, 2, 1}));
  EXPECT_EQ(state(), "leader 1 isr 1,2,4");
}

TEST_F(Reassigning, BadTargetsAreRefused) {
  for (const Numbers& bad : std::vector<Numbers>{{}, {1, 1}, {1, 9}, {-1}}) {
    EXPECT_EQ(refusal(reassign(bad)), Errc::invalid_replica_assignment);
  }
  const std::vector<BrokerId> two = metadata::to_broker_ids({1, 2});
  EXPECT_EQ(refusal(alter_reassignments(draft, config, {{{"t", 0}, two, false}})[0]),
            Errc::invalid_replication_factor);
  EXPECT_EQ(refusal(alter_reassignments(draft, config, {{{"t", 1}, two}})[0]), Errc::unknown_topic);
  EXPECT_FALSE(commit());
}

class Defaults : public testing::Test, public Stage {};

TEST_F(Defaults, ANewTopicHasThreeReplicasOrOneForEachBroker) {
  for (const int32_t brokers : {1, 2, 3, 4}) {
    start(brokers);
    const std::string name = fmt::format("t{}", brokers);
    EXPECT_EQ(create_topic({name}).value().replication_factor, std::min(brokers, 3));
    EXPECT_EQ(partition(name).min_isr, std::min(brokers, 2));
  }
  config.given = {{"default.replication.factor", "1"}, {"min.insync.replicas", "1"}};
  EXPECT_EQ(create_topic({"one"}).value().replication_factor, 1);
  ASSERT_TRUE(create_topic({"three", 1, 3}));
  EXPECT_EQ(partition("three").min_isr, 1);
}

TEST_F(Defaults, ABrokerThatIsDownStillCounts) {
  start_all({1, 2, 3});
  fence(1);
  ASSERT_TRUE(create_topic({"t"}));
  EXPECT_EQ(to_numbers(partition().replicas), (Numbers{2, 3, 1}));
  EXPECT_EQ(state(), "leader 2 isr 2,3");
}

TEST_F(Defaults, InternalTopicsGrowAndMinIsrRisesOnlyOnceInSync) {
  config.offsets_topic_num_partitions = 3;
  start(1);
  ASSERT_TRUE(ensure_topics(draft, config, random, {std::string(kOffsetsTopic)})[0]);
  start_all({2, 3, 4});
  EXPECT_EQ(state(kOffsetsTopic), "leader 1 isr 1 adding 2,3");
  EXPECT_EQ(partition(kOffsetsTopic).min_isr, 1);
  std::set<BrokerId> preferred;
  for (const int32_t index : {0, 1, 2}) {
    EXPECT_TRUE(internal_topics_warning(image(), config));
    ASSERT_TRUE(send(proposal({1, 2, 3}, kOffsetsTopic, index), 1));
    EXPECT_EQ(partition(kOffsetsTopic, index).min_isr, 2);
    preferred.insert(partition(kOffsetsTopic, index).replicas.front());
  }
  EXPECT_FALSE(internal_topics_warning(image(), config));
  EXPECT_EQ(preferred.size(), 3U);
}

TEST_F(Defaults, ReplicasSpreadEvenlyAndAcrossRacks) {
  for (int32_t broker = 0; broker < 6; ++broker) start(broker, Start::clean, fmt::format("r{}", broker / 2));
  ASSERT_TRUE(create_topic({"t", 60}));
  std::map<BrokerId, int> led;
  std::map<BrokerId, int> held;
  for (const metadata::Partition& each : image().find_topic("t")->partitions) {
    std::set<int32_t> racks;
    ++led[each.leader];
    for (const BrokerId replica : each.replicas) {
      ++held[replica];
      racks.insert(replica.value / 2);
    }
    EXPECT_EQ(racks.size(), 3U);
  }
  for (const auto& [id, broker] : image().brokers()) {
    EXPECT_EQ(led[id], 10);
    EXPECT_EQ(held[id], 30);
  }
}

}  // namespace
}  // namespace millrace::controller
