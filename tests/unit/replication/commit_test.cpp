#include "unit/replication/rig.h"

namespace millrace::replication {
namespace {

using namespace std::chrono_literals;

struct Commit : Rig {
  std::vector<int32_t> next_request() {
    EXPECT_TRUE(world.run_until([&] { return asked.size() > answered; }, 1min));
    std::vector<int32_t> isr;
    for (const auto& member : asked.at(answered).change.isr) isr.push_back(member.id.value);
    return isr;
  }

  void answer(Errc code) {
    asked.at(answered++).promise.set({fail(code, "refused")});
    world.run_for({});
  }

  // Lets time pass while these followers keep level.
  void pass(io::Duration time, const std::vector<int>& followers) {
    for (const io::Instant end = world.now() + time; world.now() < end; world.run_for(200ms)) {
      for (const int follower : followers) pull(follower, state.leader.value);
    }
  }

  FetchPlan consumer(int64_t offset = 0) {
    return {.items = {{id, Offset(offset), 1 << 20}}, .max_bytes = 1 << 20};
  }

  size_t answered = 0;
};

TEST_F(Commit, WaitsForTheWholeIsrAndHidesWhatIsAboveIt) {
  const auto all = produce(kA, "a");
  EXPECT_TRUE(produce(kA, "b", Acks::leader).ready());
  catch_up(kB, kA);
  EXPECT_FALSE(all.ready());
  EXPECT_EQ(io::size_of(read(kA, consumer()).batches), 0U);
  EXPECT_FALSE(read(kA, consumer(2)).error);
  EXPECT_EQ(read(kA, consumer(3)).error, Errc::offset_out_of_range);

  catch_up(kC, kA);
  EXPECT_EQ(world.wait(all)->base_offset, Offset(0));
  EXPECT_GT(io::size_of(read(kA, consumer()).batches), 0U);
}

TEST_F(Commit, WaitsForANewcomerWhileItsAdmissionIsOnItsWay) {
  set_isr({kA, kB});
  pull(kC, kA);
  EXPECT_EQ(next_request(), (std::vector{kA, kB, kC}));
  const auto waiting = produce(kA, "a");
  pass(5s, {kB});
  EXPECT_FALSE(waiting.ready());

  answer(Errc::ineligible_replica);
  EXPECT_TRUE(waiting.ready());
}

TEST_F(Commit, KeepsWaitingForANewcomerUntilALostRequestCannotBeGranted) {
  set_isr({kA, kB});
  pull(kC, kA);
  next_request();
  const auto waiting = produce(kA, "a");
  answer(Errc::timed_out);
  pass(5s, {kB});
  EXPECT_FALSE(waiting.ready());
  next_request();
  answer(Errc::ineligible_replica);
  EXPECT_FALSE(waiting.ready());

  EXPECT_EQ(next_request(), (std::vector{kA, kB}));
  set_isr({kA, kB});
  EXPECT_TRUE(waiting.ready());
}

TEST_F(Commit, WaitsForALeaverUntilTheControllerHasLetItGo) {
  const auto waiting = produce(kA, "a");
  pass(4s, {kB});
  EXPECT_EQ(next_request(), (std::vector{kA, kB}));
  EXPECT_FALSE(waiting.ready());
  set_isr({kA, kB});
  EXPECT_TRUE(waiting.ready());
}

TEST_F(Commit, ALaggardMustReachTheStartOfTheNewLeadersEpochToJoin) {
  set_isr({kA, kB});
  const auto acknowledged = produce(kA, "a");
  pull(kB, kA);
  read(kA, plan_of(kB));
  ASSERT_TRUE(world.wait(acknowledged));
  elect(kB, {kA, kB});
  ASSERT_EQ(replica(kB).high_watermark(), Offset(0));

  read(kB, plan_of(kC));
  world.run_for(1s);
  EXPECT_TRUE(asked.empty());
  catch_up(kC, kB);
  EXPECT_EQ(next_request(), (std::vector{kB, kA, kC}));
}

TEST_F(Commit, ANewLeaderWithholdsTheLatestOffsetWhileItMightRunBackwards) {
  set_isr({kA, kB});
  produce(kA, "a");
  pull(kB, kA);
  read(kA, plan_of(kB));
  elect(kB, {kA, kB});
  ASSERT_LT(replica(kB).high_watermark(), replica(kA).high_watermark());
  EXPECT_FALSE(replica(kB).check_high_watermark_is_current());
  pull(kA, kB);
  EXPECT_TRUE(replica(kB).check_high_watermark_is_current());
}

TEST_F(Commit, AnEarlierProcessOfAFollowerIsNotProposed) {
  set_isr({kA, kB});
  change(metadata::BrokerRecord{{.id = BrokerId(kC), .epoch = metadata::BrokerEpoch(2)}});
  tell({kA});
  pass(1s, {kB, kC});
  EXPECT_TRUE(asked.empty());
}

TEST_F(Commit, NothingIsCommittedBelowMinIsr) {
  const auto stranded = produce(kA, "a");
  set_isr({kA});
  EXPECT_EQ(world.wait(stranded).error().code, Errc::not_enough_replicas_after_append);
  EXPECT_EQ(world.wait(produce(kA, "b")).error().code, Errc::not_enough_replicas);
  EXPECT_TRUE(world.wait(produce(kA, "c", Acks::leader)));
  EXPECT_EQ(values(kA), "ac");
  EXPECT_EQ(replica(kA).high_watermark(), Offset(0));
}

TEST_F(Commit, AFollowerThatFetchesButStaysBehindLeavesAfterTheLagLimit) {
  produce(kA, "a");
  const io::Instant start = world.now();
  while (asked.empty() && world.now() < start + 1min) {
    read(kA, plan_of(kC));
    pass(1s, {kB});
  }
  EXPECT_EQ(next_request(), (std::vector{kA, kB}));
  EXPECT_GE(world.now() - start, 29s);
}

TEST_F(Commit, AFollowerIsNotBlamedForTheLeadersSlowDisk) {
  produce(kA, "a");
  node(kA).replicas->follower_clocks().begin_slow_read(BrokerId(kC));
  pass(1min, {kB});
  node(kA).replicas->follower_clocks().end_slow_read(BrokerId(kC));
  pass(1s, {kB});
  EXPECT_TRUE(asked.empty());
  pass(3s, {kB});
  EXPECT_EQ(next_request(), (std::vector{kA, kB}));
}

TEST_F(Commit, AColdReadStopsTheFollowersClock) {
  produce(kA, "a");
  world.disk().cached = false;
  const FollowerClocks& clocks = node(kA).replicas->follower_clocks();
  EXPECT_GT(io::size_of(read(kA, plan_of(kC)).batches), 0U);
  EXPECT_LT(clocks.now_for(BrokerId(kC)), clocks.now_for(BrokerId(kB)));
}

TEST_F(Commit, ALeaderThatHearsNobodyAsksToHandOverAndRefusesWrites) {
  controller_lost_at = world.now();
  EXPECT_EQ(next_request(), (std::vector{kA, kB, kC}));
  EXPECT_TRUE(asked.front().change.hand_over);
  world.run_for(1s);
  EXPECT_EQ(world.wait(produce(kA, "a", Acks::leader)).error().code, Errc::not_leader);
  pull(kB, kA);
  EXPECT_TRUE(world.wait(produce(kA, "b", Acks::leader)));
}

TEST_F(Commit, AWaitingAcknowledgementDoesNotOutliveItsEpoch) {
  auto waiting = produce(kA, "lost");
  elect(kB, {kA, kB});
  produce(kB, "b");
  catch_up(kA, kB);
  elect(kA, {kA, kB});
  catch_up(kB, kA);
  ASSERT_EQ(values(kA), "b");
  ASSERT_TRUE(waiting.ready());
  EXPECT_FALSE(waiting.take());
}

TEST_F(Commit, AStoredWriteNeverGetsAnErrorThatSaysItWasNot) {
  const auto deposed = produce(kA, "a");
  pull(kB, kA);
  elect(kB, {kB, kC});
  EXPECT_EQ(world.wait(deposed).error().code, Errc::timed_out);
  EXPECT_EQ(world.wait(produce(kA, "x")).error().code, Errc::not_leader);
  EXPECT_EQ(world.wait(produce(kB, "b")).error().code, Errc::timed_out);
  EXPECT_EQ(values(kB), "ab");
}

TEST_F(Commit, ARetryWaitsForItsOriginalToBeReplicated) {
  produce(kA, "a", Acks::all, 0);
  const auto retry = produce(kA, "a", Acks::all, 0);
  EXPECT_FALSE(retry.ready());
  catch_up(kB, kA);
  catch_up(kC, kA);
  EXPECT_EQ(world.wait(retry)->base_offset, Offset(0));
  EXPECT_EQ(values(kA), "a");
}

TEST_F(Commit, ANewLeaderRecognisesARetryAndForgetsWhatWasCut) {
  produce(kA, "a", Acks::all, 0);
  catch_up(kB, kA);
  produce(kA, "b", Acks::all, 1);
  elect(kB, {kA, kB});
  EXPECT_EQ(world.wait(produce(kB, "a", Acks::leader, 0))->base_offset, Offset(0));
  produce(kB, "-");
  catch_up(kA, kB);
  elect(kA, {kA, kB});
  EXPECT_EQ(world.wait(produce(kA, "b", Acks::leader, 1))->base_offset, Offset(2));
  EXPECT_EQ(values(kA), "a-b");
}

TEST_F(Commit, ANewPartitionTakesOnlyAProducersFirstBatchFirst) {
  EXPECT_EQ(world.wait(produce(kA, "b", Acks::leader, 1)).error().code, Errc::out_of_order_sequence);
  EXPECT_TRUE(world.wait(produce(kA, "a", Acks::leader, 0)));
}

TEST_F(Commit, WithFlushMessagesOfOneNothingIsAcknowledgedBeforeItIsSynced) {
  change(metadata::TopicConfigRecord{id.topic, "flush.messages", "1"});
  tell({kA, kB});
  const auto first = produce(kA, "a", Acks::leader);
  EXPECT_FALSE(first.ready());
  EXPECT_TRUE(world.wait(first));
  EXPECT_EQ(replica(kA).log().synced_offset(), Offset(1));
  pull(kB, kA);
  EXPECT_TRUE(world.wait(replica(kB).sync_if_wanted().value()));
  EXPECT_FALSE(replica(kB).sync_if_wanted());
}

TEST_F(Commit, DeletingRecordsIsAnsweredOnceTheIsrHasFollowed) {
  produce(kA, "a");
  produce(kA, "b");
  EXPECT_EQ(world.wait(replica(kA).delete_records(Offset(1), 1min)).error().code, Errc::offset_out_of_range);
  pass(1s, {kB, kC});
  const auto deleted = replica(kA).delete_records(Offset(1), 1min);
  pass(1s, {kB});
  EXPECT_FALSE(deleted.ready());
  pass(1s, {kB, kC});
  EXPECT_EQ(world.wait(deleted), Offset(1));
  EXPECT_EQ(values(kC), "b");
}

TEST_F(Commit, AConsumerIsSentToAFollowerInItsRackOnlyWhileThatIsInSync) {
  produce(kA, "a");
  pass(1s, {kB, kC});
  FetchPlan plan = consumer();
  plan.by = {.from_any_replica = true, .rack = "rack-3"};
  EXPECT_EQ(read(kA, plan).preferred_replica, BrokerId(kC));
  EXPECT_GT(io::size_of(read(kC, plan).batches), 0U);
  EXPECT_EQ(read(kC, consumer()).error, Errc::not_leader);
  set_isr({kA, kB});
  EXPECT_FALSE(read(kA, plan).preferred_replica.valid());
}

}  // namespace
}  // namespace millrace::replication
