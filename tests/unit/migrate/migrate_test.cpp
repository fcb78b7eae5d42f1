#include <random>

#include <gtest/gtest.h>

#include "migrate/comparison.h"
#include "migrate/topic_configs.h"
#include "migrate/track.h"
#include "records/builder.h"
#include "records/control.h"

namespace millrace::migrate {
namespace {

using records::BatchView;

struct Row {
  int64_t offset;
  std::string key;
  std::optional<std::string> value;
  bool aborted = false;
};

using Log = std::vector<Row>;

SharedBytes batch_of(const Row& row, int32_t epoch = 0, int count = 1) {
  records::BatchBuilder builder({.base_offset = Offset(row.offset), .leader_epoch = LeaderEpoch(epoch)});
  for (int index = 0; index < count; ++index)
    builder.add(1, as_bytes(row.key),
                row.value ? records::NullableBytes(as_bytes(*row.value)) : std::nullopt);
  return builder.build();
}

// Drives a comparison as the tool does. Each side has its own leader epoch.
std::string difference(const Log& original, const Log& copy, int64_t to, bool compacts,
                       size_t most_keys = Comparison::kMostKeys) {
  const std::array<const Log*, 2> logs = {&original, &copy};
  Comparison comparison(0, to, compacts, most_keys);
  do {
    std::array<size_t, 2> next{};
    while (const std::optional<Side> side = comparison.wanted()) {
      if (next[*side] == logs[*side]->size()) {
        comparison.add(*side, BatchView(records::empty_batch(Offset(to - 1), Offset(to), {}).view()), false);
      } else {
        const Row& row = (*logs[*side])[next[*side]++];
        comparison.add(*side, BatchView(batch_of(row, *side).view()), row.aborted);
      }
    }
    for (const Log* log : logs) {
      for (const Row& row : *log) comparison.excuse(BatchView(batch_of(row).view()), row.aborted);
    }
  } while (comparison.begin_next_pass());
  return comparison.difference();
}

// As a cleaner leaves it that has come to `point`, and has dropped the tombstones below `horizon`.
Log cleaned(Log log, int64_t point, int64_t horizon) {
  std::map<std::string, int64_t> latest;
  for (const Row& row : log) {
    if (row.offset < point && !row.aborted) latest[row.key] = row.offset;
  }
  std::erase_if(log, [&](const Row& row) {
    if (row.offset >= point) return false;
    return row.aborted || latest[row.key] != row.offset || (!row.value && row.offset < horizon);
  });
  return log;
}

TEST(Comparison, WithoutCompactionEveryBatchCounts) {
  const Log log = {{0, "a", "1"}, {1, "a", "2"}, {2, "b", "3", true}};
  EXPECT_EQ(difference(log, log, 3, false), "");
  EXPECT_EQ(difference(log, {log[1], log[2]}, 3, false), "only the source has a batch at offset 0");
  EXPECT_EQ(difference({log[0], log[1]}, log, 3, false), "only the target has a batch at offset 2");
  EXPECT_EQ(difference(log, {log[0], {1, "a", "x"}, log[2]}, 3, false), "the batch at offset 1 differs");
  EXPECT_EQ(difference(log, {log[0], log[1], {2, "b", "3"}}, 3, false), "the batch at offset 2 differs");
}

TEST(Comparison, ABatchMustMatchItsOwnChecksum) {
  const SharedBytes batch = batch_of({0, "a", "1"});
  Comparison comparison(0, 1, false);
  comparison.add(kOriginal, BatchView(batch.view()), false);
  batch.span().back() ^= 1;
  comparison.add(kCopy, BatchView(batch.view()), false);
  EXPECT_EQ(comparison.difference(), "the target's batch at offset 0 is damaged");
}

TEST(Comparison, AMissedTombstoneIsFound) {
  const Log log = {{0, "a", "1"}, {1, "b", "2"}, {2, "a", std::nullopt}};
  const std::string found = "the record at offset 0 is the last of its key only on the target";
  EXPECT_EQ(difference(log, {log[0], log[1]}, 3, true), found);
  EXPECT_EQ(difference({log[1]}, {log[0], log[1]}, 3, true), found);
  EXPECT_EQ(difference({log[1]}, log, 3, true), "");
}

TEST(Comparison, ARecordPastTheRangeExcusesThoseOfItsKey) {
  const Log copy = {{0, "a", "1"}, {1, "b", "2"}};
  EXPECT_EQ(difference({copy[1], {2, "a", "3"}}, copy, 2, true), "");
  EXPECT_NE(difference({copy[1], {2, "a", "3", true}}, copy, 2, true), "");
}

TEST(Comparison, AnyTwoCleaningsAreAlikeAndAnyLostValueIsFoundHoweverFewKeysFit) {
  constexpr int64_t kSize = 60;
  for (uint32_t seed = 0; seed < 60; ++seed) {
    std::mt19937 random(seed);
    const auto below = [&](int64_t limit) { return static_cast<int64_t>(random()) % limit; };
    Log log;
    for (int64_t offset = 0; offset < kSize; ++offset) {
      const auto value = below(4) == 0 ? std::nullopt : std::optional(std::to_string(offset));
      log.push_back({offset, std::to_string(below(16)), value, below(8) == 0});
    }
    const Log original = cleaned(log, below(kSize), below(kSize));
    Log copy = cleaned(log, below(kSize), below(kSize));
    const size_t most_keys = seed % 2 == 0 ? 3 : Comparison::kMostKeys;
    EXPECT_EQ(difference(original, copy, kSize, true, most_keys), "") << seed;

    const Log live = cleaned(log, kSize, kSize);
    const int64_t lost = live.at(static_cast<size_t>(below(std::ssize(live)))).offset;
    std::erase_if(copy, [&](const Row& row) { return row.offset == lost; });
    EXPECT_NE(difference(original, copy, kSize, true, most_keys), "") << seed;
  }
}

SharedBytes joined(std::initializer_list<SharedBytes> batches) {
  Bytes all;
  for (const SharedBytes& batch : batches) all.insert(all.end(), batch.view().begin(), batch.view().end());
  return SharedBytes::copy_of(all);
}

Track resumed(const SharedBytes& last) {
  Track track;
  track.stands_at({0, BatchView(last.view()).next_offset().value});
  track.ends_with(BatchView(last.view()));
  return track;
}

TEST(Track, TakesUpACopyAfterTheBatchThatBothHave) {
  Track track = resumed(batch_of({4, "a", "1"}, 9));
  EXPECT_EQ(track.fetch_offset(), 4);
  const SharedBytes next = batch_of({5, "a", "2"}, 3);
  const SharedBytes cut = batch_of({6, "a", "3"}, 3).slice(0, 65);
  ASSERT_TRUE(track.take(joined({batch_of({4, "a", "1"}, 2), next, cut}), {0, 7}, false, nullptr));
  ASSERT_NE(track.oldest(), nullptr);
  EXPECT_EQ(to_bytes(track.oldest()->batches.view()), to_bytes(next.view()));
  EXPECT_EQ(track.oldest()->expected_end, 5);
  EXPECT_EQ(track.fetch_offset(), 6);
  EXPECT_EQ(track.last_epoch(), LeaderEpoch(3));
}

TEST(Track, AnotherLastBatchIsATruncationUnlessCompactionExplainsIt) {
  const SharedBytes last = batch_of({4, "a", "1"});
  EXPECT_FALSE(resumed(last).take(batch_of({4, "a", "other"}), {0, 5}, false, nullptr));
  EXPECT_FALSE(resumed(last).take(batch_of({4, "a", "1"}, 0, 2), {0, 6}, true, nullptr));
  EXPECT_FALSE(resumed(last).take(batch_of({5, "a", "2"}), {0, 6}, false, nullptr));
  EXPECT_TRUE(resumed(last).take(batch_of({5, "a", "2"}), {0, 6}, true, nullptr));
}

TEST(Track, AShorterSourceIsAskedForTheEndOfTheCopy) {
  const SharedBytes last = batch_of({4, "a", "1"});
  Track track = resumed(last);
  ASSERT_TRUE(track.take({}, {0, 4}, false, nullptr));
  EXPECT_EQ(track.fetch_offset(), 5);
  EXPECT_FALSE(Track(track).skip_to(0));

  // Only its high watermark lagged. What follows is not taken before the anchor has been seen.
  ASSERT_TRUE(track.take(batch_of({5, "a", "2"}), {0, 6}, false, nullptr));
  EXPECT_FALSE(track.is_anchored());
  EXPECT_EQ(track.oldest(), nullptr);
  EXPECT_EQ(track.fetch_offset(), 4);
}

TEST(Track, AStartInsideABatchGoesWithThatBatch) {
  Track track;
  track.stands_at({0, 0});
  EXPECT_EQ(track.skip_to(12), 0);
  ASSERT_TRUE(track.take({}, {12, 15}, false, nullptr));
  EXPECT_EQ(track.oldest(), nullptr);
  ASSERT_TRUE(track.take(batch_of({10, "a", "1"}, 0, 5), {12, 15}, false, nullptr));
  ASSERT_NE(track.oldest(), nullptr);
  EXPECT_EQ(track.oldest()->after.start, 12);
  EXPECT_EQ(track.oldest()->after.end, 15);
}

TEST(Track, ACopyThatKeptOnlyAStartInsideABatchTakesThatBatch) {
  const SharedBytes around = batch_of({10, "a", "1"}, 0, 5);
  Track track;
  track.stands_at({12, 12});
  // Such a start cannot have come from a source that holds the whole batch.
  EXPECT_FALSE(Track(track).take(around, {10, 15}, false, nullptr));

  ASSERT_TRUE(track.take(around, {12, 15}, false, nullptr));
  ASSERT_NE(track.oldest(), nullptr);
  EXPECT_EQ(to_bytes(track.oldest()->batches.view()), to_bytes(around.view()));
  EXPECT_EQ(track.oldest()->expected_end, 12);
  EXPECT_EQ(track.oldest()->after.end, 15);
}

TEST(Track, AnOldMessageFormatIsNamed) {
  Track track;
  track.stands_at({0, 0});
  const SharedBytes old = batch_of({0, "a", "1"});
  old.span()[records::field::kMagic] = 1;
  const auto taken = track.take(old, {0, 1}, false, nullptr);
  ASSERT_FALSE(taken);
  EXPECT_TRUE(std::string_view(taken.error().what()).contains("before Kafka 0.11"));
}

TEST(TopicConfigs, ACopyKeepsWhatItsSourceKeepsAndTheRestIsNamed) {
  const Configs source = {{"cleanup.policy", {"compact,delete"}},
                          {"retention.ms", {"-1"}},
                          {"segment.ms", {"5"}},
                          {"flush.ms", {"7", true}},
                          {"segment.bytes", {"2000000", true}},
                          {"min.insync.replicas", {"2", true}},
                          {"remote.storage.enable", {"true", true}},
                          {"vendor.placement", {"east", true}}};
  const ConfigPlan plan = plan_configs(source, {{"flush.ms", "9"}}, 1);
  EXPECT_EQ(plan.remarks.size(), 3);
  const Configs target = {{"cleanup.policy", {"delete,compact"}},
                          {"retention.ms", {"604800000"}},
                          {"segment.bytes", {"2000000", true}},
                          {"flush.messages", {"1", true}},
                          {"leader.replication.throttled.replicas", {"*", true}}};
  EXPECT_EQ(
      changes_for(plan, target),
      (client::admin::ConfigChanges{{"retention.ms", "-1"}, {"flush.ms", "9"}, {"flush.messages", {}}}));
}

}  // namespace
}  // namespace millrace::migrate
