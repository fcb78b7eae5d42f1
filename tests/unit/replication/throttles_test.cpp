#include "replication/throttles.h"

#include "unit/replication/rig.h"

namespace millrace::replication {
namespace {

using namespace std::chrono_literals;

constexpr const char* kLeaderRate = "leader.replication.throttled.rate";
constexpr const char* kLeaderList = "leader.replication.throttled.replicas";
constexpr const char* kMoveRate = "replica.move.max.bytes.per.second";

// A leads, B is in sync, and C is 100 records of 10 kB behind.
class Throttled : public Rig {
 protected:
  Throttled() {
    elect(kA, {kA, kB});
    write(100);
  }

  void write(int count) {
    for (int i = 0; i < count; ++i) produce(kA, std::string(10'000, 'x'));
    catch_up(kB, kA);
  }

  void set_rate(const char* name, std::optional<std::string> value, BrokerId broker = BrokerId(kA)) {
    change(metadata::BrokerConfigRecord{broker, name, std::move(value)});
    tell({kA, kB, kC});
  }

  void set_list(const char* name, const char* value) {
    change(metadata::TopicConfigRecord{id.topic, name, value});
    tell({kA, kB, kC});
  }

  void add_c() {
    state.adding = metadata::to_broker_ids({kC});
    set_isr({kA, kB});
  }

  // C fetches five records at a time until it has caught up, with `live` more written before each fetch.
  int64_t ms_to_catch_up(int live = 0) {
    const io::Instant began = world.now();
    while (replica(kC).end_offset() < replica(kA).end_offset() && world.now() - began < 1min) {
      if (live > 0) write(live);
      FetchPlan plan = plan_of(kC);
      plan.items[0].max_bytes = 51'000;
      plan.min_bytes = 1;
      plan.max_wait = 5s;
      const FetchOutcome outcome = read(kA, std::move(plan));
      EXPECT_TRUE(replica(kC).replicate(bytes_of(outcome.batches), outcome.high_watermark, Offset(0)));
    }
    return (world.now() - began) / 1ms;
  }
};

TEST_F(Throttled, AListedLeaderSendsAtItsRate) {
  set_rate(kLeaderRate, "100000");
  set_list(kLeaderList, "0:2, 0:1");
  EXPECT_NEAR(ms_to_catch_up(), 9500, 500);
}

TEST_F(Throttled, AStarListsAllAndABrokersRateBeatsTheDefault) {
  set_rate(kLeaderRate, "1", BrokerId());
  set_rate(kLeaderRate, "200000");
  set_list(kLeaderList, "*");
  EXPECT_NEAR(ms_to_catch_up(), 4600, 400);
}

TEST_F(Throttled, AReplicaThatIsNeitherListedNorBeingAddedIsNotThrottled) {
  set_rate(kLeaderRate, "1");
  set_rate(kMoveRate, "1");
  set_list(kLeaderList, "0:2,1:1");
  EXPECT_LT(ms_to_catch_up(), 100);
}

TEST_F(Throttled, AFollowerInSyncNeverWaitsButItsBytesCountForAWhile) {
  set_rate(kLeaderRate, "1000");
  set_list(kLeaderList, "*");
  write(50);
  EXPECT_EQ(replica(kA).high_watermark(), Offset(150));
  world.run_for(10s);
  pull(kC, kA);
  EXPECT_EQ(replica(kC).end_offset(), Offset(0));
  world.run_for(1100ms);
  pull(kC, kA);
  EXPECT_GT(replica(kC).end_offset(), Offset(0));
}

TEST_F(Throttled, AFetchThatIsHeldBackWaitsThoughItAsksToHearOfEachCommit) {
  set_rate(kLeaderRate, "0");
  set_list(kLeaderList, "*");
  FetchPlan plan = plan_of(kC);
  plan.items[0].known_high_watermark = Offset(0);
  plan.min_bytes = 1;
  plan.max_wait = 2s;
  const io::Instant began = world.now();
  EXPECT_EQ(io::size_of(read(kA, std::move(plan)).batches), 0);
  EXPECT_GE(world.now() - began, 2s);
}

TEST_F(Throttled, ANewRateForgivesWhatWasOwed) {
  write(100);
  set_rate(kLeaderRate, "1");
  set_list(kLeaderList, "*");
  catch_up(kC, kA);
  EXPECT_LT(replica(kC).end_offset(), Offset(200));
  set_rate(kLeaderRate, "10000000");
  EXPECT_LT(ms_to_catch_up(), 200);
}

TEST_F(Throttled, AReplicaThatIsBeingAddedGainsAtTheMoveRateHoweverMuchIsWritten) {
  set_rate(kMoveRate, "100000");
  add_c();
  EXPECT_NEAR(ms_to_catch_up(4), 10'000, 1000);
}

TEST_F(Throttled, AnOperatorsThrottleTakesThePlaceOfTheMoveRate) {
  set_rate(kMoveRate, "1");
  set_rate(kLeaderRate, "500000");
  set_list(kLeaderList, "*");
  add_c();
  EXPECT_NEAR(ms_to_catch_up(), 1700, 300);
}

TEST_F(Throttled, AFollowerWaitsOnlyWhileItIsBehindAndOutOfSync) {
  const Throttles& throttles = node(kC).replicas->throttles();
  set_rate("follower.replication.throttled.rate", "0", BrokerId());
  EXPECT_EQ(throttles.wait_to_fetch(id, false), 0s);
  set_list("follower.replication.throttled.replicas", "0:2,0:3");
  EXPECT_GT(throttles.wait_to_fetch(id, false), 0s);
  EXPECT_EQ(throttles.wait_to_fetch(id, true), 0s);
  EXPECT_EQ(node(kB).replicas->throttles().wait_to_fetch(id, false), 0s);
  change(metadata::TopicRemovalRecord{id.topic});
  tell({kC});
  EXPECT_FALSE(throttles.any());
}

}  // namespace
}  // namespace millrace::replication
