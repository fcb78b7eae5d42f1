#include "base/crc32c.h"
#include "fixture.h"
#include "storage/index_loader.h"

namespace millrace::storage {
namespace {

class ReplicaTest : public LogTest {
 protected:
  Result<> replicate(int64_t base, int32_t leader_epoch,
                     const std::vector<SharedBytes>& batches = {make_batch()}) {
    return log->append_replicated(as_sent(batches, Offset(base), LeaderEpoch(leader_epoch)));
  }

  void produce(int64_t producer, int32_t from, int32_t to) {
    for (int32_t sequence = from; sequence < to; ++sequence)
      ASSERT_TRUE(append({.producer = producer, .sequence = sequence}));
  }

  // The offset of the original, or -1.
  int64_t retry(int64_t producer, int32_t sequence) {
    const Result<Staged> staged = append({.producer = producer, .sequence = sequence});
    return staged && staged->duplicate ? staged->base_offset.value : -1;
  }

  Result<> truncate(int64_t end) { return world.wait(log->truncate(Offset(end))); }
  Result<> delete_before(int64_t start) { return world.wait(log->delete_before(Offset(start))); }
};

TEST_F(ReplicaTest, StoresTheLeadersBytesInOneWrite) {
  ASSERT_TRUE(open());
  const SharedBytes sent =
      as_sent({make_batch({.producer = 7, .sequence = 40}), make_batch({.producer = 7, .sequence = 90})},
              Offset(0), LeaderEpoch(3));
  counts.clear();
  ASSERT_TRUE(log->append_replicated(sent));
  EXPECT_EQ(counts[Operation::write], 1);
  EXPECT_EQ(contents(path(0)), to_bytes(sent.view()));
  epoch = LeaderEpoch(4);
  EXPECT_EQ(retry(7, 90), 1);
}

TEST_F(ReplicaTest, TakesABatchLargerThanASegment) {
  config.segment_bytes = 1000;
  ASSERT_TRUE(open());
  ASSERT_TRUE(replicate(0, 0, {make_batch(), make_batch({.value_size = 5000}), make_batch()}));
  EXPECT_EQ(log->segment_count(), 3);
}

TEST_F(ReplicaTest, RefusesBatchesThatDoNotContinueTheLog) {
  ASSERT_TRUE(open());
  ASSERT_TRUE(replicate(0, 3));
  EXPECT_EQ(error_of(replicate(2, 3)), Errc::corrupt_batch);
  EXPECT_EQ(error_of(replicate(0, 3, {make_batch({.records = 3})})), Errc::corrupt_batch);
  EXPECT_EQ(error_of(replicate(1, 2)), Errc::corrupt_batch);
  const SharedBytes two = as_sent({make_batch({.producer = 7}), make_batch()}, Offset(1), LeaderEpoch(3));
  EXPECT_EQ(error_of(log->append_replicated(two.slice(0, two.size() - 1))), Errc::corrupt_batch);
  EXPECT_EQ(log->end_offset(), Offset(1));
  EXPECT_TRUE(log->append_replicated(two));
}

TEST_F(ReplicaTest, TheLeadersBatchesDisplaceAnEmptyEpoch) {
  ASSERT_TRUE(open());
  EXPECT_EQ(log->last_batch_epoch(), LeaderEpoch());
  ASSERT_TRUE(replicate(0, 3));
  log->begin_epoch(LeaderEpoch(9));
  ASSERT_TRUE(world.wait(log->sync()));
  EXPECT_EQ(log->last_batch_epoch(), LeaderEpoch(3));
  ASSERT_TRUE(replicate(1, 5));
  EXPECT_EQ(log->latest_epoch(), LeaderEpoch(5));
  kill();
  ASSERT_TRUE(open());
  EXPECT_EQ(log->end_of_epoch(LeaderEpoch(5)), (EpochEnd{LeaderEpoch(5), Offset(2)}));
  ASSERT_TRUE(delete_before(2));
  EXPECT_EQ(log->last_batch_epoch(), LeaderEpoch());
  EXPECT_EQ(log->end_of_epoch(LeaderEpoch(1)), (EpochEnd{LeaderEpoch(1), Offset(2)}));
}

TEST_F(ReplicaTest, TruncationRebuildsProducersAsOfTheCut) {
  config.segment_bytes = 1000;
  ASSERT_TRUE(open());
  produce(7, 0, 20);
  produce(8, 0, 1);
  close();
  ASSERT_TRUE(open());
  ASSERT_TRUE(truncate(8));
  lose_power();
  ASSERT_TRUE(open());

  EXPECT_EQ(retry(7, 3), 3);
  EXPECT_EQ(retry(7, 7), 7);
  EXPECT_EQ(error_of(append({.producer = 7, .sequence = 19})), Errc::out_of_order_sequence);
  EXPECT_EQ(retry(7, 8), -1);
  EXPECT_EQ(retry(8, 0), -1);
  EXPECT_EQ(log->end_offset(), Offset(10));
}

TEST_F(ReplicaTest, ProducersOutliveDeletionAndReachAReplicaThatStartsLater) {
  config.segment_bytes = 1000;
  ASSERT_TRUE(open());
  produce(7, 0, 3);
  produce(8, 0, 30);
  ASSERT_TRUE(delete_before(13));
  world.settle();
  EXPECT_FALSE(disk().exists(path(0)));
  lose_power();
  ASSERT_TRUE(open());
  EXPECT_EQ(retry(7, 2), 2);
  const Bytes state = log->state_at_start();
  close();

  folder = "/data/replica-0";
  ASSERT_TRUE(open());
  ASSERT_TRUE(world.wait(log->restart_at(Offset(13), state)));
  lose_power();
  ASSERT_TRUE(open());
  EXPECT_EQ(retry(7, 2), 2);
  EXPECT_EQ(retry(8, 5), 8);
  EXPECT_EQ(retry(8, 9), 12);
  EXPECT_TRUE(append({.producer = 8, .sequence = 10}));
  EXPECT_EQ(log->end_offset(), Offset(14));
}

// The log starts at 11, inside its first batch. Compaction has left a gap after that batch.
class StartInsideABatch : public ReplicaTest {
 protected:
  void SetUp() override {
    ASSERT_TRUE(open());
    ASSERT_TRUE(world.wait(log->restart_at(Offset(11), log->state_at_start())));
    ASSERT_TRUE(replicate(9, 0, {make_batch({.records = 5})}));
    ASSERT_TRUE(log->append_replicated(as_sent({make_batch()}, Offset(20), LeaderEpoch(0)), Offset(21)));
    close();
  }

  std::vector<Damage> scrub() {
    EXPECT_TRUE(open());
    EXPECT_TRUE(world.wait(log->scrub(Offset(11), 1 << 20)));
    return log->damage();
  }
};

TEST_F(StartInsideABatch, AGapAfterItIsNoDamage) {
  EXPECT_EQ(scrub(), std::vector<Damage>());
  EXPECT_EQ(read_all().value(), contents(path(11)));
}

TEST_F(StartInsideABatch, AFlipInItsOffsetIsDamage) {
  disk().flip_bit(path(11), records::field::kBaseOffset + 7, 0);
  EXPECT_EQ(scrub(), (std::vector<Damage>{{Offset(11), Offset(20)}}));
}

TEST_F(StartInsideABatch, AnIndexWithOrWithoutAnEntryForItIsRebuilt) {
  const Bytes whole = contents(path(11, kOffsetIndexSuffix));
  ASSERT_EQ(whole.size(), 2 * kOffsetEntrySize);
  const SegmentSummary segment{.base = Offset(11),
                               .size = static_cast<uint32_t>(contents(path(11)).size()),
                               .index_interval = config.index_interval_bytes};
  for (const Bytes& stored : {whole, to_bytes(ByteView(whole).subspan(kOffsetEntrySize))}) {
    ASSERT_TRUE(disk().remove(path(11, kOffsetIndexSuffix)));
    const IndexStamp stamp = IndexStamp().extended(stored);
    EXPECT_EQ(load_index(disk(), folder, segment, *file(path(11)), IndexKind::offsets, stamp).value(),
              stored);
  }
}

TEST_F(ReplicaTest, AShortCutReadsLittleAndLeavesTheOldFileAlone) {
  ASSERT_TRUE(open());
  produce(7, 0, 6);
  append_many(2000, {.value_size = 1000});
  produce(7, 6, 11);
  int log_reads = 0;
  fault = [&](Operation operation, const std::string& name) -> std::optional<Errc> {
    if (operation == Operation::read && name.ends_with(kLogSuffix)) ++log_reads;
    return std::nullopt;
  };
  ASSERT_TRUE(truncate(2006));
  EXPECT_EQ(log_reads, 1);
  fault = nullptr;
  EXPECT_EQ(retry(7, 1), 1);

  const Bytes kept = contents(path(0));
  ASSERT_TRUE(append());
  EXPECT_TRUE(contents(path(0)) == kept);
  EXPECT_FALSE(contents(path(2006)).empty());
}

TEST_F(ReplicaTest, ADeepCutSearchesBackForAProducer) {
  ASSERT_TRUE(open());
  produce(7, 0, 6);
  append_many(1000, {.value_size = 1000});
  produce(7, 6, 20);
  ASSERT_TRUE(truncate(1006));
  EXPECT_EQ(retry(7, 1), 1);
  EXPECT_EQ(retry(7, 5), 5);
}

TEST_F(ReplicaTest, ACutAtASegmentsBaseMakesANewFile) {
  ASSERT_TRUE(open());
  append_many(3, {.value_size = 10'000});
  const Fetched being_sent = read({Offset(0), Offset(3), 100'000}).value();
  ASSERT_TRUE(truncate(0));
  ASSERT_TRUE(replicate(0, 1));
  EXPECT_TRUE(bytes_of(being_sent.batches) == appended);
}

TEST_F(ReplicaTest, ACutLeavesTheIndexesThatARebuildGives) {
  config.index_interval_bytes = 300;
  ASSERT_TRUE(open());
  append_many(40);
  ASSERT_TRUE(truncate(23));
  close();
  for (const std::string_view suffix : {kOffsetIndexSuffix, kTimeIndexSuffix}) {
    const Bytes index = contents(path(0, suffix));
    ASSERT_FALSE(index.empty());
    ASSERT_TRUE(disk().remove(path(0, suffix)));
    ASSERT_TRUE(open());
    EXPECT_EQ(contents(path(0, suffix)), index);
    close();
  }
}

TEST_F(ReplicaTest, AFullDiskRefusesACutAndTheLogGoesOn) {
  ASSERT_TRUE(open());
  append_many(5);
  fault = [](Operation operation, const std::string& name) {
    return operation == Operation::write && name.ends_with(".cut.tmp") ? std::optional(Errc::no_space)
                                                                       : std::nullopt;
  };
  EXPECT_EQ(error_of(truncate(2)), Errc::no_space);
  ASSERT_TRUE(append());
  ASSERT_TRUE(world.wait(log->sync()));
  EXPECT_EQ(read_all(), appended);
}

TEST_F(ReplicaTest, ClosesOrIsRemovedDuringACut) {
  ASSERT_TRUE(open());
  append_many(5);
  const auto synced = log->sync();
  const auto deleted = log->delete_before(Offset(1));
  const auto cut = log->truncate(Offset(3));
  close();
  EXPECT_TRUE(world.wait(synced) && world.wait(deleted) && world.wait(cut));
  ASSERT_TRUE(open());
  EXPECT_EQ(log->start_offset(), Offset(1));
  EXPECT_EQ(log->end_offset(), Offset(3));

  const auto second = log->truncate(Offset(2));
  ASSERT_TRUE(world.wait(log->remove()));
  EXPECT_TRUE(second.ready());
  EXPECT_FALSE(disk().exists(folder));
}

TEST_F(ReplicaTest, RefusesOffsetsOutsideTheLog) {
  ASSERT_TRUE(open());
  append_many(5);
  ASSERT_TRUE(delete_before(2));
  EXPECT_TRUE(delete_before(1));
  EXPECT_EQ(error_of(delete_before(6)), Errc::offset_out_of_range);
  EXPECT_EQ(error_of(truncate(1)), Errc::offset_out_of_range);
  EXPECT_EQ(error_of(truncate(5)), Errc::offset_out_of_range);
  EXPECT_EQ(error_of(read({Offset(1), Offset(5), 1000})), Errc::offset_out_of_range);
}

TEST_F(ReplicaTest, RefusesADamagedStartState) {
  ASSERT_TRUE(open());
  produce(7, 0, 4);
  ASSERT_TRUE(delete_before(3));
  const Bytes state = log->state_at_start();
  const auto restart = [&](int64_t start, const Bytes& bytes) {
    return error_of(world.wait(log->restart_at(Offset(start), bytes)));
  };
  EXPECT_EQ(restart(-1, state), Errc::malformed);
  EXPECT_EQ(restart(2, state), Errc::malformed);
  for (size_t size = 0; size < state.size(); ++size) {
    Bytes part = to_bytes(ByteView(state).first(size));
    EXPECT_EQ(restart(3, part), Errc::malformed);
    append_big_endian(part, crc32c(part));
    if (part != state) EXPECT_EQ(restart(3, part), Errc::malformed);
  }
  EXPECT_EQ(append()->base_offset, Offset(4));
}

TEST_F(ReplicaTest, SavesTheHighWatermarkAndNeverAboveACut) {
  ASSERT_TRUE(open());
  append_many(9);
  log->maintain(world.wall_ms(), Offset(7));
  EXPECT_EQ(log->stored_high_watermark(), Offset(0));
  close();
  ASSERT_TRUE(open());
  EXPECT_EQ(log->stored_high_watermark(), Offset(7));
  ASSERT_TRUE(truncate(4));
  append_many(5);
  close();
  ASSERT_TRUE(open());
  EXPECT_EQ(log->stored_high_watermark(), Offset(4));
}

}  // namespace
}  // namespace millrace::storage
