#include "keyed_rig.h"
#include "storage/compaction/key_map.h"

namespace millrace::storage {
namespace {

using model::Table;
using records::BatchView;
using records::Codec;

records::KeyDigest digest_of(int64_t number) {
  return {static_cast<uint64_t>(number / 2) * 0x9e3779b97f4a7c15, static_cast<uint64_t>(number)};
}

TEST(KeyMap, TakesKeysUpToItsBudgetAndThenOnlyUpdates) {
  for (const size_t budget : {size_t{0}, size_t{100}, size_t{5000}, size_t{1} << 20}) {
    KeyMap keys(budget, UINT64_MAX);
    int64_t count = 0;
    for (size_t before = 0; keys.put(digest_of(count), Offset(count)); ++count, before = keys.size_bytes()) {
      if (count > 0 && keys.size_bytes() != before) ASSERT_LE(before + keys.size_bytes(), budget);
    }
    EXPECT_GE(count, std::max<size_t>(budget / 35, 1));
    for (int64_t key = 0; key < count; ++key) ASSERT_EQ(keys.newest(digest_of(key)), Offset(key));
    EXPECT_FALSE(keys.newest(digest_of(count)).valid());
    EXPECT_TRUE(keys.put(digest_of(0), Offset(count)));
    EXPECT_EQ(keys.newest(digest_of(0)), Offset(count));
  }
}

TEST(KeyMap, IsNoLargerThanItsKeysNeed) {
  KeyMap few(1 << 30, UINT64_MAX);
  ASSERT_TRUE(few.put(digest_of(0), Offset(0)));
  EXPECT_LT(few.size_bytes(), 20'000);
  for (int64_t most = 1; most < 200; ++most) {
    KeyMap keys(1 << 30, static_cast<uint64_t>(most));
    for (int64_t key = 0; key < most; ++key) ASSERT_TRUE(keys.put(digest_of(key), Offset(key)));
    EXPECT_LT(keys.size_bytes(), 50 + most * 34);
  }
}

using Compaction = KeyedLogTest;

TEST_F(Compaction, KeepsTheNewestRecordOfEachKeyInEveryCodec) {
  ASSERT_TRUE(open());
  const std::vector codecs{Codec::none, Codec::gzip, Codec::snappy, Codec::lz4, Codec::zstd};
  for (const Codec codec : codecs) {
    const std::string name(codec_name(codec));
    put({{"hot", "old"}, {name, std::string(100'000, 'v')}, {"hot", "old"}, {name + " deleted", {}}},
        {.codec = codec});
  }
  const std::vector<model::Batch> before = batches();
  put("hot", "new");
  seal();
  const CompactionReport report = compact();
  EXPECT_LT(report.bytes_after, report.bytes_before);

  close();
  ASSERT_TRUE(open());
  const Bytes bytes = stored();
  auto batch = records::Batches(bytes).begin();
  for (size_t i = 0; i < codecs.size(); ++i, ++batch) {
    EXPECT_EQ((*batch).codec(), codecs[i]);
    EXPECT_EQ(model::Batch::of(*batch).records, (std::vector{before[i].records[1], before[i].records[3]}));
  }
  EXPECT_EQ(table().at("hot"), "new");
  EXPECT_EQ(log->size_bytes(), bytes.size());
  EXPECT_EQ(log->clean_state().offset, Offset(21));
}

TEST_F(Compaction, LeavesALogThatOnlyDeletesAlone) {
  config.compacts = false;
  ASSERT_TRUE(open());
  put({{"k", "1"}, {"k", "2"}});
  seal();
  EXPECT_FALSE(is_due());
  compact();
  EXPECT_EQ(offsets(), (Offsets{0, 1}));
}

TEST_F(Compaction, TellsAnEmptyKeyFromNone) {
  ASSERT_TRUE(open());
  put({{{}, "no key"}, {"", "1"}, {"", ""}, {{}, {}}});
  seal();
  compact();
  EXPECT_EQ(offsets(), (Offsets{2}));
}

TEST_F(Compaction, GoesOnInRoundsWithMoreKeysThanFitEvenInsideABatch) {
  config.min_dirty_ratio = 0;
  config.segment_bytes = 1000;
  map_bytes = 250;
  ASSERT_TRUE(open());
  for (const std::string value : {"1", "2", "3"}) {
    std::vector<Update> updates(40);
    for (size_t key = 0; key < updates.size(); ++key) updates[key] = {std::to_string(key), value};
    put(updates);
  }
  const Table expected = table();
  seal();
  compact();
  EXPECT_EQ(log->clean_state().offset, Offset(6));
  EXPECT_EQ(compact_while_due(), 19);
  EXPECT_EQ(table(), expected);
  EXPECT_EQ(offsets().size(), 40);
}

TEST_F(Compaction, IsDueAtTheDirtyRatioAndWritesNothingIfNothingChanges) {
  ASSERT_TRUE(open());
  for (const char* key : {"a", "b", "c", "d"}) put(key, std::string(1000, 'v'));
  EXPECT_FALSE(is_due());
  seal();
  EXPECT_TRUE(is_due());
  EXPECT_EQ(compact().bytes_before, 0);
  EXPECT_FALSE(is_due());

  put("a", std::string(3000, 'v'));
  seal();
  EXPECT_FALSE(is_due());
  put("b", std::string(2000, 'v'));
  seal();
  EXPECT_TRUE(is_due());
}

TEST_F(Compaction, MergesSmallSegmentsAndRemovesTheirFiles) {
  ASSERT_TRUE(open());
  for (int i = 0; i < 6; ++i) {
    rolls_next = true;
    put(std::to_string(i % 2), "v");
  }
  seal();
  compact();
  EXPECT_EQ(log->segment_count(), 2);
  EXPECT_EQ(offsets(), (Offsets{4, 5}));
  close();
  for (const std::string& name : disk().names_in(folder)) {
    const bool is_of_a_segment = name.starts_with('0');
    if (is_of_a_segment) EXPECT_TRUE(std::stoll(name) == 0 || std::stoll(name) == 6) << name;
  }
}

TEST_F(Compaction, MergesNoSegmentsThatRetentionTakesAtDifferentTimes) {
  config.deletes = true;
  config.retention_ms = 10 * kHourMs;
  ASSERT_TRUE(open());
  put({{"old", "1"}, {"old", "2"}});
  pass_ms(2 * kHourMs);
  seal();
  put({{"new", "1"}, {"new", "2"}});
  seal();
  compact();
  EXPECT_EQ(offsets(), (Offsets{1, 4}));
  pass_ms(9 * kHourMs);
  maintain();
  EXPECT_EQ(offsets(), (Offsets{4}));
}

TEST_F(Compaction, ASegmentWithNoRecordLeftIsAsOldAsItsRecordsWere) {
  config.deletes = true;
  config.retention_ms = 10 * kHourMs;
  ASSERT_TRUE(open());
  const SharedBytes replaced = batch_of({{"k", "1"}});
  pass_ms(2 * kHourMs);
  const SharedBytes newest = batch_of({{"k", "2"}});
  pass_ms(7 * kHourMs);
  for (const SharedBytes& late : {replaced, newest}) {
    rolls_next = true;
    write(late);
  }
  seal();
  compact();
  ASSERT_EQ(offsets(), (Offsets{1}));
  ASSERT_EQ(log->segment_count(), 3);
  pass_ms(4 * kHourMs);
  maintain();
  EXPECT_EQ(log->start_offset(), Offset(2));
}

TEST_F(Compaction, TheMinimumLagSparesYoungRecordsAndWhatTheyReplace) {
  config.min_compaction_lag_ms = kHourMs;
  config.min_dirty_ratio = 0;
  ASSERT_TRUE(open());
  put({{"k", "1"}, {"k", "2"}});
  pass_ms(kHourMs / 2);
  seal();
  put({{"k", "3"}, {"k", "4"}});
  seal();
  EXPECT_FALSE(is_due());
  pass_ms(kHourMs / 2 + 1000);
  compact_while_due();
  EXPECT_EQ(offsets(), (Offsets{1, 3, 4}));
  pass_ms(kHourMs / 2);
  compact_while_due();
  EXPECT_EQ(offsets(), (Offsets{4}));
}

TEST_F(Compaction, TheMaximumLagClosesAQuietSegmentWhateverTheRatio) {
  config.max_compaction_lag_ms = kHourMs;
  ASSERT_TRUE(open());
  put("large", std::string(10'000, 'v'));
  seal();
  compact();
  put({{"k", "1"}, {"k", "2"}});
  pass_ms(kHourMs - 1000);
  EXPECT_FALSE(is_due());
  pass_ms(2000);
  EXPECT_EQ(compact_while_due(), 1);
  EXPECT_EQ(offsets(), (Offsets{0, 3}));
  EXPECT_EQ(put("k", "3"), Offset(4));
}

TEST_F(Compaction, ATombstoneStaysForItsRetentionFromTheFirstRoundOn) {
  ASSERT_TRUE(open());
  put({{"k", "v"}, {"stays", "v"}, {"k", {}}});
  seal();
  pass_ms(5 * kHourMs);
  EXPECT_EQ(compact_while_due(), 1);
  pass_ms(kHourMs - 1000);
  close();
  ASSERT_TRUE(open());
  EXPECT_FALSE(is_due());
  EXPECT_EQ(offsets(), (Offsets{1, 2}));
  pass_ms(2000);
  EXPECT_EQ(compact_while_due(), 1);
  EXPECT_EQ(offsets(), (Offsets{1}));
}

TEST_F(Compaction, TheLongestDeleteRetentionDoesNotWrap) {
  config.delete_retention_ms = INT64_MAX;
  ASSERT_TRUE(open());
  put("k", {});
  const std::vector<model::Record> before = batches()[0].records;
  seal();
  EXPECT_EQ(compact_while_due(), 1);
  EXPECT_EQ(batches()[0].records, before);
}

TEST_F(Compaction, AnInternalTopicStaysSmallWithALargeSegmentSize) {
  config.rolls_early = true;
  ASSERT_TRUE(open());
  const std::string value(256 << 10, 'v');
  for (int i = 0; i < 70; ++i) {
    put(std::to_string(i % 2), value);
    compact_while_due();
    ASSERT_LT(log->size_bytes(), 5 << 20);
  }
  EXPECT_EQ(table().size(), 2);
}

TEST_F(Compaction, SearchesByTimePassOverWhatWent) {
  ASSERT_TRUE(open());
  const int64_t began = world.wall_ms();
  put({{"k", "1"}, {"k", "2"}}, from_producer(1, 0));
  pass_ms(1000);
  put({{"k", "3"}, {"k", "4"}});
  seal();
  compact();
  const auto found = world.wait(log->offset_for_time(began, log->end_offset())).value();
  EXPECT_EQ(found, (TimedOffset{Offset(3), began + 1001, epoch}));
}

TEST_F(Compaction, KeepsToItsRateWhileTheLogTakesWrites) {
  ASSERT_TRUE(open());
  for (int i = 0; i < 100; ++i) put(std::to_string(i % 50), std::string(1000, 'v'));
  const uint64_t size = log->size_bytes();
  seal();
  CompactionBounds slow = bounds();
  slow.bytes_per_second = static_cast<double>(size);
  io::Future<Result<CompactionReport>> round = log->compact(slow);
  pass_ms(2400);  // It reads all twice, and writes half.
  EXPECT_FALSE(round.ready());
  put("0", "meanwhile");
  EXPECT_EQ(table().at("0"), "meanwhile");
  pass_ms(400);
  ASSERT_TRUE(round.ready());
  EXPECT_TRUE(round.take());
  EXPECT_EQ(offsets().size(), 51);
}

TEST(CompactionRound, RestsBetweenSlicesOnlyUnderTraffic) {
  const auto time_of_round = [](bool busy) {
    KeyedRig rig;
    MILLRACE_CHECK(rig.open().has_value());
    for (int i = 0; i < 8; ++i) rig.put(std::to_string(i), std::string(1 << 20, 'v'));
    rig.seal();
    rig.world.settle();
    CompactionBounds within = rig.bounds();
    within.traffic = [busy, appends = uint64_t{0}]() mutable { return busy ? ++appends : 0; };
    const io::Instant began = rig.world.now();
    rig.compact(within);
    return rig.world.now() - began;
  };
  EXPECT_GT(time_of_round(true), time_of_round(false));
}

TEST(CompactionRound, GoesOnWhenRetentionTakesASegmentFromUnderIt) {
  for (int delay_ms = 0; delay_ms < 3000; delay_ms += 250) {
    KeyedRig rig;
    ASSERT_TRUE(rig.open());
    for (int i = 0; i < 12; ++i) {
      rig.rolls_next = i % 4 == 0;
      rig.put(std::to_string(i % 2), std::string(1000, 'v'));
    }
    rig.seal();
    CompactionBounds slow = rig.bounds();
    slow.bytes_per_second = 10'000;
    const io::Future<Result<CompactionReport>> round = rig.log->compact(slow);
    rig.pass_ms(delay_ms);
    ASSERT_TRUE(rig.world.wait(rig.log->delete_before(Offset(5))));
    ASSERT_TRUE(rig.world.wait(round)) << delay_ms;
    EXPECT_EQ(rig.offsets(), (Offsets{10, 11})) << delay_ms;
    EXPECT_EQ(rig.log->clean_state().offset, Offset(12));
  }
}

TEST_F(Compaction, AFetchInProgressSurvivesTheReplacementOfItsSegment) {
  ASSERT_TRUE(open());
  for (int i = 0; i < 20; ++i) put("k", std::string(10'000, 'v'));
  const Bytes before = stored();
  const ReadRequest all{Offset(0), seal(), 1 << 20, true};
  const Fetched sending = read(all).value();
  ASSERT_TRUE(std::holds_alternative<io::FileRange>(sending.batches));

  const io::Future<Result<CompactionReport>> round = log->compact(bounds());
  std::set<Bytes> reads;
  while (!round.ready()) reads.insert(bytes_of(world.wait(log->read(all)).value().batches));
  world.settle();
  reads.erase(bytes_of(read(all).value().batches));
  EXPECT_EQ(reads, std::set{before});
  EXPECT_EQ(offsets(), (Offsets{19}));
  EXPECT_EQ(bytes_of(sending.batches), before);
}

TEST_F(Compaction, StopsAtDamageAndThenCleansOnlyWhatIsBeforeIt) {
  config.segment_bytes = 200;
  ASSERT_TRUE(open());
  for (int i = 0; i < 6; ++i) put("k", std::to_string(i));
  seal();
  ASSERT_TRUE(world.wait(log->sync()));
  disk().flip_bit(path(2), 65);
  EXPECT_EQ(error_of(world.wait(log->compact(bounds()))), Errc::corrupt_file);
  ASSERT_EQ(log->damage().size(), 1);
  EXPECT_EQ(log->failure(), nullptr);

  compact_while_due();
  EXPECT_EQ(log->clean_state().offset, Offset(2));
  EXPECT_EQ(BatchView(bytes_of(read({Offset(4), Offset(6), 1000, true})->batches)).base_offset(), Offset(4));
}

TEST_F(Compaction, ReportsASegmentThatHasVanishedAsDamage) {
  config.segment_bytes = 200;
  ASSERT_TRUE(open());
  for (int i = 0; i < 6; ++i) put("k", std::to_string(i));
  seal();
  pass(65);
  ASSERT_TRUE(disk().remove(path(2)));
  EXPECT_FALSE(world.wait(log->compact(bounds())));
  EXPECT_EQ(log->damage(), (std::vector<Damage>{{Offset(2), Offset(4)}}));
}

TEST_F(Compaction, LeavesHalfOfTheDisksReserveAlone) {
  storage.reserve_of = [](const std::string&) { return 2 << 20; };
  ASSERT_TRUE(open());
  for (int i = 0; i < 6; ++i) put("k", std::to_string(i));
  seal();
  pass(65);
  disk().fill("/data", 1 << 20);
  EXPECT_EQ(error_of(world.wait(log->compact(bounds()))), Errc::no_space);
  disk().fill("/data", 3 << 19);
  compact();
  EXPECT_EQ(offsets(), Offsets{5});
}

TEST_F(Compaction, AMendForgetsAnAbortWhoseMarkerTheDonorHasDropped) {
  ASSERT_TRUE(open());
  put_in_transaction(1, {{"k", "aborted"}});
  const Offset marker = end_transaction(1, false);
  seal();
  compact();
  put_in_transaction(1, {{"k", "committed"}});
  end_transaction(1, true);
  pass(65);
  disk().flip_bit(path(0), contents(path(0)).size() - 1);
  ASSERT_TRUE(world.wait(log->scrub(marker, 1 << 20)));
  ASSERT_EQ(log->damage().size(), 1);
  ASSERT_TRUE(
      world.wait(log->mend([](CopyRequest asked) { return io::ready(Copy{SharedBytes(), asked.to}); })));
  EXPECT_EQ(table().size(), 1);
}

TEST_F(Compaction, ABatchThatCannotBeDecodedIsNamedAndLosesNothing) {
  ASSERT_TRUE(open());
  put({{"k", "1"}, {"k", "2"}});
  const SharedBytes plain = batch_of({{"k", "3"}});
  write(records::assemble_batch(BatchView(plain.view()), Codec::zstd, as_bytes("no frame")));
  seal();
  const Bytes before = stored();
  const Result<CompactionReport> report = world.wait(log->compact(bounds()));
  ASSERT_FALSE(report);
  EXPECT_NE(report.error().message.find(path(0) + ", at offset 2"), std::string::npos);
  EXPECT_EQ(stored(), before);
}

}  // namespace
}  // namespace millrace::storage
