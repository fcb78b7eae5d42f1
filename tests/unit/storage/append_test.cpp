#include "fixture.h"

namespace millrace::storage {
namespace {

using Append = LogTest;

TEST_F(Append, StagedBatchesAreStampedAndGoOutInOneWrite) {
  ASSERT_TRUE(open());
  ASSERT_TRUE(append());
  const SharedBytes second = make_batch({.records = 2});
  EXPECT_EQ(log->stage(make_batch({.records = 3}), LeaderEpoch(4))->last_offset, Offset(3));
  EXPECT_EQ(log->stage(second, LeaderEpoch(4))->base_offset, Offset(4));
  EXPECT_EQ(records::BatchView(second.view()).base_offset(), Offset(4));
  EXPECT_EQ(records::BatchView(second.view()).leader_epoch(), LeaderEpoch(4));
  EXPECT_EQ(log->end_offset(), Offset(1));

  counts.clear();
  ASSERT_TRUE(log->write_staged());
  world.settle();
  EXPECT_EQ(counts, (std::map<Operation, int>{{Operation::write, 1}}));
  EXPECT_EQ(log->end_offset(), Offset(6));
  EXPECT_TRUE(second.unique());
}

TEST_F(Append, RollsBySizeAndRecordAgeWithoutSyncing) {
  config.segment_bytes = 400;
  config.segment_ms = 1000;
  ASSERT_TRUE(open());
  counts.clear();
  for (int i = 0; i < 5; ++i) ASSERT_TRUE(log->stage(make_batch(), epoch));
  ASSERT_TRUE(log->write_staged());
  ASSERT_TRUE(append({.timestamp = kStartMs + 1001}));
  for (const int base : {0, 2, 4, 5}) EXPECT_TRUE(disk().exists(path(base))) << base;
  EXPECT_EQ(log->segment_count(), 4);
  EXPECT_EQ(counts[Operation::sync] + counts[Operation::sync_folder], 0);
  EXPECT_EQ(error_of(append({.value_size = 400})), Errc::batch_exceeds_segment);
}

TEST_F(Append, RefusesWhatIsNotOneBatchAndAnOlderEpoch) {
  ASSERT_TRUE(open());
  EXPECT_EQ(error_of(log->stage(make_batch().slice(0, 20), epoch)), Errc::corrupt_batch);
  EXPECT_EQ(error_of(log->stage(make_batch().slice(0, 80), epoch)), Errc::corrupt_batch);
  log->begin_epoch(LeaderEpoch(3));
  EXPECT_EQ(error_of(append()), Errc::not_leader);
}

TEST_F(Append, FullDiskRollsEverythingBackAndTheLogGoesOn) {
  config.segment_bytes = 400;
  ASSERT_TRUE(open());
  ASSERT_TRUE(append({.producer = 7}));
  for (int i = 1; i < 5; ++i) ASSERT_TRUE(log->stage(make_batch({.producer = 7, .sequence = i}), epoch));
  fail_once(Operation::write, Errc::no_space, 2);
  EXPECT_EQ(error_of(log->write_staged()), Errc::no_space);
  EXPECT_EQ(log->failure(), nullptr);
  EXPECT_EQ(contents(path(0)), appended);
  EXPECT_FALSE(disk().exists(path(2)));

  const auto retried = append({.producer = 7, .sequence = 1});
  EXPECT_EQ(retried->base_offset, Offset(1));
  EXPECT_FALSE(retried->duplicate);
  EXPECT_EQ(read_all().value(), appended);
}

TEST(Failure, OneErrorInAWriteSyncOrWriteBehindStopsTheLogForGood) {
  for (const Operation operation :
       {Operation::write, Operation::sync, Operation::sync_folder, Operation::write_behind}) {
    Rig rig;
    ASSERT_TRUE(rig.open());
    rig.fail_once(operation, operation == Operation::sync ? Errc::no_space : Errc::io_failure);
    EXPECT_EQ(rig.append({.value_size = 5 << 20}).has_value(), operation != Operation::write);
    EXPECT_EQ(error_of(rig.world.wait(rig.log->sync())), Errc::io_failure);
    EXPECT_NE(rig.log->failure(), nullptr);
    EXPECT_EQ(error_of(rig.append()), Errc::io_failure);
    EXPECT_EQ(error_of(rig.world.wait(rig.log->sync())), Errc::io_failure);
    EXPECT_EQ(error_of(rig.world.wait(rig.log->close())), Errc::io_failure);
    EXPECT_FALSE(rig.disk().exists(checkpoint_path(rig.folder)));
  }
}

TEST_F(Append, WaitersShareASyncThatWritesNoCheckpoint) {
  ASSERT_TRUE(open());
  counts.clear();
  std::vector<io::Future<Result<>>> syncs;
  for (int i = 0; i < 20; ++i) {
    ASSERT_TRUE(append());
    syncs.push_back(log->sync());
  }
  for (const auto& sync : syncs) EXPECT_TRUE(world.wait(sync));
  EXPECT_EQ(counts[Operation::sync], 2);
  EXPECT_EQ(counts[Operation::rename], 0);
  EXPECT_EQ(log->synced_offset(), Offset(20));
  EXPECT_TRUE(log->sync().ready());
}

using Producers = LogTest;

TEST_F(Producers, TheLastFiveBatchesAreRecognisedAndGapsRefused) {
  ASSERT_TRUE(open());
  EXPECT_EQ(error_of(append({.producer = 1, .sequence = 2})), Errc::out_of_order_sequence);
  for (int i = 0; i < 6; ++i) {
    ASSERT_TRUE(append({.records = 2, .timestamp = kStartMs + 10 * i, .producer = 1, .sequence = 2 * i}));
  }
  const Staged retry = append({.records = 2, .producer = 1, .sequence = 2}).value();
  EXPECT_TRUE(retry.duplicate);
  EXPECT_EQ(retry.base_offset, Offset(2));
  EXPECT_EQ(retry.last_offset, Offset(3));
  EXPECT_EQ(retry.max_timestamp, kStartMs + 11);
  EXPECT_EQ(error_of(append({.records = 2, .producer = 1, .sequence = 0})), Errc::out_of_order_sequence);
  EXPECT_EQ(error_of(append({.producer = 1, .sequence = 13})), Errc::out_of_order_sequence);
  EXPECT_EQ(log->end_offset(), Offset(12));
}

TEST_F(Producers, StagedStateCountsEpochsFenceAndSequencesWrap) {
  ASSERT_TRUE(open());
  ASSERT_TRUE(log->stage(make_batch({.producer = 1}), epoch));
  EXPECT_TRUE(log->stage(make_batch({.producer = 1}), epoch)->duplicate);
  ASSERT_TRUE(append({.producer = 1, .sequence = 1}));

  EXPECT_EQ(error_of(append({.producer = 1, .producer_epoch = 1, .sequence = 2})),
            Errc::out_of_order_sequence);
  EXPECT_FALSE(append({.producer = 1, .producer_epoch = 1})->duplicate);
  EXPECT_EQ(error_of(append({.producer = 1, .sequence = 1})), Errc::stale_producer_epoch);

  ASSERT_TRUE(append({.producer = 2, .sequence = INT32_MAX}));
  EXPECT_TRUE(append({.producer = 2, .sequence = 0}));
}

TEST_F(Producers, StateOutlivesRetentionAndRestartsUntilItExpires) {
  config.retention_ms = 1000;
  config.producer_expiry_ms = 100'000;
  ASSERT_TRUE(open());
  ASSERT_TRUE(append({.producer = 1}));
  pass(3);
  ASSERT_EQ(log->start_offset(), Offset(1));
  lose_power();
  ASSERT_TRUE(open());
  EXPECT_TRUE(append({.producer = 1})->duplicate);
  world.run_for(std::chrono::seconds(100));
  maintain();
  EXPECT_TRUE(append({.producer = 1, .sequence = 50}));
}

TEST_F(Producers, PastTheLimitALeaderRefusesNewOnesAndForgetsNone) {
  config.max_producers = 2;
  config.producer_expiry_ms = 100'000;
  ASSERT_TRUE(open());
  ASSERT_TRUE(append({.producer = 1}));
  ASSERT_TRUE(append({.producer = 2}));
  EXPECT_EQ(error_of(append({.producer = 3})), Errc::policy_violation);
  EXPECT_TRUE(append({}));
  EXPECT_TRUE(append({.producer = 2, .producer_epoch = 1}));

  ASSERT_TRUE(log->append_replicated(as_sent({make_batch({.producer = 4})}, log->end_offset(), epoch)));
  kill();
  ASSERT_TRUE(open());
  EXPECT_TRUE(append({.producer = 1})->duplicate);
  EXPECT_TRUE(append({.producer = 4})->duplicate);
  world.run_for(std::chrono::seconds(200));
  maintain();
  EXPECT_TRUE(append({.producer = 3}));
}

using Epochs = LogTest;

TEST_F(Epochs, EachEndsWhereTheNextStartsAndAnEmptyOneSurvives) {
  ASSERT_TRUE(open());
  for (const int number : {2, 5}) {
    epoch = LeaderEpoch(number);
    append_many(3);
  }
  counts.clear();
  log->begin_epoch(LeaderEpoch(7));
  log->begin_epoch(LeaderEpoch(8));
  EXPECT_TRUE(counts.empty());
  ASSERT_TRUE(world.wait(log->sync()));
  lose_power();
  ASSERT_TRUE(open());

  const auto end = [](int number, int offset) { return EpochEnd{LeaderEpoch(number), Offset(offset)}; };
  EXPECT_EQ(log->end_of_epoch(LeaderEpoch(1)), end(1, 0));
  EXPECT_EQ(log->end_of_epoch(LeaderEpoch(4)), end(2, 3));
  EXPECT_EQ(log->end_of_epoch(LeaderEpoch(7)), end(5, 6));
  EXPECT_EQ(log->end_of_epoch(LeaderEpoch(8)), end(8, 6));
  EXPECT_EQ(log->end_of_epoch(LeaderEpoch(9)), end(-1, -1));
  EXPECT_EQ(log->epoch_of(Offset(2)), LeaderEpoch(2));
  EXPECT_EQ(log->epoch_of(Offset(3)), LeaderEpoch(5));

  log->begin_epoch(LeaderEpoch(9));
  pass(32);
  lose_power();
  ASSERT_TRUE(open());
  EXPECT_EQ(log->latest_epoch(), LeaderEpoch(9));
}

}  // namespace
}  // namespace millrace::storage
