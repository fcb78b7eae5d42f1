#include "controller/duties.h"

#include "metadata/image_builder.h"
#include "unit/controller/stage.h"

namespace millrace::controller {
namespace {

using metadata::Duty;
using metadata::to_numbers;

class Duties : public ThreeBrokers {
 protected:
  Duties() {
    config.auto_replica_balance_enable = true;
    config.replica_balance_max_moves = 2;
  }

  Duty duty(int32_t broker) const { return image().duty(BrokerId(broker)); }

  Result<> drain(int32_t broker) {
    Result<> outcome = begin_drain(draft, BrokerId(broker));
    EXPECT_TRUE(outcome || draft.encoded_records().empty());
    commit_and_reconcile();
    return outcome;
  }

  void move(const Replicas& unready = {}) {
    Moves moves = plan_duties(image());
    begin_moves(draft, config, moves, unready);
    commit_and_reconcile();
  }

  bool finish(int32_t broker) {
    finish_drain(draft, BrokerId(broker));
    commit_and_reconcile();
    return image().find_broker(BrokerId(broker)) == nullptr;
  }

  std::string obstacle_to_drain(int32_t broker) const {
    const MoveRequest request{protocol::MoveGoal::drain, protocol::MoveAction::watch, BrokerId(broker)};
    return report_moves(std::make_shared<const metadata::Image>(image()), image(), request).obstacle;
  }
};

TEST_F(Duties, OnlyABrokerThatJoinsAClusterWithPartitionsIsANewcomerAndRestartsDoNotEndThat) {
  start(4);
  start(3);
  start(4, Start::after_crash);
  config.auto_replica_balance_enable = false;
  start(5);
  EXPECT_EQ(image().duties(), (metadata::Image::Duties{{BrokerId(4), Duty::newcomer}}));

  Stage empty;
  empty.config.auto_replica_balance_enable = true;
  empty.start_all({1, 2});
  EXPECT_TRUE(empty.image().duties().empty());
}

TEST_F(Duties, MovesBeginAFewAtATimeAndOnlyToABrokerThatIsReady) {
  ASSERT_TRUE(create_topic({"wide", 12, 3}));
  start(4);
  move({BrokerId(4)});
  fence(4);
  move();
  EXPECT_EQ(moves_in_progress(image()), 0U);
  unfence(4);
  move();
  move();
  EXPECT_EQ(moves_in_progress(image()), 2U);
}

TEST_F(Duties, AnOperatorsReassignmentIsLeftAloneAndOneThatInvolvesTheNewcomerEndsItsShare) {
  config.auto_replica_balance_enable = false;
  start(4);
  ASSERT_TRUE(create_topic({"wide", 12, 3}));
  config.auto_replica_balance_enable = true;
  start(5);
  Moves stale{{{image().find_topic("t")->id, 0}, partition().replicas, metadata::to_broker_ids({1, 2, 5})}};
  ASSERT_TRUE(reassign(Numbers{1, 2, 4}));
  EXPECT_FALSE(begin_moves(draft, config, stale, {}));
  for (const Move& planned : plan_duties(image()))
    EXPECT_NE(planned.partition.topic, image().find_topic("t")->id);
  EXPECT_EQ(duty(5), Duty::newcomer);
  ASSERT_TRUE(reassign(Numbers{1, 2, 5}));
  EXPECT_EQ(duty(5), Duty::none);
}

TEST_F(Duties, ADrainGrowsBeforeItShrinksAndThenBarsTheFolder) {
  start(4);
  Registration again = registration(1);
  const metadata::BrokerEpoch epoch = epoch_of(1);
  ASSERT_TRUE(drain(1));
  move();
  EXPECT_EQ(state(), "leader 1 isr 1,2,3 adding 4 removing 1");
  EXPECT_FALSE(finish(1));
  propose({1, 2, 3, 4});
  ASSERT_TRUE(finish(1));
  EXPECT_EQ(refusal(check_broker_epoch(image(), BrokerId(1), epoch)), Errc::stale_broker_epoch);
  EXPECT_EQ(refusal(register_broker(draft, config, again, next_entry)), Errc::invalid_config);

  const auto restored = metadata::apply_records({}, metadata::snapshot_records(image())).value();
  EXPECT_EQ(restored.retirements(), image().retirements());
  EXPECT_EQ(restored.duties(), image().duties());

  Draft cancelled(image());
  EXPECT_TRUE(cancel_drain(cancelled, config, BrokerId(1)));
  EXPECT_TRUE(register_broker(cancelled, config, again, next_entry));
  start(1, Start::with_new_folder);
  EXPECT_GT(epoch_of(1), epoch);
  EXPECT_EQ(duty(1), Duty::newcomer);
  EXPECT_TRUE(image().retirements().empty());
}

TEST_F(Duties, ADrainingBrokerGetsNothingNewUntilTheDrainIsCancelled) {
  start(4);
  ASSERT_TRUE(drain(4));
  start(4, Start::after_crash);
  EXPECT_EQ(refusal(reassign(Numbers{1, 2, 4})), Errc::invalid_replica_assignment);
  EXPECT_EQ(refusal(create_topic({"all", 1, 4})), Errc::invalid_replication_factor);
  ASSERT_TRUE(create_topic({"wide", 8, 3}));
  EXPECT_EQ(replicas_on(image(), BrokerId(4)), 0U);
  EXPECT_TRUE(cancel_drain(draft, config, BrokerId(4)));
  EXPECT_FALSE(cancel_drain(draft, config, BrokerId(4)));
  EXPECT_EQ(duty(4), Duty::newcomer);
  EXPECT_TRUE(create_topic({"all", 1, 4}));
}

TEST_F(Duties, ADrainIsRefusedIfTheRestCannotHoldTheReplicasOrRecordsWouldBeLost) {
  EXPECT_EQ(refusal(drain(9)), Errc::not_found);
  EXPECT_EQ(refusal(drain(1)), Errc::invalid_replication_factor);
  start_all({4, 5});
  ASSERT_TRUE(create_topic({"alone", -1, -1, {{0, {BrokerId(4)}}}}));
  fence(4);
  EXPECT_TRUE(drain(4).error().message.contains("only replica of alone-0"));

  ASSERT_TRUE(set("min.insync.replicas", "1"));
  propose({1});
  fence(1);
  EXPECT_TRUE(drain(1).error().message.contains("records of t-0 that no other replica has"));
  ASSERT_TRUE(elect(Election::unclean));
  EXPECT_TRUE(drain(1));

  Stage single;
  single.start(1);
  EXPECT_EQ(refusal(begin_drain(single.draft, BrokerId(1))), Errc::policy_violation);
}

TEST_F(Duties, DrainingADeadBrokerRedirectsTheMovesThatWaitedForIt) {
  start(4);
  ASSERT_TRUE(reassign(Numbers{1, 2, 4}));
  fence(4);
  fence(3);
  ASSERT_TRUE(drain(4));
  move();
  EXPECT_EQ(state(), "leader 1 isr 1,2");
  EXPECT_EQ(to_numbers(partition().replicas).size(), 3U);
  EXPECT_TRUE(finish(4));
}

TEST_F(Duties, ADrainSaysWhichBrokerItWaitsFor) {
  start(4);
  fence(4);
  ASSERT_TRUE(drain(1));
  move();
  EXPECT_EQ(state(), "leader 1 isr 1,2,3");
  EXPECT_EQ(obstacle_to_drain(1), "broker 4 is down");
  EXPECT_EQ(refusal(begin_balance(draft)), Errc::policy_violation);
  unfence(4);
  EXPECT_EQ(obstacle_to_drain(1), "");
}

TEST_F(Duties, InternalTopicsShrinkWithTheCluster) {
  config.offsets_topic_num_partitions = 2;
  config.offsets_topic_replication_factor = 3;
  config.offsets_topic_segment_bytes = 1 << 20;
  const std::string offsets(metadata::kOffsetsTopic);
  ASSERT_TRUE(ensure_topics(draft, config, random, {offsets}, true).front());
  EXPECT_EQ(refusal(change_replication_factor(draft, config, offsets, 2)), Errc::invalid_replication_factor);
  ASSERT_TRUE(reassign(Numbers{1, 2}));
  ASSERT_TRUE(drain(3));
  move();
  ASSERT_TRUE(finish(3));
  EXPECT_EQ(partition(offsets).replicas.size(), 2U);
}

TEST_F(Duties, ANewReplicationFactorKeepsTheReplicasThatAreInSync) {
  const auto change = [&](int16_t factor) {
    const Result<Progress> outcome = change_replication_factor(draft, config, "t", factor);
    commit_and_reconcile();
    return refusal(outcome);
  };
  EXPECT_EQ(change(0), Errc::invalid_replication_factor);
  EXPECT_EQ(change(4), Errc::invalid_replication_factor);
  propose({1, 3});
  EXPECT_EQ(change(2), std::nullopt);
  EXPECT_EQ(to_numbers(partition().replicas), (Numbers{1, 3}));
  EXPECT_EQ(change(3), std::nullopt);
  EXPECT_EQ(state(), "leader 1 isr 1,3 adding 2");
  EXPECT_EQ(change(3), std::nullopt);
  EXPECT_EQ(change(1), Errc::reassignment_in_progress);
}

TEST_F(Duties, KafkasRequestUnregistersOnlyAnEmptyBrokerWhichMayComeBack) {
  start(4);
  fence(4);
  const Registration again = registration(4);
  EXPECT_EQ(refusal(unregister_broker(draft, BrokerId(1))), Errc::invalid_request);
  EXPECT_TRUE(unregister_broker(draft, BrokerId(4)));
  EXPECT_EQ(refusal(unregister_broker(draft, BrokerId(4))), Errc::not_found);
  EXPECT_TRUE(register_broker(draft, config, again, next_entry));
}

TEST(Draining, NeedsTheLevelWhichOnlyADeadLeaverCannotHoldBack) {
  Stage stage;
  stage.config.auto_replica_balance_enable = true;
  stage.draft.add(metadata::ClusterRecord{stage.image().cluster_id(), metadata::kBalancingLevel - 1});
  Registration old = stage.registration(1);
  old.newest_level = metadata::kBalancingLevel - 1;
  ASSERT_TRUE(register_broker(stage.draft, stage.config, old, stage.next_entry));
  stage.unfence(1);
  stage.start(2);
  stage.create({2});
  stage.start(3);
  EXPECT_TRUE(stage.image().duties().empty());
  EXPECT_EQ(refusal(begin_balance(stage.draft)), Errc::policy_violation);
  EXPECT_EQ(refusal(begin_drain(stage.draft, BrokerId(1))), Errc::policy_violation);
  stage.fence(1);
  EXPECT_EQ(refusal(begin_drain(stage.draft, BrokerId(3))), Errc::policy_violation);
  EXPECT_TRUE(begin_drain(stage.draft, BrokerId(1)));
  EXPECT_EQ(stage.image().level(), metadata::kBalancingLevel);
}

}  // namespace
}  // namespace millrace::controller
