#include "fixture.h"

namespace millrace::storage {
namespace {

constexpr int64_t kMinuteMs = 60'000;

struct TrimRig : Rig {
  TrimRig() { config.retention_ms = -1; }

  // These two derive the roll limits as a topic's settings do.
  void limit_time(int64_t ms) {
    config.retention_ms = ms;
    config.segment_ms = ms / 10;
    config.trims_by_time = true;
    log->configure(config);
  }
  void limit_size(int64_t bytes) {
    config.retention_bytes = bytes;
    config.roll_bytes = static_cast<int32_t>(std::max<int64_t>(bytes / 10, 1 << 20));
    config.trims_by_size = true;
    log->configure(config);
  }

  void append_now() { ASSERT_TRUE(append({.value_size = 930, .timestamp = world.wall_ms()})); }
  void fill(int batches, int64_t interval_ms = 0) {
    for (int i = 0; i < batches; ++i) {
      append_now();
      world.run_for(io::Millis(interval_ms));
    }
  }

  void check_retention(Offset high_watermark) {
    log->maintain(world.wall_ms(), high_watermark);
    if (log->needs_trim(high_watermark)) {
      const Result<> trimmed = world.wait(log->trim(high_watermark));
      ASSERT_TRUE(trimmed) << trimmed.error().message;
    }
    world.settle();
  }
  void check_retention() { check_retention(log->end_offset()); }

  uint64_t bytes_on_disk() {
    uint64_t bytes = 0;
    for (const std::string& name : disk().names_in(folder))
      if (name.find(kLogSuffix) != std::string::npos) bytes += disk().peek(folder + "/" + name)->bytes.size();
    return bytes;
  }

  void expect_the_newest() {
    const ByteView kept =
        ByteView(appended).subspan(static_cast<size_t>(log->start_offset().value * kBatchBytes));
    EXPECT_EQ(read_all().value(), to_bytes(kept));
  }

  int64_t time_of(Offset offset) const {
    return records::BatchView(ByteView(appended).subspan(static_cast<size_t>(offset.value * kBatchBytes)))
        .max_timestamp();
  }

  static constexpr int64_t kBatchBytes = 1000;
};

class Trim : public testing::Test, public TrimRig {
  void SetUp() override { ASSERT_TRUE(open()); }
};

TEST_F(Trim, ALoweredSizeGivesBackTheSpaceOfTheOnlySegment) {
  fill(100);
  ASSERT_EQ(log->size_bytes(), 100 * kBatchBytes);
  limit_size(95 * kBatchBytes);
  EXPECT_FALSE(log->needs_trim(log->end_offset()));
  limit_size(20 * kBatchBytes);
  check_retention();
  EXPECT_EQ(log->start_offset(), Offset(80));
  EXPECT_EQ(bytes_on_disk(), 20 * kBatchBytes);
  EXPECT_FALSE(log->needs_trim(log->end_offset()));
  fill(1);
  close();
  ASSERT_TRUE(open());
  expect_the_newest();
}

TEST_F(Trim, NeverPassesTheHighWatermark) {
  fill(100, 1000);
  limit_size(kBatchBytes);
  limit_time(1000);
  check_retention(Offset(0));
  EXPECT_EQ(log->start_offset(), Offset(0));
  check_retention(Offset(60));
  EXPECT_EQ(log->start_offset(), Offset(60));
  expect_the_newest();
}

TEST_F(Trim, DamageGoesWithTheBatchAfterItAndNoSooner) {
  fill(100);
  disk().flip_bit(path(0), 50 * kBatchBytes + 100);
  ASSERT_TRUE(world.wait(log->scrub(Offset(0), UINT32_MAX)));
  ASSERT_EQ(log->damage().size(), 1);
  limit_size(70 * kBatchBytes);
  check_retention();
  EXPECT_EQ(log->start_offset(), Offset(0));
  limit_size(20 * kBatchBytes);
  check_retention();
  EXPECT_EQ(log->start_offset(), Offset(80));
  EXPECT_EQ(bytes_on_disk(), 20 * kBatchBytes);
  expect_the_newest();
}

TEST_F(Trim, LeavesSegmentsWholeWhereTheirSizeWasChosen) {
  fill(100, 1000);
  config.retention_bytes = 10 * kBatchBytes;
  config.retention_ms = 10'000;
  log->configure(config);
  check_retention();
  EXPECT_EQ(log->start_offset(), Offset(0));
}

TEST_F(Trim, ALoweredTimeRewritesTheFileOnceForEachTenthOfTheLimit) {
  fill(100, kMinuteMs);
  limit_time(80 * kMinuteMs + 30'000);
  check_retention();
  EXPECT_EQ(log->start_offset(), Offset(20));
  EXPECT_EQ(bytes_on_disk(), 80 * kBatchBytes);
  for (int minute = 0; minute < 8; ++minute) {
    world.run_for(io::Millis(kMinuteMs));
    EXPECT_FALSE(log->needs_trim(log->end_offset()));
  }
  world.run_for(io::Millis(kMinuteMs));
  check_retention();
  EXPECT_EQ(log->start_offset(), Offset(29));
  EXPECT_EQ(bytes_on_disk(), 71 * kBatchBytes);
  expect_the_newest();
}

TEST_F(Trim, BehindACreepingHighWatermarkItRewritesOnlyForHalfTheFile) {
  fill(100);
  limit_size(10 * kBatchBytes);
  for (int64_t high_watermark = 10; high_watermark <= 70; high_watermark += 10) {
    check_retention(Offset(high_watermark));
    EXPECT_EQ(log->start_offset(), Offset(high_watermark));
    EXPECT_EQ(bytes_on_disk(), (high_watermark < 50 ? 100 : 50) * kBatchBytes);
  }
}

TEST_F(Trim, ABatchWithoutATimestampDoesNotGoEarly) {
  fill(2, 100 * kMinuteMs);
  ASSERT_TRUE(append({.value_size = 930, .timestamp = records::kNoTimestamp}));
  fill(1);
  limit_time(kMinuteMs);
  check_retention();
  EXPECT_EQ(log->start_offset(), Offset(2));
}

TEST_F(Trim, SizeOvershootsByATenthAtMostAfterEachCheck) {
  for (const int64_t limit : {400 * kBatchBytes, 50 * kBatchBytes}) {
    fill(600);
    limit_size(limit);
    for (int check = 0; check < 30; ++check) {
      check_retention();
      ASSERT_GE((log->end_offset() - log->start_offset()) * kBatchBytes, limit);
      ASSERT_LE(log->size_bytes(), limit + limit / 10);
      fill(check % 3 == 0 ? 0 : check);
    }
    expect_the_newest();
  }
}

TEST_F(Trim, AgeOvershootsByATenthAtMostAfterEachCheckWhetherBusyOrQuiet) {
  constexpr int64_t kLimitMs = 50 * kMinuteMs;
  fill(80, kMinuteMs);
  limit_time(kLimitMs);
  for (int minute = 0; minute < 260; ++minute) {
    check_retention();
    const Offset start = log->start_offset();
    ASSERT_GT(world.wall_ms() - time_of(start - 1), kLimitMs);
    ASSERT_EQ(bytes_on_disk(), (log->end_offset() - start) * kBatchBytes);
    if (start < log->end_offset())
      ASSERT_LE(world.wall_ms() - time_of(start), kLimitMs + kLimitMs / 10 + 100);
    if (minute < 100 || (minute < 200 && minute % 17 == 0)) fill(1);
    world.run_for(io::Millis(kMinuteMs));
  }
  EXPECT_EQ(bytes_on_disk(), 0);
}

TEST_F(Trim, AFetchInProgressSurvivesTheTrimmingAndTheDeletionOfItsSegment) {
  fill(100);
  const Fetched sending = read({Offset(0), log->end_offset(), 1 << 20, true}).value();
  ASSERT_TRUE(std::holds_alternative<io::FileRange>(sending.batches));
  limit_size(50 * kBatchBytes);
  check_retention();
  const Fetched trimmed = read({Offset(50), log->end_offset(), 1 << 20, true}).value();
  const Bytes rest = bytes_of(trimmed.batches);
  limit_size(0);
  check_retention();
  ASSERT_FALSE(disk().exists(path(0)));
  EXPECT_EQ(bytes_of(sending.batches), appended);
  EXPECT_EQ(bytes_of(trimmed.batches), rest);
}

TEST_F(Trim, AProducerIsStillKnownOnceItsBatchesAreTrimmedAway) {
  ASSERT_TRUE(append({.value_size = 930, .producer = 1}));
  fill(99);
  limit_size(10 * kBatchBytes);
  check_retention();
  lose_power();
  ASSERT_TRUE(open());
  EXPECT_TRUE(append({.producer = 1})->duplicate);
  EXPECT_EQ(append({.producer = 1, .sequence = 1})->base_offset, Offset(100));
}

TEST(TrimFaults, APowerLossAtEveryDiskOperationKeepsWhatMustStay) {
  int cut_at = 0;
  for (bool reached = true; reached && !testing::Test::HasFailure(); ++cut_at) {
    SCOPED_TRACE(cut_at);
    TrimRig rig;
    ASSERT_TRUE(rig.open());
    rig.fill(30);
    ASSERT_TRUE(rig.world.wait(rig.log->sync()));
    rig.limit_size(10 * TrimRig::kBatchBytes);
    int operations = 0;
    rig.fault = [&](Operation, const std::string&) {
      return operations++ >= cut_at ? std::optional(Errc::io_failure) : std::nullopt;
    };
    std::ignore = rig.world.wait(rig.log->trim(Offset(30)));
    rig.world.settle();
    reached = operations > cut_at;
    rig.fault = nullptr;
    rig.lose_power();
    ASSERT_TRUE(rig.open());
    EXPECT_EQ(rig.log->end_offset(), Offset(30));
    rig.expect_the_newest();
    rig.check_retention();
    EXPECT_EQ(rig.log->start_offset(), Offset(20));
    EXPECT_EQ(rig.bytes_on_disk(), 10 * TrimRig::kBatchBytes);
  }
  EXPECT_GT(cut_at, 10);
}

}  // namespace
}  // namespace millrace::storage
