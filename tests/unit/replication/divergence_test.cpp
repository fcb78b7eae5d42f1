#include "io/files.h"
#include "metadata/recovery.h"
#include "replication/stray_folders.h"
#include "unit/replication/rig.h"

namespace millrace::replication {
namespace {

struct Divergence : Rig {
  std::string aside() const { return fmt::format("/3/{}-0.1.stray", id.topic.to_string()); }
};

TEST_F(Divergence, AFollowerKeepsAcknowledgedRecordsAboveItsOwnHighWatermark) {
  const auto acknowledged = produce(kA, "a");
  for (const int follower : {kB, kC, kB, kC}) pull(follower, kA);
  ASSERT_TRUE(world.wait(acknowledged));
  produce(kA, "x", Acks::leader);
  pull(kB, kA);
  restart(kB);
  ASSERT_EQ(replica(kB).high_watermark(), Offset(0));

  elect(kC, {kB, kC});
  EXPECT_TRUE(pull(kB, kC));
  EXPECT_EQ(values(kB), "a");
}

TEST_F(Divergence, ForksOfSeveralEpochsAreCutOneRoundAtATime) {
  produce(kA, "a", Acks::leader);
  produce(kA, "a", Acks::leader);
  elect(kB, {kB});
  produce(kB, "b", Acks::leader);
  elect(kA, {kA});
  produce(kA, "c", Acks::leader);
  elect(kB, {kB});
  produce(kB, "d", Acks::leader);
  produce(kB, "d", Acks::leader);
  elect(kA, {kA});

  catch_up(kB, kA);
  EXPECT_EQ(values(kB), "aac");
}

TEST_F(Divergence, AFollowerThatSleptThroughAnotherLeaderStillFindsTheFork) {
  produce(kA, "a", Acks::leader);
  catch_up(kB, kA);
  produce(kA, "x", Acks::leader);
  catch_up(kC, kA);
  elect(kB, {kA, kB}, {kA, kB});
  catch_up(kA, kB);
  elect(kA, {kA, kB});

  // Neither later epoch has a record yet; the leader must know where each began all the same.
  EXPECT_EQ(replica(kA).log().end_of_epoch(state.leader_epoch).end_offset, Offset(1));
  EXPECT_EQ(replica(kC).leader_epoch(), state.leader_epoch);
  produce(kA, "b", Acks::leader);
  catch_up(kC, kA);
  EXPECT_EQ(values(kC), "ab");
}

TEST_F(Divergence, AForkInTheGapThatALeaderBeganInIsNotTakenForAPrefix) {
  for (int i = 0; i < 5; ++i) produce(kA, "x", Acks::leader);
  elect(kB, {kB});
  for (const char* value : {"a", "b", "c", "d"}) produce(kB, value, Acks::leader);
  // As if the log of B started at 1, and compaction had left only its last record.
  ASSERT_TRUE(world.wait(replica(kC).restart_at(Offset(1), replica(kB).log().state_at_start())));
  const auto last = world.wait(replica(kB).log().read({Offset(3), Offset(4), 1024, true, true}));
  ASSERT_TRUE(replica(kC).replicate(bytes_of(last->batches), Offset(4), Offset(1)));
  elect(kC, {kC});

  EXPECT_TRUE(pull(kA, kC));
  for (const Offset end : {Offset(3), Offset(2), Offset(1)}) {
    FetchPlan plan = plan_of(kA);
    plan.items.at(0).offset = end;
    EXPECT_EQ(read(kC, plan).error, Errc::offset_out_of_range) << end.value;
  }
}

TEST_F(Divergence, AFetchFromAnotherEpochIsRefusedAndCountsForNothing) {
  produce(kA, "a");
  catch_up(kB, kA);
  catch_up(kC, kA);
  const FetchPlan delayed = plan_of(kB);
  elect(kA, {kA, kB}, {kA});
  EXPECT_EQ(read(kA, delayed).error, Errc::fenced_leader_epoch);
  EXPECT_FALSE(replica(kA).leadership()->followers().front().end_offset.valid());

  elect(kA, {kA, kB}, {kB});
  EXPECT_EQ(read(kA, plan_of(kB)).error, Errc::unknown_leader_epoch);
}

TEST_F(Divergence, AForkedFetchCommitsNothing) {
  produce(kA, "x", Acks::leader);
  produce(kA, "x", Acks::leader);
  elect(kB, {kA, kB});
  const auto waiting = produce(kB, "b");
  produce(kB, "b");

  EXPECT_TRUE(pull(kA, kB));
  EXPECT_EQ(replica(kB).high_watermark(), Offset(0));
  EXPECT_FALSE(waiting.ready());
}

TEST_F(Divergence, AFollowerRefusesDamagedBatchesAndThoseOfALaterEpoch) {
  produce(kA, "a");
  const SharedBytes damaged = bytes_of(read(kA, plan_of(kB)).batches);
  damaged.span().back() ^= 1;
  EXPECT_FALSE(replica(kB).replicate(damaged, Offset(0), Offset(0)));

  const SharedBytes rewritten = bytes_of(read(kA, plan_of(kC)).batches);
  records::stamp_leader_epoch(rewritten.span(), state.leader_epoch + 1);
  EXPECT_FALSE(replica(kC).replicate(rewritten, Offset(0), Offset(0)));
  EXPECT_EQ(values(kB) + values(kC), "");
}

TEST_F(Divergence, ATopicMadeAgainWhileAReplicaWasDownStartsEmptyThere) {
  produce(kA, "old");
  catch_up(kC, kA);
  change(metadata::TopicRemovalRecord{id.topic});
  id.topic = world.uuid();
  change(metadata::TopicRecord{id.topic, "orders"});
  elect(kA, {kA, kB, kC}, {kA, kB});

  restart(kC);
  ASSERT_TRUE(node(kC).replicas->share(id));
  EXPECT_EQ(values(kC), "");
}

TEST_F(Divergence, AReplicaThatIsMovedAwayIsDeleted) {
  state.replicas = metadata::to_broker_ids({kA, kB});
  elect(kA, {kA, kB});
  EXPECT_FALSE(world.disk().exists("/3/orders-0"));
  EXPECT_TRUE(world.disk().exists("/2/orders-0"));
}

TEST_F(Divergence, AReplicaThatARestoreTakesAwayIsSetAside) {
  produce(kA, "a");
  catch_up(kC, kA);
  state.replicas = metadata::to_broker_ids({kA, kB});
  elect(kA, {kA, kB}, {});
  image =
      *metadata::recovered_view({.image = std::make_shared<metadata::Image>(image)}, {}, world.wall_ms(), 1)
           ->image;
  tell({kC});
  EXPECT_FALSE(world.disk().exists("/3/orders-0"));
  EXPECT_FALSE(io::read_file(world.disk(), aside() + "/00000000000000000000.log").value().empty());
}

TEST_F(Divergence, AReplicaThatWasMovedWhileItsBrokerWasDownIsSetAside) {
  state.replicas = metadata::to_broker_ids({kA, kB});
  elect(kA, {kA, kB}, {});
  restart(kC);
  EXPECT_TRUE(sweep_stray_folders(world.disk(), image, BrokerId(kB), "/2"));
  EXPECT_TRUE(sweep_stray_folders(world.disk(), image, BrokerId(kC), "/3"));
  EXPECT_TRUE(world.disk().exists("/2/orders-0"));
  EXPECT_TRUE(world.disk().exists(aside()));
}

TEST_F(Divergence, ATopicThatTheMetadataHasMerelyForgottenIsKept) {
  produce(kA, "a");
  image = {};
  tell({kA});
  EXPECT_TRUE(world.disk().exists("/1/orders-0"));
}

}  // namespace
}  // namespace millrace::replication
