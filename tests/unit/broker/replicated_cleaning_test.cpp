// Compaction and trimming, where replicas must agree on the outcome.
#include "broker/broker.h"
#include "coordinators/load.h"
#include "coordinators/partition_log.h"
#include "protocol/alter_partition_reassignments.h"
#include "replication/replicas.h"
#include "upkeep_fixture.h"

namespace millrace::sim {
namespace {

using namespace std::chrono_literals;
using Table = UpkeepCluster::Table;

constexpr int16_t kLeaderOnly = 1;
constexpr ProducerId kWriter{7};

// The leader keeps its role and its ISR, so its high watermark stands still.
const ClusterOptions patient_with_followers{.settings = {"broker.session.timeout.ms=30000"}};

void hold_replication(Cluster& cluster) {
  for (const int32_t follower : {2, 3}) cluster.hold(1, follower, protocol::ApiKey::fetch);
}

TEST(ReplicatedCleaning, Rule27AValueThatIsNotReplicatedErasesNoCommittedOne) {
  UpkeepCluster cluster(patient_with_followers);
  cluster.add_topic("t", {1, 2, 3}, {{"min.cleanable.dirty.ratio", "0.001"}});
  const Offset superseded = cluster.put("t", "k");
  const Offset committed = cluster.put("t", "k");
  const Table expected{{"k", cluster.last_tag()}};
  cluster.close_segment("t");
  hold_replication(cluster);
  cluster.put("t", "k", kLeaderOnly);
  cluster.close_segment("t", kLeaderOnly);

  cluster.alter("t", {{"cleanup.policy", "compact"}});
  ASSERT_TRUE(cluster.run_until([&] { return !cluster.holds(1, "t", superseded); }, 5s));
  cluster.run_for(2s);
  EXPECT_TRUE(cluster.holds(1, "t", committed));

  cluster.broker(1).kill();
  for (const int32_t follower : {2, 3}) cluster.drop(1, follower, protocol::ApiKey::fetch);
  cluster.heal();
  ASSERT_TRUE(cluster.run_until([&] { return cluster.leader("t") == 2; }));
  cluster.start_all();
  cluster.leave_alone(1, "t");
  EXPECT_EQ(cluster.table("t"), expected);
}

TEST(ReplicatedCleaning, Rule27AnOpenTransactionErasesNothingAndHoldsCompactionBack) {
  UpkeepCluster cluster;
  cluster.add_compacted_topic("t", {1, 2, 3});
  const Offset superseded = cluster.put("t", "k");
  const Offset committed = cluster.put("t", "k");
  Table expected{{"k", cluster.last_tag()}};
  cluster.close_segment("t");
  const Offset undecided = cluster.put_in_transaction("t", "k", kWriter, 0);
  const Offset unstable = cluster.put("t", "j");
  cluster.put("t", "j");
  expected["j"] = cluster.last_tag();
  cluster.close_segment("t");

  ASSERT_TRUE(cluster.run_until([&] { return cluster.none_holds({1, 2, 3}, "t", superseded); }));
  cluster.run_for(3s);
  for (const int32_t id : {1, 2, 3}) {
    EXPECT_TRUE(cluster.holds(id, "t", committed));
    EXPECT_TRUE(cluster.holds(id, "t", unstable));
  }

  cluster.end_transaction("t", kWriter, false);
  cluster.close_segment("t");
  ASSERT_TRUE(cluster.run_until([&] {
    return cluster.none_holds({1, 2, 3}, "t", undecided) && cluster.none_holds({1, 2, 3}, "t", unstable);
  }));
  EXPECT_EQ(cluster.table("t"), expected);
}

TEST(ReplicatedCleaning, Rule27TrimmingStopsAtTheHighWatermark) {
  UpkeepCluster cluster(patient_with_followers);
  cluster.create_topic("t", {1, 2, 3});
  for (int i = 0; i < 20; ++i) cluster.write("t", {.value_size = 1000});
  hold_replication(cluster);
  for (int i = 0; i < 20; ++i) cluster.write("t", {.value_size = 1000}, kLeaderOnly);

  cluster.alter("t", {{"retention.bytes", "5000"}});
  ASSERT_TRUE(cluster.run_until([&] { return cluster.replica(1, "t").start > Offset(0); }, 5s));
  cluster.run_for(2s);
  EXPECT_LE(cluster.replica(1, "t").start, Offset(20));

  cluster.heal();
  for (const int32_t id : {1, 2, 3})
    EXPECT_TRUE(cluster.run_until([&] { return cluster.replica(id, "t").start >= Offset(34); })) << id;
  EXPECT_GE(cluster.read("t", cluster.replica(1, "t").start).batches.size(), 5U);
}

// Many times delete.retention.ms, with a round of compaction in each.
void outlast_delete_retention(UpkeepCluster& cluster) {
  for (int i = 0; i < 8; ++i) cluster.close_segment("t");
}

TEST(ReplicatedCleaning, Rule29ATombstoneWaitsForAReplicaThatIsDown) {
  UpkeepCluster cluster;
  cluster.add_compacted_topic("t", {1, 2, 3}, {{"delete.retention.ms", "500"}});
  const Offset value = cluster.put("t", "deleted");
  cluster.put("t", "kept");
  const Table expected{{"kept", cluster.last_tag()}};
  cluster.shut_down(3);
  const Offset tombstone = cluster.erase("t", "deleted");

  outlast_delete_retention(cluster);
  EXPECT_TRUE(cluster.none_holds({1, 2}, "t", value));
  EXPECT_TRUE(cluster.holds(1, "t", tombstone));
  EXPECT_TRUE(cluster.holds(2, "t", tombstone));

  cluster.start_all();
  cluster.leave_alone(3, "t");
  EXPECT_EQ(cluster.table("t"), expected);

  cluster.start_all();
  cluster.close_segment("t");
  EXPECT_TRUE(cluster.run_until([&] { return cluster.none_holds({1, 2, 3}, "t", tombstone); }));
  EXPECT_EQ(cluster.table("t"), expected);
}

struct IdleMachine final : coordinators::StateMachine {
  Result<> replay(ByteView, std::optional<ByteView>) override { return {}; }
  void start(coordinators::Step&) override {}
  std::optional<io::Instant> next_deadline() const override { return std::nullopt; }
  void expire(coordinators::Step&) override {}
};

io::Task<Result<>> load_as_coordinator(std::shared_ptr<replication::Partition> partition,
                                       io::Executor& pool) {
  const auto log = coordinators::partition_log(std::move(partition), pool, 30s);
  IdleMachine machine;
  co_return co_await coordinators::load(*log, machine);
}

TEST(ReplicatedCleaning, ATombstoneWaitsForACoordinatorThatIsLoading) {
  UpkeepCluster cluster(patient_with_followers);
  cluster.add_compacted_topic("t", {1, 2, 3}, {{"delete.retention.ms", "2000"}});
  const Offset value = cluster.put("t", "deleted");
  const Offset tombstone = cluster.erase("t", "deleted");
  cluster.close_segment("t");
  ASSERT_TRUE(cluster.run_until([&] { return cluster.none_holds({1, 2, 3}, "t", value); }));
  // The load waits for this write.
  hold_replication(cluster);
  cluster.put("t", "other", kLeaderOnly);

  const PartitionId id = cluster.id_of("t");
  const broker::Node& node = cluster.broker(1).broker()->node();
  replication::Replicas& replicas = *node.replicas[replication::loop_index_of(id, node.replicas.size())];
  const auto loaded = io::ask<Result<>>(replicas.loop(), [&](auto promise) {
    replicas.scope().spawn(load_as_coordinator(replicas.share(id), replicas.loop()), std::move(promise));
  });
  ASSERT_TRUE(cluster.run_until([&] { return cluster.none_holds({2, 3}, "t", tombstone); }, 5s));
  cluster.run_for(2s);
  EXPECT_TRUE(cluster.holds(1, "t", tombstone));

  cluster.heal();
  EXPECT_TRUE(cluster.wait(loaded));
  EXPECT_TRUE(cluster.run_until([&] { return !cluster.holds(1, "t", tombstone); }));
}

// Broker 3 is reassigned away and back between `leave` and `come_back`, and a key is deleted meanwhile.
void expect_no_key_back(UpkeepCluster& cluster, const std::function<void()>& leave,
                        const std::function<void()>& come_back) {
  const auto reassign = [&](const std::vector<int32_t>& to) {
    const protocol::AlterPartitionReassignmentsRequest request{.topics = {{"t", {{0, to}}}}};
    EXPECT_TRUE(cluster.wait(cluster.call(1, request, 0)));
    EXPECT_TRUE(cluster.run_until([&] { return cluster.state("t").replicas.size() == to.size(); }));
  };
  cluster.add_compacted_topic("t", {1, 2, 3}, {{"delete.retention.ms", "500"}});
  cluster.put("t", "deleted");
  cluster.put("t", "kept");
  const Table expected{{"kept", cluster.last_tag()}};
  leave();
  reassign({1, 2});
  const Offset tombstone = cluster.erase("t", "deleted");
  cluster.close_segment("t");
  ASSERT_TRUE(cluster.run_until([&] { return cluster.none_holds({1, 2}, "t", tombstone); }));

  reassign({1, 2, 3});
  come_back();
  cluster.leave_alone(3, "t");
  EXPECT_EQ(cluster.table("t"), expected);
}

TEST(ReplicatedCleaning, Rule29AReplicaThatLeftAndCameBackWhileDownBringsNoKeyBack) {
  UpkeepCluster cluster;
  expect_no_key_back(cluster, [&] { cluster.shut_down(3); }, [&] { cluster.start_all(); });
}

TEST(ReplicatedCleaning, Rule29AReplicaThatLeftAndCameBackWhileCutOffBringsNoKeyBack) {
  UpkeepCluster cluster;
  const auto cut_off = [&] {
    cluster.isolate(3);
    cluster.run_for(30s);
  };
  expect_no_key_back(cluster, cut_off, [&] { cluster.heal(); });
}

// Without the abort marker, the replica would take the next commit for the end of both transactions.
TEST(ReplicatedCleaning, Rule29AMarkerWaitsForAReplicaThatIsDown) {
  UpkeepCluster cluster;
  cluster.add_compacted_topic("t", {1, 2, 3}, {{"delete.retention.ms", "500"}});
  const Offset aborted = cluster.put_in_transaction("t", "aborted", kWriter, 0);
  cluster.shut_down(3);
  const Offset marker = cluster.end_transaction("t", kWriter, false);
  cluster.put_in_transaction("t", "committed", kWriter, 1);
  const Table expected{{"committed", cluster.last_tag()}};
  cluster.end_transaction("t", kWriter, true);

  outlast_delete_retention(cluster);
  EXPECT_TRUE(cluster.none_holds({1, 2}, "t", aborted));
  EXPECT_TRUE(cluster.holds(1, "t", marker));
  EXPECT_TRUE(cluster.holds(2, "t", marker));

  cluster.start_all();
  cluster.leave_alone(3, "t");
  EXPECT_EQ(cluster.table("t"), expected);

  cluster.start_all();
  cluster.close_segment("t");
  EXPECT_TRUE(cluster.run_until([&] { return cluster.none_holds({1, 2, 3}, "t", marker); }));
  EXPECT_EQ(cluster.table("t"), expected);
}

void restart_with(UpkeepCluster& cluster, int32_t id, const std::string& setting) {
  cluster.shut_down(id);
  cluster.broker(id).settings.push_back(setting);
  cluster.start_all();
}

TEST(ReplicatedCleaning, Rule29APatchFromALessCompactedReplicaBringsNoKeyBack) {
  UpkeepCluster cluster;
  restart_with(cluster, 2, "log.cleaner.enable=false");
  cluster.add_compacted_topic("t", {1, 2}, {{"delete.retention.ms", "500"}});
  const Offset shared = cluster.write("t", {.updates = {{"deleted"}, {"kept"}}});
  const Table expected{{"kept", cluster.last_tag()}};
  const Offset tombstone = cluster.erase("t", "deleted");
  outlast_delete_retention(cluster);
  EXPECT_FALSE(cluster.holds(1, "t", shared));
  EXPECT_TRUE(cluster.holds(1, "t", tombstone)) << "broker 2 is in sync, but has not compacted";

  cluster.damage(1, "t", shared);
  ASSERT_TRUE(cluster.run_until([&] { return cluster.logged("it is whole again") == 1; }));
  restart_with(cluster, 2, "log.cleaner.enable=true");
  EXPECT_TRUE(cluster.run_until([&] { return cluster.none_holds({1, 2}, "t", tombstone); }));
  EXPECT_EQ(cluster.leader("t"), 1);
  EXPECT_EQ(cluster.table("t"), expected);
}

TEST(ReplicatedCleaning, Rule29ATombstoneWithNoOtherReplicaGoesWhenItsTimeIsUp) {
  UpkeepCluster cluster({.brokers = 1});
  cluster.add_compacted_topic("t", {1}, {{"delete.retention.ms", "5000"}});
  const Offset value = cluster.put("t", "k");
  const Offset tombstone = cluster.erase("t", "k");
  cluster.close_segment("t");
  ASSERT_TRUE(cluster.run_until([&] { return !cluster.holds(1, "t", value); }));
  cluster.run_for(4s);
  EXPECT_TRUE(cluster.holds(1, "t", tombstone));
  EXPECT_TRUE(cluster.run_until([&] { return !cluster.holds(1, "t", tombstone); }, 3s));
}

TEST(ReplicatedCleaning, ATombstoneThatMustWaitCostsNoFurtherRounds) {
  UpkeepCluster cluster({.settings = {"log.scrub.interval.ms=-1"}});
  cluster.add_compacted_topic("t", {1, 2, 3}, {{"delete.retention.ms", "500"}});
  cluster.put("t", "k");
  cluster.shut_down(3);
  cluster.erase("t", "k");
  cluster.close_segment("t");
  cluster.run_for(5s);

  int reads = 0;
  cluster.broker(1).fault = [&](SimDisk::Operation operation, const std::string& path) {
    if (operation == SimDisk::Operation::read && path.contains("/t-0/")) ++reads;
    return std::optional<Errc>();
  };
  cluster.run_for(5s);
  cluster.broker(1).fault = {};
  EXPECT_EQ(reads, 0);
}

TEST(ReplicatedCleaning, IdleLogsCostNoDiskWork) {
  UpkeepCluster cluster({.brokers = 1, .settings = {"log.scrub.interval.ms=604800000"}});
  cluster.add_topic("plain", {1});
  cluster.add_compacted_topic("compacted", {1});
  for (const std::string topic : {"plain", "compacted"}) {
    cluster.put(topic, "k");
    cluster.put(topic, "k");
    cluster.close_segment(topic);
  }
  cluster.run_for(2min);
  ASSERT_FALSE(cluster.holds(1, "compacted", Offset(0)));

  std::vector<std::string> touched;
  cluster.broker(1).fault = [&](SimDisk::Operation, const std::string& path) {
    if (path.contains("-0") || path.contains("scrub")) touched.push_back(path);
    return std::optional<Errc>();
  };
  cluster.run_for(1min);
  cluster.broker(1).fault = {};
  EXPECT_EQ(touched, std::vector<std::string>());
}

// Whether the follower has lost its disk too.
class CompactedLeader : public testing::TestWithParam<bool> {};

TEST_P(CompactedLeader, AFollowerCatchesUpAcrossTheGaps) {
  UpkeepCluster cluster;
  cluster.add_compacted_topic("t", {1, 2, 3}, {{"min.insync.replicas", "1"}});
  cluster.put("t", "k0");
  cluster.shut_down(3);
  if (GetParam()) cluster.broker(3).wipe();
  const BatchSpec retried{.producer = kWriter, .sequence = 0, .updates = {{"k1"}}};
  const Offset original = cluster.write("t", retried);
  Table expected;
  Offset last_superseded;
  for (int segment = 0; segment < 4; ++segment) {
    for (int key = 0; key < 5; ++key) {
      const Offset offset = cluster.put("t", fmt::format("k{}", key));
      expected[fmt::format("k{}", key)] = cluster.last_tag();
      if (segment < 3) last_superseded = offset;
    }
    cluster.close_segment("t");
  }
  ASSERT_TRUE(cluster.run_until([&] { return !cluster.holds(1, "t", last_superseded); }));
  const Offset end = cluster.replica(1, "t").end;

  cluster.start_all();
  EXPECT_EQ(cluster.replica(3, "t").end, end);
  EXPECT_FALSE(cluster.holds(3, "t", last_superseded));
  cluster.leave_alone(3, "t");
  EXPECT_EQ(cluster.table("t"), expected);
  EXPECT_EQ(cluster.write("t", retried), original);
  EXPECT_EQ(cluster.put("t", "k0"), end);
}

INSTANTIATE_TEST_SUITE_P(ReplicatedCleaning, CompactedLeader, testing::Bool());

TEST(ReplicatedCleaning, OneFailingPartitionRaisesAnAlarmAndStopsNoOther) {
  UpkeepCluster cluster({.brokers = 1, .loops = 1});
  cluster.add_compacted_topic("bad", {1});
  cluster.add_compacted_topic("good", {1});
  cluster.refuse_new_files(1, "bad");
  const auto supersede = [&](const std::string& topic) {
    const Offset old = cluster.put(topic, "k");
    cluster.put(topic, "k");
    cluster.close_segment(topic);
    return old;
  };

  const Offset stuck = supersede("bad");
  ASSERT_TRUE(cluster.run_until([&] { return !cluster.alarms(1).empty(); }));
  for (int round = 0; round < 5; ++round) {
    const Offset old = supersede("good");
    EXPECT_TRUE(cluster.run_until([&] { return !cluster.holds(1, "good", old); }, 1s));
  }
  ASSERT_EQ(cluster.alarms(1).size(), 1U);
  EXPECT_EQ(cluster.alarms(1)[0].partition, cluster.id_of("bad"));
  EXPECT_GT(cluster.alarms(1)[0].failures, 1);
  EXPECT_EQ(cluster.logged("bad-0 could not be compacted"), 1U);
  EXPECT_TRUE(cluster.holds(1, "bad", stuck));
  cluster.put("bad", "still writable");

  cluster.broker(1).fault = {};
  EXPECT_TRUE(
      cluster.run_until([&] { return !cluster.holds(1, "bad", stuck) && cluster.alarms(1).empty(); }));
}

TEST(ReplicatedCleaning, ACompactionThatHangsOnAFailedDiskStopsNoneOnAnother) {
  UpkeepCluster cluster({.loops = 1, .log_dirs = 2});
  cluster.add_compacted_topic("a", {1});
  cluster.add_compacted_topic("b", {1});
  const bool a_hangs = cluster.folder(1, "a").starts_with("/data2/");
  const std::string hung = a_hangs ? "a" : "b";
  const std::string other = a_hangs ? "b" : "a";
  ASSERT_TRUE(cluster.folder(1, hung).starts_with("/data2/"));
  ASSERT_TRUE(cluster.folder(1, other).starts_with("/data/"));
  SimDisk& disk = cluster.broker(1).disk();
  disk.volume("/unused").state = Volume::State::hung;  // Only then can the simulator's jobs block.
  bool hangs = false;
  cluster.broker(1).fault = [&](SimDisk::Operation, const std::string& path) {
    if (path.starts_with("/data2/") && path.ends_with(".swap") && !std::exchange(hangs, true))
      disk.block_while([&] { return hangs; });
    return std::optional<Errc>();
  };

  cluster.put(hung, "k");
  cluster.put(hung, "k");
  cluster.close_segment(hung);
  ASSERT_TRUE(cluster.run_until([&] { return hangs; }));
  disk.volume("/data2").state = Volume::State::failed;

  const Offset old = cluster.put(other, "k");
  cluster.put(other, "k");
  cluster.close_segment(other);
  EXPECT_TRUE(cluster.run_until([&] { return !cluster.holds(1, other, old); }));
  cluster.broker(1).kill();
}

}  // namespace
}  // namespace millrace::sim
