#include "fixture.h"

namespace millrace::storage {
namespace {

using Read = LogTest;

TEST_F(Read, GivesWholeBatchesWithinBothLimits) {
  ASSERT_TRUE(open());
  append_many(4, {.records = 10});
  const size_t size = appended.size() / 4;
  const auto batches = [&](size_t first, size_t count) {
    return to_bytes(ByteView(appended).subspan(first * size, count * size));
  };
  const auto get = [&](int from, int limit, size_t max_bytes, bool at_least_one = false) {
    return bytes_of(read({Offset(from), Offset(limit), max_bytes, at_least_one}).value().batches);
  };
  EXPECT_EQ(get(15, 40, SIZE_MAX), batches(1, 3));
  EXPECT_EQ(get(15, 39, SIZE_MAX), batches(1, 2));
  EXPECT_EQ(get(15, 40, 3 * size - 1), batches(1, 2));
  EXPECT_EQ(get(15, 40, 100), Bytes());
  EXPECT_EQ(get(15, 40, 0, true), batches(1, 1));
  EXPECT_EQ(get(15, 19, 0, true), Bytes());
  EXPECT_EQ(get(40, 20, SIZE_MAX), Bytes());
  EXPECT_EQ(error_of(read({Offset(41), Offset(40), 100})), Errc::offset_out_of_range);
  EXPECT_EQ(log->bytes_between(Offset(10), Offset(30)), 2 * size);
  EXPECT_EQ(log->bytes_between(Offset(30), Offset(30)), 0);
}

TEST_F(Read, ATailReaderCostsOneReadAndAContinuingOneAtMostTwo) {
  ASSERT_TRUE(open());
  append_many(1000);
  world.settle();
  counts.clear();
  EXPECT_TRUE(std::holds_alternative<SharedBytes>(
      log->try_read({Offset(999), Offset(1000), 1 << 20})->value().batches));
  EXPECT_EQ(counts[Operation::read], 1);

  for (Offset from(0); from < Offset(700);) {
    counts.clear();
    const Fetched fetched = log->try_read({from, Offset(1000), 20'000})->value();
    EXPECT_TRUE(std::holds_alternative<io::FileRange>(fetched.batches));
    EXPECT_LE(counts[Operation::read], 2);
    from = fetched.next_offset;
  }
}

TEST_F(Read, ColdDataIsLeftToThePool) {
  ASSERT_TRUE(open());
  append_many(300);
  disk().cached = false;
  counts.clear();
  EXPECT_FALSE(log->try_read({Offset(0), Offset(300), 1 << 20})->has_value());
  EXPECT_FALSE(log->try_read({Offset(299), Offset(300), 1 << 20})->has_value());
  EXPECT_TRUE(counts.empty());
  EXPECT_EQ(read_all().value(), appended);
}

TEST_F(Read, WhatOneReaderHasCheckedIsTrustedWhileItStaysCached) {
  ASSERT_TRUE(open());
  append_many(600);
  close();
  ASSERT_TRUE(open());
  const auto needs_no_check = [&](int from, int to) {
    return log->try_read({Offset(from), Offset(to), SIZE_MAX}).value().has_value();
  };
  EXPECT_FALSE(needs_no_check(0, 200));
  ASSERT_TRUE(read({Offset(0), Offset(200), SIZE_MAX}));
  ASSERT_TRUE(read({Offset(200), Offset(400), SIZE_MAX}));
  EXPECT_TRUE(needs_no_check(0, 400));
  EXPECT_TRUE(needs_no_check(150, 250));
  EXPECT_FALSE(needs_no_check(399, 401));

  disk().flip_bit(path(0), 200 * make_batch().size() + 100);
  EXPECT_FALSE(needs_no_check(0, 400));
  EXPECT_EQ(read({Offset(0), Offset(400), SIZE_MAX})->next_offset, Offset(200));
  EXPECT_EQ(error_of(read({Offset(200), Offset(400), SIZE_MAX, true})), Errc::corrupt_file);
}

TEST_F(Read, ARangeOutlivesItsSegment) {
  config.retention_bytes = 0;
  ASSERT_TRUE(open());
  ASSERT_TRUE(append({.value_size = 50'000}));
  const Fetched fetched = read({Offset(0), Offset(1), 0, true}).value();
  maintain();
  EXPECT_FALSE(disk().exists(path(0)));
  EXPECT_EQ(bytes_of(fetched.batches), appended);
  EXPECT_EQ(error_of(read({Offset(0), Offset(1), 0, true})), Errc::offset_out_of_range);
}

TEST_F(Read, FindsRecordsByTime) {
  config.segment_bytes = 2000;
  config.index_interval_bytes = 100;
  ASSERT_TRUE(open());
  EXPECT_EQ(world.wait(log->offset_of_max_timestamp(Offset(0))).value(), std::nullopt);
  for (const int64_t time : {100, 300, 200, 900, 400, 500, 900, 600})
    ASSERT_TRUE(append({.records = 3, .timestamp = time}));
  const auto at = [](int offset, int64_t time) { return TimedOffset{Offset(offset), time, LeaderEpoch(0)}; };
  EXPECT_EQ(world.wait(log->offset_for_time(0, Offset(24))).value(), at(0, 100));
  EXPECT_EQ(world.wait(log->offset_for_time(201, Offset(24))).value(), at(3, 300));
  EXPECT_EQ(world.wait(log->offset_for_time(901, Offset(24))).value(), at(10, 901));
  EXPECT_EQ(world.wait(log->offset_for_time(901, Offset(9))).value(), std::nullopt);
  EXPECT_EQ(world.wait(log->offset_for_time(903, Offset(24))).value(), std::nullopt);
  EXPECT_EQ(world.wait(log->offset_of_max_timestamp(Offset(24))).value(), at(11, 902));
}

}  // namespace
}  // namespace millrace::storage
