#include "fixture.h"

namespace millrace::storage {
namespace {

using Recovery = LogTest;

TEST_F(Recovery, AfterACleanCloseReadsOnlyTheCheckpointAndWritesNothing) {
  config.segment_bytes = 10'000;
  ASSERT_TRUE(open());
  append_many(200);
  close();
  EXPECT_EQ(disk().open_files(), 0);
  disk().lose_power();
  counts.clear();
  ASSERT_TRUE(open());
  EXPECT_EQ(log->end_offset(), Offset(200));
  EXPECT_FALSE(log->needs_maintenance());
  close();
  counts.erase(Operation::open);
  EXPECT_EQ(counts, (std::map<Operation, int>{{Operation::read, 1}}));
}

TEST(TornTail, IsCutWhereverItEnds) {
  const size_t size = make_batch().size();
  for (size_t kept = 2 * size; kept < 3 * size; kept += 7) {
    Rig rig;
    ASSERT_TRUE(rig.open());
    rig.append_many(3);
    rig.kill();
    ASSERT_TRUE(rig.file(rig.path(0))->truncate(kept));
    ASSERT_TRUE(rig.open());
    EXPECT_EQ(rig.log->end_offset(), Offset(2));
    EXPECT_EQ(rig.contents(rig.path(0)).size(), 2 * size);
  }
}

TEST_F(Recovery, AShortOrMissingSegmentBeforeTheRecoveryPointIsDamageAndNothingIsCut) {
  ASSERT_TRUE(open());
  append_many(10);
  pass(32);
  kill();
  const size_t size = make_batch().size();
  ASSERT_TRUE(file(path(0))->truncate(3 * size + 20));
  EXPECT_EQ(error_of(closed_end_offset(disk(), folder)), Errc::corrupt_file);
  ASSERT_TRUE(open());
  EXPECT_EQ(log->damage(), (std::vector<Damage>{{Offset(3), Offset(10)}}));
  EXPECT_EQ(append()->base_offset, Offset(10));
  EXPECT_EQ(contents(path(0)).size(), 3 * size + 20);
  kill();
  ASSERT_TRUE(disk().remove(path(0)));
  ASSERT_TRUE(open());
  EXPECT_EQ(log->damage(), (std::vector<Damage>{{Offset(0), Offset(10)}}));
  EXPECT_EQ(read({Offset(10), Offset(11), 0, true})->next_offset, Offset(11));
}

TEST(Damage, BeforeTheRecoveryPointIsNamedByEveryReadAndNeverCut) {
  const size_t size = make_batch().size();
  for (const size_t field :
       {records::field::kBaseOffset + 7, records::field::kLength, records::field::kMagic, size - 1}) {
    Rig rig;
    ASSERT_TRUE(rig.open());
    rig.append_many(10);
    rig.close();
    rig.flip_byte(rig.path(0), 4 * size + field);
    ASSERT_TRUE(rig.open());
    for (int attempt = 0; attempt < 2; ++attempt) {
      const Error error = rig.read_all().error();
      EXPECT_EQ(error.code, Errc::corrupt_file);
      EXPECT_TRUE(
          error.message.starts_with(fmt::format("{} is damaged at position {}", rig.path(0), 4 * size)));
    }
    EXPECT_EQ(rig.contents(rig.path(0)).size(), 10 * size);
  }
}

TEST_F(Recovery, ADamagedCheckpointIsAnErrorAndItsRemedyWorks) {
  config.segment_bytes = 1000;
  ASSERT_TRUE(open());
  append_many(20);
  close();
  flip_byte(checkpoint_path(folder), 30);
  EXPECT_EQ(error_of(open()), Errc::corrupt_file);
  ASSERT_TRUE(disk().remove(checkpoint_path(folder)));
  ASSERT_TRUE(open());
  EXPECT_EQ(read_all().value(), appended);
}

TEST_F(Recovery, IndexesAreKafkasAndAreRebuiltWhenMissingOrDamaged) {
  const auto size = static_cast<uint32_t>(make_batch({.records = 2}).size());
  config.index_interval_bytes = static_cast<int32_t>(size);
  config.segment_bytes = static_cast<int32_t>(6 * size);
  ASSERT_TRUE(open());
  append_many(7, {.records = 2});
  close();
  Bytes offsets;
  for (const uint32_t field : {5U, 2 * size, 9U, 4 * size}) append_big_endian(offsets, field);
  Bytes times;
  for (const int32_t offset : {5, 9, 11}) {
    append_big_endian(times, kStartMs + offset);
    append_big_endian(times, offset);
  }
  EXPECT_EQ(contents(path(0, kOffsetIndexSuffix)), offsets);
  EXPECT_EQ(contents(path(0, kTimeIndexSuffix)), times);

  config.index_interval_bytes = 1;
  ASSERT_TRUE(disk().remove(path(0, kTimeIndexSuffix)));
  flip_byte(path(0, kOffsetIndexSuffix), 7);
  ASSERT_TRUE(open());
  EXPECT_EQ(contents(path(0, kTimeIndexSuffix)), times);
  EXPECT_EQ(read({Offset(6), Offset(14), 0, true})->next_offset, Offset(8));
  EXPECT_EQ(contents(path(0, kOffsetIndexSuffix)), offsets);
}

using Folders = LogTest;

TEST_F(Folders, ManyAreCreatedDurablyWithOneSyncEach) {
  std::vector<LogSpec> specs;
  specs.reserve(50);
  for (int i = 0; i < 50; ++i) specs.push_back({"/data/" + folder_name("a-b", i), kTopic, config});
  counts.clear();
  for (const auto& opened : open_logs(disk(), world, specs)) EXPECT_TRUE(opened);
  EXPECT_EQ(counts[Operation::sync] + counts[Operation::sync_folder], 51);
  EXPECT_EQ(disk().open_files(), 0);
  disk().lose_power();
  for (const LogSpec& spec : specs) EXPECT_EQ(read_topic_id(disk(), spec.folder).value(), kTopic);
}

TEST_F(Folders, NamesParseOnlyInTheirOneSpelling) {
  EXPECT_EQ(parse_folder_name("a-b-12")->topic, "a-b");
  EXPECT_EQ(parse_folder_name("a--1")->topic, "a-");
  for (const char* name : {"a", "-1", "a-", "a-01", "a-1x", "a-99999999999"})
    EXPECT_FALSE(parse_folder_name(name));
}

TEST_F(Folders, AnotherTopicsDataOrNobodysIsNotReused) {
  ASSERT_TRUE(open());
  append_many(1);
  kill();
  EXPECT_EQ(error_of(open_log(disk(), world, {folder, TopicId{{9}}, config})), Errc::already_exists);
  ASSERT_TRUE(disk().remove(folder + "/topic-id.v1." + kTopic.to_string()));
  EXPECT_EQ(error_of(open()), Errc::already_exists);
  EXPECT_EQ(contents(path(0)), appended);
}

TEST_F(Folders, ARemovalThatIsCutShortLeavesARecognisedLeftover) {
  ASSERT_TRUE(open());
  close();
  fail_once(Operation::remove, Errc::io_failure, 1);
  EXPECT_FALSE(remove_log_folder(disk(), folder));
  disk().lose_power();
  const auto entries = disk().list("/data").value();
  ASSERT_EQ(entries.size(), 1);
  EXPECT_TRUE(is_removal_leftover(entries[0].name));
  EXPECT_FALSE(parse_folder_name(entries[0].name));
  EXPECT_FALSE(is_removal_leftover("notes.removed"));
}

TEST_F(Folders, RemovalWaitsForWorkInFlight) {
  ASSERT_TRUE(open());
  append_many(3);
  const auto sync = log->sync();
  append_many(3);
  const auto later_sync = log->sync();
  ASSERT_TRUE(world.wait(log->remove()));
  EXPECT_TRUE(sync.ready() && later_sync.ready());
  EXPECT_EQ(error_of(append()), Errc::not_leader);
  world.settle();
  EXPECT_TRUE(disk().list("/data")->empty());
  EXPECT_EQ(disk().open_files(), 0);
}

TEST(Destruction, AtAnyMomentAnswersEveryFuture) {
  for (int microseconds = 0; microseconds < 2000; microseconds += 100) {
    Rig rig;
    ASSERT_TRUE(rig.open());
    rig.append_many(3);
    const auto sync = rig.log->sync();
    const auto read = rig.log->read({Offset(0), Offset(3), 1000});
    const auto search = rig.log->offset_for_time(0, Offset(3));
    const auto closed = rig.log->close();
    rig.world.run_for(std::chrono::microseconds(microseconds));
    rig.log.reset();
    rig.world.settle();
    EXPECT_TRUE(sync.ready() && read.ready() && search.ready() && closed.ready());
    EXPECT_EQ(rig.disk().open_files(), 0);
  }
}

}  // namespace
}  // namespace millrace::storage
