#include <set>

#include "fixture.h"
#include "records/control.h"
#include "storage/offline/repair.h"

namespace millrace::storage::offline {
namespace {

// Batches of one record each, four to a segment. Offsets from 6 on are of a second leader epoch.
struct StoppedLog : Rig {
  static constexpr int64_t kCount = 12;

  explicit StoppedLog(uint64_t seed = 1) : Rig(seed) {
    config.segment_bytes = static_cast<int32_t>(4 * batch_size);
    config.index_interval_bytes = 200;
    EXPECT_TRUE(open());
    for (int i = 0; i < kCount; ++i) {
      if (i == 6) epoch = LeaderEpoch(1);
      log->begin_epoch(epoch);
      EXPECT_TRUE(append({.timestamp = kStartMs + i, .producer = 7, .sequence = i}));
    }
    close();
  }

  void damage(int64_t offset, size_t field = 70) {
    overwrite(path(offset / 4 * 4), static_cast<size_t>(offset % 4) * batch_size + field);
  }
  void damage_checkpoint() { overwrite(checkpoint_path(folder), 20); }
  void overwrite(const std::string& name, size_t position) {
    flip_byte(name, position);
    ASSERT_TRUE(file(name)->sync());
  }

  Result<std::vector<std::string>> mend(Replicas replicas) {
    MILLRACE_TRY_VALUE(found, inspect(disk(), folder));
    return repair(disk(), RepairPlan(std::move(found), replicas), kStartMs);
  }

  // The offsets that a follower would be given as they were written. Leaves the log open.
  std::set<int64_t> intact_offsets() {
    std::set<int64_t> offsets;
    EXPECT_TRUE(open());
    for (Offset from = log->start_offset(); log && from < log->end_offset();) {
      const Result<Fetched> fetched = read({from, log->end_offset(), 20'000, true, true});
      if (!fetched) {
        ADD_FAILURE() << fetched.error().message;
        break;
      }
      const Bytes bytes = bytes_of(fetched->batches);
      for (const records::BatchView batch : records::Batches(bytes)) {
        const auto at = static_cast<size_t>(batch.base_offset().value) * batch_size;
        if (batch.record_count() == 0) continue;
        EXPECT_TRUE(std::ranges::equal(batch.bytes(), ByteView(appended).subspan(at, batch_size)));
        offsets.insert(batch.base_offset().value);
      }
      from = fetched->next_offset;
    }
    return offsets;
  }

  static std::set<int64_t> all_but(const std::set<int64_t>& lost) {
    std::set<int64_t> offsets;
    for (int64_t offset = 0; offset < kCount; ++offset) {
      if (!lost.contains(offset)) offsets.insert(offset);
    }
    return offsets;
  }

  bool was_set_aside(ByteView bytes) {
    return std::ranges::any_of(disk().names_in(folder + "/set-aside"), [&](const std::string& name) {
      const Bytes kept = contents(folder + "/set-aside/" + name);
      return !std::ranges::search(kept, bytes).empty();
    });
  }

  size_t batch_size = make_batch({.producer = 7}).size();
};

class OfflineTest : public testing::Test, public StoppedLog {};

TEST_F(OfflineTest, InspectingChangesNothing) {
  damage(5);
  ASSERT_TRUE(disk().remove(path(0, kOffsetIndexSuffix)));
  counts.clear();
  const uint64_t names = disk().name_changes();
  const Inspection found = inspect(disk(), folder).value();
  EXPECT_EQ(found.segments[0].bad_indexes, std::vector{IndexKind::offsets});
  EXPECT_EQ(Damage(found.segments[1].flaws.at(0)), (Damage{Offset(5), Offset(6)}));
  EXPECT_EQ(counts[Operation::write] + counts[Operation::truncate], 0);
  EXPECT_EQ(disk().name_changes(), names);
}

TEST(Offline, AFlippedHeaderByteCostsOnlyItsBatch) {
  for (const bool has_checkpoint : {true, false}) {
    for (const int64_t offset : {0, 3, 4, 9}) {
      for (size_t field = 0; field <= records::field::kRecordCount; field += field < 28 ? 1 : 8) {
        SCOPED_TRACE(fmt::format("checkpoint {}, offset {}, byte {}", has_checkpoint, offset, field));
        StoppedLog stopped;
        stopped.damage(offset, field);
        if (!has_checkpoint) stopped.damage_checkpoint();
        ASSERT_TRUE(stopped.mend(Replicas::only_this));
        ASSERT_TRUE(inspect(stopped.disk(), stopped.folder).value().is_sound());
        ASSERT_EQ(stopped.intact_offsets(), StoppedLog::all_but({offset}));
        EXPECT_EQ(stopped.log->end_offset(), Offset(StoppedLog::kCount));
        EXPECT_EQ(stopped.log->end_of_epoch(LeaderEpoch(0)).end_offset, Offset(6));
      }
    }
  }
}

TEST_F(OfflineTest, OneOfSeveralReplicasGoesOnSayingThatItLacksTheOffsets) {
  ASSERT_TRUE(disk().remove(path(4)));
  ASSERT_TRUE(mend(Replicas::several));
  EXPECT_FALSE(RepairPlan(inspect(disk(), folder).value(), Replicas::several).changes_anything());
  EXPECT_EQ(intact_offsets(), all_but({4, 5, 6, 7}));
  ASSERT_FALSE(log->damage().empty());
  EXPECT_EQ(log->damage().front().from, Offset(4));
  EXPECT_EQ(log->damage().back().to, Offset(8));
  EXPECT_EQ(error_of(read({Offset(5), log->end_offset(), 20'000, true})), Errc::corrupt_file);
  EXPECT_TRUE(world.wait(log->copy({Offset(6), Offset(8), LeaderEpoch(1)})).value().missing);
  close();

  ASSERT_TRUE(mend(Replicas::only_this));
  EXPECT_EQ(intact_offsets(), all_but({4, 5, 6, 7}));
  EXPECT_TRUE(log->damage().empty());
}

TEST_F(OfflineTest, OffsetsThatAReplicaMayStillSupplyAreKeptForTheirRetention) {
  damage(3);
  ASSERT_TRUE(mend(Replicas::several));
  config.retention_ms = 1000;
  ASSERT_TRUE(open());
  for (const auto& [newest_expired, start] : {std::pair(2, 0), std::pair(3, 4)}) {
    log->maintain(kStartMs + newest_expired + config.retention_ms + 1, log->end_offset());
    world.settle();
    EXPECT_EQ(log->start_offset(), Offset(start));
  }
}

TEST_F(OfflineTest, OneOfSeveralReplicasNeverGuessesAnEpoch) {
  damage(2);
  damage(6);
  damage_checkpoint();
  const Bytes last_segment = contents(path(8));
  const RepairPlan plan(inspect(disk(), folder).value(), Replicas::several);
  EXPECT_EQ(plan.cut_at(), Offset(6));
  EXPECT_TRUE(plan.may_shorten());
  ASSERT_TRUE(repair(disk(), plan, kStartMs));
  EXPECT_EQ(intact_offsets(), (std::set<int64_t>{0, 1, 3, 4, 5}));
  EXPECT_EQ(log->end_offset(), Offset(6));
  EXPECT_EQ(log->damage(), (std::vector<Damage>{{Offset(2), Offset(3), true}}));
  EXPECT_TRUE(was_set_aside(last_segment));
}

TEST_F(OfflineTest, ARebuiltCheckpointKnowsTheProducers) {
  damage_checkpoint();
  ASSERT_TRUE(mend(Replicas::several));
  ASSERT_TRUE(open());
  EXPECT_TRUE(append({.producer = 7, .sequence = 11}).value().duplicate);
  EXPECT_EQ(append({.producer = 7, .sequence = 12}).value().base_offset, Offset(12));
}

TEST_F(OfflineTest, ABatchInsideATornRecordIsNotBelieved) {
  const SharedBytes inner = as_sent({make_batch()}, Offset(40), epoch);
  records::BatchBuilder builder({});
  builder.add(kStartMs, std::nullopt, inner.view());
  const SharedBytes outer = as_sent({builder.build()}, Offset(kCount), epoch);
  ASSERT_TRUE(file(path(8))->write_at(4 * batch_size, outer.view().first(outer.size() - 1)));
  ASSERT_TRUE(mend(Replicas::only_this));
  EXPECT_EQ(intact_offsets(), all_but({}));
  EXPECT_EQ(log->end_offset(), Offset(kCount));
}

TEST_F(OfflineTest, GapsThatCompactionLeftAreNoDamage) {
  ASSERT_TRUE(open());
  for (const int64_t offset : {20, 30, 31, 40, 50, 60})
    ASSERT_TRUE(log->append_replicated(as_sent({make_batch()}, Offset(offset), epoch), Offset(100)));
  close();
  EXPECT_TRUE(inspect(disk(), folder).value().is_sound());
  damage_checkpoint();
  const Inspection found = inspect(disk(), folder).value();
  EXPECT_TRUE(std::ranges::all_of(found.segments, &SegmentFindings::is_sound));
  ASSERT_TRUE(mend(Replicas::several));
  EXPECT_TRUE(inspect(disk(), folder).value().is_sound());
  ASSERT_TRUE(open());
  EXPECT_EQ(log->end_offset(), Offset(61));
}

// Producer 7 writes a record at each even offset, and aborts and commits by turns at each odd one.
struct TransactedLog : Rig {
  static constexpr size_t kCount = 8;

  TransactedLog() {
    EXPECT_TRUE(open());
    for (int32_t sequence = 0; positions.size() < kCount; ++sequence) {
      records::BatchBuilder data({.producer_id = ProducerId(7),
                                  .producer_epoch = 0,
                                  .base_sequence = sequence,
                                  .transactional = true});
      write(data.add(kStartMs, std::nullopt, as_bytes("value")).build());
      write(records::marker_batch({ProducerId(7), 0, 3, sequence % 2 == 1}, kStartMs));
    }
    close();
  }

  void write(const SharedBytes& batch) {
    positions.push_back(log->size_bytes());
    ASSERT_TRUE(log->stage(batch, epoch) && log->write_staged());
  }

  // A letter for each batch: data, abort, commit or empty.
  std::string kinds() {
    std::string letters;
    const Bytes bytes = read_all().value();
    for (const records::BatchView batch : records::Batches(bytes)) {
      const auto marker = records::read_marker(batch);
      if (marker) letters += marker->commits ? 'c' : 'a';
      if (!marker) letters += batch.record_count() == 0 ? 'e' : 'd';
    }
    return letters;
  }

  std::vector<size_t> positions;
};

TEST(Offline, TheOnlyReplicaGetsBackTheMarkersThatItsCheckpointKnows) {
  TransactedLog stopped;
  for (const size_t offset : {1U, 2U, 5U, 7U})
    stopped.flip_byte(stopped.path(0), stopped.positions[offset] + 65);
  const RepairPlan plan(inspect(stopped.disk(), stopped.folder).value(), Replicas::only_this);
  ASSERT_TRUE(repair(stopped.disk(), plan, kStartMs));
  EXPECT_TRUE(inspect(stopped.disk(), stopped.folder).value().is_sound());
  ASSERT_TRUE(stopped.open());
  EXPECT_EQ(stopped.kinds(), "daecdadc");
  EXPECT_EQ(stopped.log->stable_offset(Offset(8)), Offset(8));
}

TEST(Offline, ARebuiltCheckpointKnowsTheTransactions) {
  TransactedLog stopped;
  stopped.flip_byte(checkpoint_path(stopped.folder), 20);
  const RepairPlan plan(inspect(stopped.disk(), stopped.folder).value(), Replicas::several);
  ASSERT_TRUE(repair(stopped.disk(), plan, kStartMs));
  ASSERT_TRUE(stopped.open());
  EXPECT_EQ(stopped.log->stable_offset(Offset(8)), Offset(8));
  EXPECT_EQ(stopped.log->aborted_between(Offset(0), Offset(8)),
            (std::vector<AbortedTransaction>{{ProducerId(7), Offset(0), Offset(1)},
                                             {ProducerId(7), Offset(4), Offset(5)}}));
}

TEST(Offline, OneOfSeveralReplicasNeverGuessesHowATransactionEnded) {
  TransactedLog stopped;
  stopped.flip_byte(stopped.path(0), stopped.positions[5] + 65);
  stopped.flip_byte(checkpoint_path(stopped.folder), 20);
  const RepairPlan plan(inspect(stopped.disk(), stopped.folder).value(), Replicas::several);
  ASSERT_TRUE(repair(stopped.disk(), plan, kStartMs));
  ASSERT_TRUE(stopped.open());
  EXPECT_EQ(stopped.kinds(), "dadcd");
  EXPECT_EQ(stopped.log->stable_offset(Offset(5)), Offset(4));
}

// Stops the repair at its `step`-th change to the disk; false if it had fewer.
bool crash_and_repair_again(int step, bool has_checkpoint, bool loses_power, Replicas replicas) {
  StoppedLog stopped(static_cast<uint64_t>(step) + 1);
  stopped.damage(1);
  stopped.damage(9);
  stopped.overwrite(stopped.path(4, kTimeIndexSuffix), 3);
  const Bytes torn(90, 0xab);
  EXPECT_TRUE(stopped.file(stopped.path(8))->write_at(4 * stopped.batch_size, torn));
  EXPECT_TRUE(stopped.file(stopped.path(8))->sync());
  if (!has_checkpoint) stopped.damage_checkpoint();
  const Bytes first = stopped.contents(stopped.path(0));

  int left = step;
  stopped.fault = [&](Operation operation, const std::string&) -> std::optional<Errc> {
    const bool changes = operation != Operation::read && operation != Operation::open;
    return changes && left-- <= 0 ? std::optional(Errc::io_failure) : std::nullopt;
  };
  const bool finished = stopped.mend(replicas).has_value();
  stopped.fault = nullptr;
  if (loses_power) stopped.disk().lose_power();

  if (!finished) EXPECT_TRUE(stopped.mend(replicas));
  EXPECT_TRUE(stopped.was_set_aside(ByteView(first).subspan(stopped.batch_size, stopped.batch_size)));
  EXPECT_TRUE(stopped.was_set_aside(torn));
  EXPECT_FALSE(RepairPlan(inspect(stopped.disk(), stopped.folder).value(), replicas).changes_anything());
  EXPECT_EQ(stopped.intact_offsets(), StoppedLog::all_but({1, 9}));
  EXPECT_EQ(stopped.log->damage().size(), replicas == Replicas::several ? 2U : 0U);
  return !finished;
}

TEST(Offline, ARepairThatStopsAtAnyStepLosesNothing) {
  for (const Replicas replicas : {Replicas::only_this, Replicas::several}) {
    for (const bool has_checkpoint : {true, false}) {
      for (const bool loses_power : {true, false}) {
        int step = 0;
        for (bool stopped = true; stopped && !HasFailure(); ++step) {
          SCOPED_TRACE(
              fmt::format("step {}, checkpoint {}, power loss {}", step, has_checkpoint, loses_power));
          stopped = crash_and_repair_again(step, has_checkpoint, loses_power, replicas);
        }
        EXPECT_GT(step, 20);
      }
    }
  }
}

}  // namespace
}  // namespace millrace::storage::offline
