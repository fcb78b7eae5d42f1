#include "fixture.h"
#include "storage/log_contents.h"
#include "storage/page_budget.h"
#include "storage/segment_cache.h"
#include "storage/write_behind.h"

namespace millrace::storage {
namespace {

constexpr size_t kMiB = 1 << 20;

using Retention = LogTest;

TEST_F(Retention, BySizeKeepsAtLeastTheLimitAndStaysBelowTheHighWatermark) {
  const auto size = static_cast<int32_t>(make_batch().size());
  config.segment_bytes = 2 * size;
  config.retention_bytes = 3 * size;
  config.deletes = false;
  ASSERT_TRUE(open());
  append_many(10);
  maintain();
  EXPECT_EQ(log->start_offset(), Offset(0));

  config.deletes = true;
  log->configure(config);
  log->maintain(world.wall_ms(), Offset(3));
  world.settle();
  EXPECT_EQ(log->start_offset(), Offset(2));
  maintain();
  EXPECT_EQ(log->start_offset(), Offset(6));
  EXPECT_EQ(log->size_bytes(), 4 * size);
  for (const auto suffix : {kLogSuffix, kOffsetIndexSuffix, kTimeIndexSuffix}) {
    EXPECT_FALSE(disk().exists(path(4, suffix)));
    EXPECT_TRUE(disk().exists(path(6, suffix)));
  }
}

TEST_F(Retention, ByTimeEmptiesAQuietLogAndKeepsItsOffsets) {
  config.retention_ms = 10'000;
  ASSERT_TRUE(open());
  append_many(3);
  pass(8);
  EXPECT_EQ(log->start_offset(), Offset(0));
  pass(4);
  EXPECT_EQ(log->size_bytes(), 0);
  lose_power();
  ASSERT_TRUE(open());
  EXPECT_EQ(log->start_offset(), Offset(3));
  EXPECT_EQ(append()->base_offset, Offset(3));
}

TEST_F(Retention, FreesAFullDiskByGivingUpIndexesFirst) {
  config.segment_bytes = 200;
  ASSERT_TRUE(open());
  append_many(3);
  world.settle();
  fault = [&](Operation operation, const std::string&) {
    const bool full = disk().exists(path(0, kTimeIndexSuffix));
    return full && operation == Operation::write ? std::optional(Errc::no_space) : std::nullopt;
  };
  pass(32);
  EXPECT_EQ(log->failure(), nullptr);
  config.retention_bytes = 1;
  log->configure(config);
  maintain();
  EXPECT_EQ(log->start_offset(), Offset(2));
}

using Upkeep = LogTest;

TEST_F(Upkeep, AnIdleLogIsDurableAndHoldsNoDescriptor) {
  ASSERT_TRUE(open());
  append_many(100);
  EXPECT_EQ(disk().open_files(), 1);
  pass(65);
  EXPECT_FALSE(log->needs_maintenance());
  EXPECT_EQ(log->synced_offset(), Offset(100));
  EXPECT_EQ(disk().open_files(), 0);
  append_many(100);
  EXPECT_EQ(read_all().value(), appended);
}

TEST_F(Upkeep, FlushMsSyncsOldData) {
  config.flush_ms = 3000;
  ASSERT_TRUE(open());
  append_many(1);
  pass(2);
  EXPECT_EQ(log->synced_offset(), Offset(0));
  pass(1);
  EXPECT_EQ(log->synced_offset(), Offset(1));
}

TEST(FileCache, ADirtyFileIsSyncedBeforeItCloses) {
  Rig rig(1, {.open_files = 1});
  ASSERT_TRUE(rig.open());
  rig.append_many(1);
  const std::unique_ptr<Log> first = std::move(rig.log);
  rig.folder = "/data/events-1";
  ASSERT_TRUE(rig.open());
  rig.append_many(1);
  EXPECT_EQ(rig.disk().open_files(), 2);
  rig.world.settle();
  EXPECT_EQ(rig.disk().open_files(), 1);
  EXPECT_EQ(first->synced_offset(), Offset(1));
  EXPECT_EQ(rig.log->synced_offset(), Offset(0));
}

TEST(FileCache, AWriterWaitsWhileOthersAwaitTheirSync) {
  Rig rig(1, {.open_files = 1});
  std::vector<std::unique_ptr<Log>> written;
  for (const std::string folder : {"/data/events-0", "/data/events-1"}) {
    rig.folder = folder;
    ASSERT_TRUE(rig.open());
    EXPECT_FALSE(rig.log->wait_for_descriptor());
    rig.append_many(1);
    written.push_back(std::move(rig.log));
  }
  rig.folder = "/data/events-2";
  ASSERT_TRUE(rig.open());
  auto turn = rig.log->wait_for_descriptor();
  ASSERT_TRUE(turn);
  EXPECT_EQ(written[0]->synced_offset(), Offset(0));
  rig.world.wait(std::move(*turn));
  EXPECT_EQ(written[0]->synced_offset(), Offset(1));
}

TEST_F(Upkeep, WantOfADescriptorOnlyDelaysASync) {
  ASSERT_TRUE(open());
  append_many(1);
  fail_once(Operation::sync_folder, Errc::no_descriptors);
  ASSERT_TRUE(world.wait(log->sync()));
  lose_power();
  ASSERT_TRUE(open());
  EXPECT_EQ(read_all().value(), appended);
}

TEST(FileCache, OlderIndexesLeaveMemoryPastTheLimit) {
  Segment older(Offset(0), 0);
  Segment newer(Offset(0), 0);
  SegmentCache cache(10, 12);
  for (Segment* segment : {&older, &newer}) {
    segment->offsets.add(uint32_t{1}, 1);
    segment->offsets.mark_written(*segment->offsets.next_chunk(false));
    cache.use(*segment);
  }
  EXPECT_EQ(older.offsets.held().size(), 0);
  EXPECT_EQ(newer.offsets.held().size(), 8);
}

TEST(Pages, TheOldestGoFirstUnlessAReaderNeedsThem) {
  // A chunk is written out once, and once more when it is released.
  Rig rig(1, {.cache_bytes = 4 * kMiB});
  ASSERT_TRUE(rig.open());
  const auto write_chunk = [&] {
    rig.append_many(4, {.value_size = kMiB});
    rig.world.settle();
  };
  write_chunk();
  EXPECT_EQ(rig.counts[Operation::write_behind], 1);
  write_chunk();
  EXPECT_EQ(rig.counts[Operation::write_behind], 3);
  ASSERT_TRUE(rig.read({Offset(4), Offset(8), 0, true}));
  write_chunk();
  EXPECT_EQ(rig.counts[Operation::write_behind], 4);
  rig.pass(11);
  EXPECT_EQ(rig.counts[Operation::write_behind], 5);
}

TEST(Pages, AreNeverReleasedWithoutALimit) {
  int releases = 0;
  const auto release = std::make_shared<PageBudget::Release>([&](uint64_t) { return ++releases > 0; });
  PageBudget budget(-1);
  budget.add(release, 100, 100);
  EXPECT_EQ(releases, 0);
  budget.set_limit(0);
  budget.add(release, 200, 100);
  EXPECT_EQ(releases, 1);
}

TEST(Preallocation, FollowsTheRateAndStopsAtTheSegmentsEnd) {
  LogContents contents;
  contents.config.segment_bytes = 10 * kMiB;
  Segment& segment = *contents.segments.emplace_back(std::make_unique<Segment>(Offset(0), 4096));
  segment.writable = true;
  WriteBehind planner(contents, {});
  const auto reserved_after = [&](uint32_t size) -> uint64_t {
    segment.size = size;
    DiskJob job;
    planner.plan(job);
    return job.preallocation ? job.preallocation->position + job.preallocation->size : 0;
  };
  EXPECT_EQ(reserved_after(1000), 0);
  EXPECT_EQ(reserved_after(kMiB), 2 * kMiB);
  for (const int second : {1, 2}) planner.age(io::Instant(std::chrono::seconds(second)));
  EXPECT_EQ(reserved_after(3 * kMiB), 5 * kMiB);
  EXPECT_EQ(reserved_after(8 * kMiB), 10 * kMiB);
  EXPECT_FALSE(planner.due());
}

}  // namespace
}  // namespace millrace::storage
