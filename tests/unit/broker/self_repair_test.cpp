// The scrub, and patching from other replicas.
#include "protocol/copy_batches.h"
#include "upkeep_fixture.h"

namespace millrace::sim {
namespace {

using namespace std::chrono_literals;
using protocol::ErrorCode;

constexpr Offset kSeventh{7};
constexpr size_t kFilledBatches = 16;

// Three closed segments of five batches, and one batch in the active one. Each has one record.
void fill_segments(UpkeepCluster& cluster, const std::vector<int32_t>& replicas, size_t value_size = 100) {
  cluster.add_topic("t", replicas);
  cluster.write("t", {.value_size = value_size});
  for (int segment = 0; segment < 3; ++segment) {
    for (int batch = 0; batch < 4; ++batch) cluster.write("t", {.value_size = value_size});
    cluster.close_segment("t");
  }
  cluster.run_for(3s);
  for (const int32_t id : replicas) ASSERT_EQ(cluster.segments(id, "t").size(), 4U);
}

bool heals(UpkeepCluster& cluster) {
  const auto is_quiet = [&](BrokerId id) { return cluster.alarms(id.value).empty(); };
  for (int second = 0; second < 90; ++second) {
    cluster.run_for(1s);
    if (cluster.all_are_intact("t") && std::ranges::all_of(cluster.state("t").replicas, is_quiet))
      return true;
  }
  return false;
}

void expect_all_readable(UpkeepCluster& cluster) {
  const UpkeepCluster::Read read = cluster.read("t", Offset(0));
  EXPECT_EQ(read.error, ErrorCode::none);
  EXPECT_EQ(read.batches, cluster.committed("t").batches);
}

void expect_readable_around_the_seventh(UpkeepCluster& cluster) {
  const std::vector<Batch>& written = cluster.committed("t").batches;
  const UpkeepCluster::Read before = cluster.read("t", Offset(0));
  EXPECT_EQ(before.error, ErrorCode::kafka_storage_error);
  EXPECT_EQ(before.batches, std::vector(written.begin(), written.begin() + 7));
  const UpkeepCluster::Read after = cluster.read("t", kSeventh + 1);
  EXPECT_EQ(after.error, ErrorCode::none);
  EXPECT_EQ(after.batches, std::vector(written.begin() + 8, written.end()));
}

// The byte of the batch that is damaged.
class DamagedField : public testing::TestWithParam<size_t> {};

TEST_P(DamagedField, TheScrubFindsDamageThatNobodyReads) {
  UpkeepCluster cluster;
  fill_segments(cluster, {1, 2, 3});
  const std::string path = cluster.place_of(3, "t", kSeventh).path;
  const auto old_file = cluster.broker(3).disk().peek(path);
  const Bytes whole = old_file->bytes;

  cluster.damage(3, "t", kSeventh, GetParam());

  ASSERT_TRUE(heals(cluster));
  EXPECT_EQ(cluster.logged("t-0 is damaged here: offsets 7 to 7 cannot be read"), 1U);
  EXPECT_EQ(cluster.logged("t-0: offsets 7 to 7 were patched from broker 1; it is whole again"), 1U);
  EXPECT_NE(cluster.broker(3).disk().peek(path), old_file);
  EXPECT_EQ(cluster.broker(3).disk().peek(path)->bytes, whole);
}

TEST_P(DamagedField, WithoutAScrubAReadFindsIt) {
  UpkeepCluster cluster({.settings = {"log.scrub.interval.ms=-1"}});
  fill_segments(cluster, {1, 2, 3});
  cluster.damage(1, "t", kSeventh, GetParam());
  cluster.run_for(10s);
  EXPECT_EQ(cluster.logged("damaged"), 0U);

  const UpkeepCluster::Read first_try = cluster.read("t", kSeventh);
  EXPECT_EQ(first_try.error, ErrorCode::kafka_storage_error);
  EXPECT_TRUE(first_try.batches.empty());
  ASSERT_TRUE(heals(cluster));
  expect_all_readable(cluster);
}

INSTANTIATE_TEST_SUITE_P(SelfRepair, DamagedField,
                         testing::Values(records::field::kBaseOffset + 7, records::field::kLength + 3,
                                         records::field::kLeaderEpoch + 3, records::field::kCrc,
                                         records::kBatchHeaderSize + 20));

// 110 kB lie between the two, which is 22 seconds' worth.
TEST(SelfRepair, TheScrubKeepsToItsRate) {
  UpkeepCluster cluster({.brokers = 1, .loops = 1, .settings = {"log.scrub.interval.ms=-1"}});
  fill_segments(cluster, {1}, 10'000);
  cluster.shut_down(1);
  cluster.damage(1, "t", Offset(1));
  cluster.damage(1, "t", Offset(14));
  cluster.broker(1).settings.push_back("log.scrub.interval.ms=2000");
  cluster.broker(1).settings.push_back("log.scrub.bytes.per.second=5000");
  cluster.start_all();
  const auto names_both = [&] {
    const auto alarms = cluster.alarms(1);
    return !alarms.empty() && alarms[0].message.contains("1 to 1, 14 to 14");
  };

  ASSERT_TRUE(cluster.run_until([&] { return cluster.logged("is damaged here") > 0; }));
  EXPECT_FALSE(cluster.run_until(names_both, 18s));
  EXPECT_TRUE(cluster.run_until(names_both, 10s));
  EXPECT_TRUE(
      cluster.run_until([&] { return cluster.logged("took longer than log.scrub.interval.ms") == 1; }));
}

// No life of the broker is long enough for a whole pass.
TEST(SelfRepair, TheScrubGoesOnFromWhereItWasKilled) {
  UpkeepCluster cluster({.brokers = 1, .loops = 1, .settings = {"log.scrub.interval.ms=-1"}});
  fill_segments(cluster, {1}, 10'000);
  cluster.shut_down(1);
  cluster.damage(1, "t", Offset(14));
  cluster.broker(1).settings.push_back("log.scrub.interval.ms=2000");
  cluster.broker(1).settings.push_back("log.scrub.bytes.per.second=2500");

  int lives = 0;
  for (; lives < 10 && cluster.logged("offsets 14 to 14") == 0; ++lives) {
    cluster.start_all();
    cluster.run_for(20s);
    cluster.broker(1).kill();
  }
  EXPECT_GT(lives, 1);
  EXPECT_GT(cluster.logged("offsets 14 to 14"), 0U);
}

TEST(SelfRepair, Rule32ReplicasDamagedInDifferentPlacesAllEndWholeAndNoneIsCut) {
  UpkeepCluster cluster;
  fill_segments(cluster, {1, 2, 3});
  const metadata::Partition before = cluster.state("t");
  // Each of the offsets 6 to 8 is left on one broker alone.
  const std::map<int32_t, std::vector<int64_t>> harm{{1, {0, 6, 7}}, {2, {7, 8, 14}}, {3, {6, 8, 15}}};
  for (const auto& [id, offsets] : harm) {
    for (const int64_t offset : offsets) cluster.damage(id, "t", Offset(offset));
  }

  const auto is_cut = [&](int32_t id) { return cluster.replica(id, "t").end < Offset(kFilledBatches); };
  EXPECT_FALSE(cluster.run_until([&] { return is_cut(1) || is_cut(2) || is_cut(3); }, 10s));
  ASSERT_TRUE(heals(cluster));
  EXPECT_EQ(cluster.state("t"), before);
  expect_all_readable(cluster);
}

TEST(SelfRepair, Rule32FilesDamagedAfterACleanStopArePatched) {
  UpkeepCluster cluster;
  fill_segments(cluster, {1, 2, 3});
  for (const int32_t id : {3, 2, 1}) cluster.shut_down(id);
  cluster.expect_damage("t");
  ASSERT_TRUE(cluster.broker(1).disk().remove(cluster.segments(1, "t")[1]));
  const PlacedBatch cut_at = cluster.place_of(2, "t", Offset(12));
  ASSERT_TRUE(
      cluster.broker(2).disk().open(cut_at.path, io::OpenMode::write).value()->truncate(cut_at.position + 9));
  cluster.damage(3, "t", Offset(2));

  cluster.start_all();
  ASSERT_TRUE(heals(cluster));
  expect_all_readable(cluster);
}

TEST(SelfRepair, Rule32AFollowerThatIsOutOfSyncCanGiveTheCopy) {
  UpkeepCluster cluster;
  fill_segments(cluster, {1, 2, 3});
  cluster.shut_down(3);
  for (const int32_t id : {1, 2}) cluster.damage(id, "t", kSeventh);
  ASSERT_TRUE(cluster.run_until([&] { return cluster.logged("has a good copy (broker 3 did not)") == 2; }));
  cluster.put("t", "written meanwhile");
  expect_readable_around_the_seventh(cluster);

  cluster.hold(1, 3, protocol::ApiKey::fetch);
  cluster.broker(3).start();
  ASSERT_TRUE(cluster.run_until([&] { return cluster.logged("it is whole again") == 2; }, 10s));
  EXPECT_EQ(cluster.state("t").isr.size(), 2U);
  expect_all_readable(cluster);
}

TEST(SelfRepair, Rule32WithNoGoodCopyOnlyThoseOffsetsFail) {
  UpkeepCluster cluster;
  fill_segments(cluster, {1, 2, 3});
  const metadata::Partition before = cluster.state("t");
  for (const int32_t id : {1, 2, 3}) cluster.damage(id, "t", kSeventh);

  cluster.run_for(60s);
  EXPECT_EQ(cluster.logged("t-0: offsets 7 to 7 are damaged, and no replica has a good copy"), 3U);
  EXPECT_EQ(cluster.logged("gave up"), 0U);
  EXPECT_EQ(cluster.state("t"), before);
  cluster.put("t", "written meanwhile");
  expect_readable_around_the_seventh(cluster);
}

TEST(SelfRepair, Rule32AWipedReplicaJoinsThoughNobodyHasAGoodCopy) {
  UpkeepCluster cluster;
  fill_segments(cluster, {1, 2, 3});
  cluster.expect_damage("t");
  for (const int32_t id : {1, 2}) cluster.damage(id, "t", kSeventh);
  cluster.broker(3).wipe();

  cluster.start_all();
  EXPECT_EQ(cluster.logged("t-0: gave up offsets 7 to 7"), 1U);
  EXPECT_EQ(cluster.replica(3, "t").end, Offset(kFilledBatches));
  expect_readable_around_the_seventh(cluster);
  cluster.leave_alone(3, "t");
  expect_readable_around_the_seventh(cluster);
}

TEST(SelfRepair, Rule32ACopyThatTurnsUpReplacesWhatWasGivenUp) {
  UpkeepCluster cluster;
  fill_segments(cluster, {1, 2, 3});
  cluster.expect_damage("t");
  cluster.shut_down(2);
  cluster.shut_down(3);
  cluster.broker(3).wipe();
  cluster.damage(1, "t", kSeventh);
  cluster.broker(3).start();

  const auto has_joined = [&] { return cluster.state("t").isr.size() == 2; };
  EXPECT_FALSE(cluster.run_until(has_joined, 4min)) << "broker 2 may yet come back";
  ASSERT_TRUE(cluster.run_until(has_joined, 2min));
  expect_readable_around_the_seventh(cluster);

  cluster.start_all();
  ASSERT_TRUE(heals(cluster));
  expect_all_readable(cluster);
}

// Without the abort, the replica would take the next commit for the end of both transactions.
TEST(SelfRepair, Rule32AReplicaThatCopiesALostMarkerStillHidesWhatItAborted) {
  constexpr ProducerId kWriter{7};
  UpkeepCluster cluster;
  cluster.add_topic("t", {1, 2});
  cluster.put_in_transaction("t", "aborted", kWriter, 0);
  const Offset marker = cluster.end_transaction("t", kWriter, false);
  cluster.put_in_transaction("t", "committed", kWriter, 1);
  cluster.end_transaction("t", kWriter, true);
  cluster.expect_damage("t");
  cluster.broker(2).wipe();
  cluster.damage(1, "t", marker);

  cluster.start_all();
  EXPECT_EQ(cluster.logged("t-0: gave up offsets 1 to 1"), 1U);
  cluster.leave_alone(2, "t");
  const UpkeepCluster::Read before = cluster.read("t", Offset(0));
  EXPECT_EQ(before.error, ErrorCode::kafka_storage_error);
  EXPECT_TRUE(before.batches.empty());
  EXPECT_EQ(cluster.read("t", marker + 1).batches.size(), 1U);
}

TEST(SelfRepair, APatchBringsNoAbortedRecordToAReplicaThatCopiedACompactedLog) {
  constexpr ProducerId kWriter{7};
  UpkeepCluster cluster;
  cluster.add_compacted_topic("t", {1, 2, 3});
  cluster.refuse_new_files(2, "t");
  cluster.put("t", "k");
  const UpkeepCluster::Table expected{{"k", cluster.last_tag()}};
  const Offset aborted = cluster.put_in_transaction("t", "k", kWriter, 0);
  cluster.end_transaction("t", kWriter, false);
  cluster.close_segment("t");
  ASSERT_TRUE(cluster.run_until([&] { return !cluster.holds(1, "t", aborted); }));
  cluster.broker(3).wipe();
  cluster.start_all();
  cluster.shut_down(1);
  ASSERT_TRUE(cluster.holds(2, "t", aborted));

  cluster.damage(3, "t", aborted, records::field::kCrc);
  ASSERT_TRUE(cluster.run_until([&] { return cluster.logged("were patched from broker 2") == 1; }));
  cluster.leave_alone(3, "t");
  EXPECT_EQ(cluster.table("t"), expected);
}

TEST(SelfRepair, AReplicaThatLacksTheMarkerCountsAsNotAnsweringUntilItHasIt) {
  constexpr ProducerId kWriter{7};
  UpkeepCluster cluster;
  cluster.add_topic("t", {1, 2}, {{"min.insync.replicas", "1"}});
  const Offset committed = cluster.put_in_transaction("t", "k", kWriter, 0);
  cluster.hold(1, 2, protocol::ApiKey::fetch);
  cluster.end_transaction("t", kWriter, true);
  cluster.run_for(3s);
  cluster.damage(1, "t", committed);

  ASSERT_TRUE(cluster.run_until([&] { return cluster.logged("(broker 2 did not)") == 1; }));
  cluster.heal();
  ASSERT_TRUE(heals(cluster));
  EXPECT_EQ(cluster.table("t").size(), 1U);
}

TEST(SelfRepair, ALeaderThatCannotWriteThePatchGivesWay) {
  UpkeepCluster cluster;
  fill_segments(cluster, {1, 2, 3});
  cluster.refuse_new_files(1, "t");
  cluster.damage(1, "t", kSeventh);

  ASSERT_TRUE(cluster.run_until([&] { return cluster.leader("t") == 2; }));
  cluster.run_for(1s);
  EXPECT_EQ(cluster.logged("t-0: offsets 7 to 7 could not be mended"), 1U);
  expect_all_readable(cluster);

  cluster.broker(1).fault = {};
  EXPECT_TRUE(heals(cluster));
}

TEST(SelfRepair, ALeaderGivesWayForDamageThatNoFollowerHasFetched) {
  UpkeepCluster cluster({.settings = {"broker.session.timeout.ms=30000"}});
  fill_segments(cluster, {1, 2, 3});
  for (const int32_t follower : {2, 3}) cluster.hold(follower, 1, protocol::ApiKey::fetch);
  cluster.run_for(1s);
  cluster.damage(1, "t", cluster.put("t", "never committed", 1));
  cluster.heal();

  ASSERT_TRUE(cluster.run_until([&] { return cluster.leader("t") == 2; }, 10s));
  ASSERT_TRUE(heals(cluster));
  EXPECT_EQ(cluster.put("t", "next"), Offset(kFilledBatches));
  EXPECT_EQ(cluster.logged("gave up"), 0U);
  expect_all_readable(cluster);
}

TEST(SelfRepair, AReplicaGivesOnlyWhatItHasInThatEpoch) {
  UpkeepCluster cluster;
  fill_segments(cluster, {1, 2});
  const auto ask = [&](int32_t id, int64_t from, int64_t to, int32_t epoch) {
    const protocol::CopyBatchesRequest request{cluster.id_of("t").topic, 0, from, to, epoch};
    return cluster.wait(cluster.call(id, request, 0)).value();
  };
  const int32_t epoch = cluster.state("t").leader_epoch.value;

  const auto good = ask(2, 7, 9, epoch);
  EXPECT_FALSE(good.body.missing);
  EXPECT_EQ(good.body.next, 9);
  EXPECT_EQ(protocol::size_of(good.body.batches), 2 * cluster.place_of(2, "t", kSeventh).size);
  EXPECT_TRUE(ask(2, 7, 9, epoch + 1).body.missing);
  EXPECT_TRUE(ask(2, 100, INT64_MAX, epoch).body.missing);
  EXPECT_EQ(ask(2, 9, 7, epoch).body.error_code, ErrorCode::invalid_request);
  EXPECT_EQ(ask(2, -1, 7, epoch).body.error_code, ErrorCode::invalid_request);
  EXPECT_EQ(ask(3, 7, 9, epoch).body.error_code, ErrorCode::not_leader_or_follower);
}

}  // namespace
}  // namespace millrace::sim
