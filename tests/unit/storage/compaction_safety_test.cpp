#include "keyed_rig.h"

namespace millrace::storage {
namespace {

using model::Table;
using CompactionSafety = KeyedLogTest;

constexpr bool kCommit = true;
constexpr bool kAbort = false;

TEST_F(CompactionSafety, AValueThatAFailoverCanLoseErasesNoOther) {
  ASSERT_TRUE(open());
  put({{"k", "old"}, {"k", "committed"}});
  seal();
  const Offset high_watermark = put("k", "unreplicated");
  seal();
  compact({.stable = high_watermark, .cleaned_everywhere = Offset(0)});
  EXPECT_EQ(offsets(), (Offsets{1, 3}));
  ASSERT_TRUE(world.wait(log->truncate(high_watermark)));
  EXPECT_EQ(table(), (Table{{"k", "committed"}}));
}

TEST_F(CompactionSafety, BatchesThatAFailoverCanLoseDisplaceNoneOfAProducersLastFive) {
  ASSERT_TRUE(open());
  int32_t sequence = 0;
  for (; sequence < 3; ++sequence) put({{"k", "committed"}}, from_producer(1, sequence));
  put("k", "newer");
  const Offset high_watermark = seal() + 1;
  for (; sequence < 8; ++sequence) put({{"k", "unreplicated"}}, from_producer(1, sequence));
  compact({.stable = high_watermark, .cleaned_everywhere = Offset(0)});

  switch_replica();
  catch_up();
  ASSERT_TRUE(world.wait(log->truncate(high_watermark)));
  EXPECT_EQ(put({{"k", "retried"}}, from_producer(1, 3)), high_watermark);
}

TEST_F(CompactionSafety, AMarkerThatAFailoverCanLoseDoesNotDisplaceAProducersLast) {
  ASSERT_TRUE(open());
  put_in_transaction(1, {{"k", "committed"}});
  const Offset fence = end_transaction(1, kCommit);
  const Offset high_watermark = seal() + 1;
  put_in_transaction(1, {{"k", "unreplicated"}});
  end_transaction(1, kCommit);
  for (int round = 0; round < 2; ++round, pass_ms(2 * kHourMs))
    compact({.stable = high_watermark, .cleaned_everywhere = high_watermark});

  switch_replica();
  catch_up();
  ASSERT_TRUE(world.wait(log->truncate(high_watermark)));
  EXPECT_EQ(log->producer(ProducerId(1)).value().last_marker, fence);
}

TEST_F(CompactionSafety, AnOpenTransactionHoldsItBackAndAnAbortedOneErasesNothing) {
  ASSERT_TRUE(open());
  put("k", "committed");
  seal();
  put_in_transaction(1, {{"k", "aborted"}, {"other", "aborted"}});
  put({{"later", "1"}, {"later", "2"}});
  seal();
  compact_while_due();
  EXPECT_EQ(offsets(), (Offsets{0, 2, 3, 4, 5}));

  const Offset marker = end_transaction(1, kAbort);
  compact_while_due();
  EXPECT_EQ(offsets(), (Offsets{0, 5, marker.value}));
  EXPECT_EQ(table(), (Table{{"k", "committed"}, {"later", "2"}}));
}

TEST_F(CompactionSafety, Rule28MarkersAndAbortListsOutlastMarkerShapedKeysAndATinyMap) {
  config.min_dirty_ratio = 0;
  map_bytes = 0;
  ASSERT_TRUE(open());
  const std::string abort_key("\0\0\0\0", 4);
  const std::string commit_key("\0\0\0\1", 4);
  put({{abort_key, "first"}, {commit_key, "first"}});
  Offsets markers;
  for (int i = 0; i < 6; ++i) {
    const bool commits = i % 3 == 0;
    const std::string value = commits ? "committed" : "aborted";
    put_in_transaction(1 + i % 2, {{abort_key, value}, {std::to_string(i), value}, {commit_key, value}});
    markers.push_back(end_transaction(1 + i % 2, commits).value);
  }
  put(commit_key, "last");
  seal();
  const Table expected{
      {abort_key, "committed"}, {commit_key, "last"}, {"0", "committed"}, {"3", "committed"}};
  const std::vector<AbortedTransaction> aborted = log->aborted_between(Offset(0), log->end_offset());
  ASSERT_EQ(aborted.size(), 4);

  for (int rounds = 0; is_due(); ++rounds) {
    ASSERT_LT(rounds, 30);
    compact();
    ASSERT_EQ(table(), expected);
  }
  close();
  ASSERT_TRUE(open());
  EXPECT_TRUE(std::ranges::includes(offsets(), markers));
  EXPECT_EQ(offsets().size(), markers.size() + expected.size());
  EXPECT_EQ(log->aborted_between(Offset(0), log->end_offset()), aborted);
}

TEST_F(CompactionSafety, Rule28AMarkerGoesWithItsAbortButAProducersLastStays) {
  ASSERT_TRUE(open());
  put_in_transaction(1, {{"a", "aborted"}});
  end_transaction(1, kAbort);
  put_in_transaction(1, {{"b", "committed"}});
  end_transaction(1, kCommit);
  put_in_transaction(1, {{"c", "aborted"}});
  end_transaction(1, kAbort);
  seal();
  compact_while_due();
  EXPECT_EQ(offsets(), (Offsets{1, 2, 3, 5}));

  pass_ms(kHourMs);
  EXPECT_EQ(compact_while_due(), 1);
  EXPECT_EQ(offsets(), (Offsets{2, 5}));
  EXPECT_EQ(log->aborted_between(Offset(0), log->end_offset()),
            (std::vector<AbortedTransaction>{{ProducerId(1), Offset(4), Offset(5)}}));

  switch_replica();
  catch_up();
  EXPECT_EQ(log->stable_offset(log->end_offset()), log->end_offset());
  EXPECT_EQ(table(), (Table{{"b", "committed"}}));
}

TEST_F(CompactionSafety, Rule28TheFinalBatchStaysWhenAForgottenProducersMarkerGoes) {
  config.max_compaction_lag_ms = 1;
  config.producer_expiry_ms = kHourMs / 2;
  ASSERT_TRUE(open());
  put_in_transaction(1, {{"k", "v"}});
  const int64_t ended_ms = world.wall_ms();
  end_transaction(1, kCommit);
  pass_ms(kHourMs);
  maintain();
  compact_while_due();
  pass_ms(kHourMs);
  compact_while_due();
  EXPECT_EQ(offsets(), (Offsets{0}));
  const Bytes last = stored_in(*log, Offset(1));
  EXPECT_EQ(records::BatchView(last).max_timestamp(), ended_ms);

  switch_replica();
  catch_up();
  EXPECT_EQ(log->end_offset(), Offset(2));
  EXPECT_TRUE(log->damage().empty());
  EXPECT_EQ(table(), (Table{{"k", "v"}}));
}

TEST_F(CompactionSafety, Rule28ANewReplicaLearnsTheEndTheEpochsAndTheSequences) {
  config.max_compaction_lag_ms = 1;
  config.delete_retention_ms = 0;
  ASSERT_TRUE(open());
  for (int i = 0; i < 3; ++i) {
    log->begin_epoch(epoch = LeaderEpoch(2 * i));
    put("k", "v");
    put({{"k", "v"}, {"k", "v"}}, from_producer(1, 2 * i));
    put("k", "v");
  }
  put("k", {});
  pass_ms(10);
  compact_while_due();
  EXPECT_EQ(offsets(), Offsets());
  EXPECT_EQ(batches().size(), 7);  // Each epoch's first, the producer's three and the last.

  switch_replica();
  catch_up();
  EXPECT_EQ(log->end_offset(), Offset(13));
  for (int32_t asked = 0; asked <= 4; ++asked)
    EXPECT_EQ(log->end_of_epoch(LeaderEpoch(asked)), other->end_of_epoch(LeaderEpoch(asked)));
  for (int i = 0; i < 3; ++i)
    EXPECT_EQ(put({{"k", "v"}, {"k", "v"}}, from_producer(1, 2 * i)), Offset(4 * i + 1));
  EXPECT_EQ(put({{"k", "v"}}, from_producer(1, 6)), Offset(13));
}

TEST_F(CompactionSafety, Rule28AProducersLastCommittedBatchStaysWhileItsNewestCanBeCutOff) {
  ASSERT_TRUE(open());
  put("k", "1");
  put({{"k", "2"}}, from_producer(1, 0));
  put({{"k", "3"}}, from_producer(1, 1));
  put("k", "4");
  seal();
  const Offset high_watermark = put({{"k", "5"}}, from_producer(1, 2));
  compact({.stable = high_watermark, .cleaned_everywhere = Offset(0)});
  ASSERT_TRUE(world.wait(log->truncate(high_watermark)));

  switch_replica();
  catch_up();
  ASSERT_TRUE(log->producer(ProducerId(1)));
  EXPECT_EQ(log->producer(ProducerId(1))->last_sequence, 1);
}

TEST_F(CompactionSafety, AReplicaThatWasLongAwayStillLearnsOfDeletionsAndOutcomes) {
  config.min_dirty_ratio = 0;
  ASSERT_TRUE(open());
  put("deleted", "v");
  put_in_transaction(1, {{"a", "aborted"}});
  put_in_transaction(2, {{"b", "committed"}});
  switch_replica();
  catch_up();
  switch_replica();

  put("deleted", {});
  put_in_transaction(1, {{"a", "aborted"}});
  put_in_transaction(2, {{"c", "committed"}});
  end_transaction(1, kAbort);
  end_transaction(2, kCommit);
  for (const int64_t producer : {1, 2}) {
    put_in_transaction(producer, {{"d", "committed"}});
    end_transaction(producer, kCommit);
  }
  seal();
  const Table expected = table();
  const auto among_both = [&] {
    CompactionBounds within = bounds();
    within.cleaned_everywhere = std::min(within.cleaned_everywhere, other->clean_state().offset);
    return within;
  };
  compact(among_both());
  pass_ms(100 * kHourMs);
  EXPECT_EQ(log->compaction_need(among_both()), 0);
  put("new", {});
  seal();
  compact(among_both());
  EXPECT_EQ(offsets(), (Offsets{2, 3, 5, 6, 7, 9, 10, 11, 13}));
  EXPECT_EQ(log->compaction_need(among_both()), 0);

  switch_replica();
  catch_up();
  EXPECT_EQ(log->stable_offset(log->end_offset()), log->end_offset());
  EXPECT_EQ(table(), expected);
  seal();
  compact(among_both());
  for (int replica = 0; replica < 2; ++replica, switch_replica()) {
    EXPECT_GT(log->compaction_need(among_both()), 0);
    compact(among_both());
    EXPECT_EQ(offsets(), (Offsets{2, 5, 9, 10, 11, 13}));
    EXPECT_EQ(table(), expected);
  }
}

TEST_F(CompactionSafety, ACutBelowWhatWasCleanedMakesTheNewRecordsDirty) {
  config.min_dirty_ratio = 0;
  ASSERT_TRUE(open());
  for (const char* key : {"a", "b", "c", "d"}) put(key, "1");
  seal();
  compact();
  ASSERT_TRUE(world.wait(log->truncate(Offset(2))));
  put("a", "2");
  seal();
  compact_while_due();
  EXPECT_EQ(offsets(), (Offsets{1, 2}));
}

TEST_F(CompactionSafety, APatchFromAReplicaThatWasNotCleanedIsCleanedAgain) {
  config.min_dirty_ratio = 0;
  ASSERT_TRUE(open());
  put({{"deleted", "v"}, {"stays", "v"}});
  put("deleted", {});
  seal();
  switch_replica();
  catch_up();
  switch_replica();
  compact();
  world.settle();
  disk().flip_bit(path(0), 65);
  ASSERT_TRUE(world.wait(log->scrub(Offset(0), 1 << 20)));
  ASSERT_EQ(log->damage().size(), 1);
  const Copy copy = world.wait(other->copy({Offset(0), Offset(2), epoch})).value();
  ASSERT_TRUE(world.wait(log->mend([&](CopyRequest) {
    io::Promise<Copy> promise;
    io::Future<Copy> future = promise.future();
    promise.set(copy);
    return future;
  })));
  ASSERT_EQ(offsets(), (Offsets{0, 1, 2}));
  pass_ms(2 * kHourMs);
  compact_while_due();
  EXPECT_EQ(offsets(), (Offsets{1}));
}

// The next round merges, thins, sets horizons, and drops tombstones, aborted records and markers.
struct RipeRig : KeyedRig {
  explicit RipeRig(uint64_t seed) : KeyedRig(seed) {
    config.segment_bytes = 500;
    config.min_dirty_ratio = 0;
    MILLRACE_CHECK(open().has_value());
    fill("a");
    compact();
    pass_ms(kHourMs);
    fill("b");
    put_in_transaction(1, {{"last", "committed"}});
    end_transaction(1, kCommit);
    MILLRACE_CHECK(world.wait(log->sync()).has_value());
    world.settle();
    expected = table();
    end = log->end_offset();
  }

  void fill(const std::string& name) {
    put({{name + " deleted", "v"}, {name, "v"}, {"hot", name}});
    put_in_transaction(1, {{name, "aborted"}});
    seal();
    end_transaction(1, kAbort);
    put_in_transaction(1, {{"hot", name + " committed"}});
    end_transaction(1, kCommit);
    put(name + " deleted", {});
    seal();
  }

  void expect_whole() {
    EXPECT_EQ(log->end_offset(), end);
    EXPECT_TRUE(log->damage().empty());
    EXPECT_EQ(table(), expected);
  }

  void finish() {
    compact_while_due();
    pass_ms(kHourMs);
    compact_while_due();
    expect_whole();
    EXPECT_EQ(offsets(), (Offsets{1, 11, 16, 20, 21}));
    EXPECT_TRUE(log->aborted_between(Offset(0), end).empty());
  }

  Table expected;
  Offset end;
};

TEST(CompactionFaults, APowerLossAtEveryDiskOperationLosesNothing) {
  int cut_at = 0;
  for (bool reached = true; reached && !testing::Test::HasFailure(); ++cut_at) {
    for (uint64_t seed = 1; seed <= 3; ++seed) {
      SCOPED_TRACE(fmt::format("operation {}, seed {}", cut_at, seed));
      RipeRig rig(seed * 1000 + static_cast<uint64_t>(cut_at));
      rig.disk().tears_writes = seed == 3;
      int operations = 0;
      rig.fault = [&](Operation, const std::string&) {
        return operations++ >= cut_at ? std::optional(Errc::io_failure) : std::nullopt;
      };
      std::ignore = rig.world.wait(rig.log->compact(rig.bounds()));
      rig.world.settle();
      reached = operations > cut_at;
      rig.fault = nullptr;
      rig.lose_power();
      const Result<> opened = rig.open();
      ASSERT_TRUE(opened) << opened.error().message;
      rig.expect_whole();
      rig.finish();
    }
  }
  EXPECT_GT(cut_at, 30);
}

TEST(CompactionFaults, AFullDiskAtEveryWriteOnlyPutsTheRoundOff) {
  int full_at = 0;
  for (bool reached = true; reached && !testing::Test::HasFailure(); ++full_at) {
    SCOPED_TRACE(full_at);
    RipeRig rig(1);
    int writes = 0;
    rig.fault = [&](Operation operation, const std::string&) {
      const bool full = operation == Operation::write && writes++ >= full_at;
      return full ? std::optional(Errc::no_space) : std::nullopt;
    };
    const Result<CompactionReport> report = rig.world.wait(rig.log->compact(rig.bounds()));
    if (!report) EXPECT_EQ(report.error().code, Errc::no_space) << report.error().message;
    reached = writes > full_at;
    rig.fault = nullptr;
    ASSERT_EQ(rig.log->failure(), nullptr);
    rig.expect_whole();
    rig.finish();
  }
  EXPECT_GT(full_at, 5);
}

}  // namespace
}  // namespace millrace::storage
