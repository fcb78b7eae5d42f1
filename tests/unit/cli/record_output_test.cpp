#include <algorithm>
#include <random>

#include <gtest/gtest.h>

#include "cli/pipes/last_records.h"
#include "cli/pipes/latencies.h"
#include "cli/pipes/record_format.h"

namespace millrace::cli {
namespace {

using namespace std::literals;

std::string formatted(std::string_view format, const ConsumedRecord& record, RecordFormat::Rules rules = {}) {
  std::string out;
  const Result<> done = RecordFormat::parse(format, rules).value().append(out, record);
  return done ? out : done.error().message;
}

TEST(RecordFormat, HasEveryField) {
  const Header headers[] = {{"a", "1"}, {"b", ""}, {"c"}};
  EXPECT_EQ(formatted(R"(%t/%p@%o %T %d [%k:%K] [%s=%v:%S] %h 100%%\t\x41\0\\\n)",
                      {"t", 2, 7, 1500, {}, "v\0"sv, headers}),
            "t/2@7 1500 1970-01-01T00:00:01.500Z [:-1] [v\0=v\0:2] a=1,b=,c 100%\tA\0\\\n"s);
}

TEST(RecordFormat, RefusesWhatItDoesNotKnow) {
  for (const char* format : {"%", "%z", "a\\", "\\q", "\\x4"})
    EXPECT_FALSE(RecordFormat::parse(format, {})) << format;
}

TEST(RecordFormat, SpellsOutOnlyTheRecordsControlCharacters) {
  const Header headers[] = {{"\a", "\r"}};
  // The key and the value would make a control character together.
  EXPECT_EQ(formatted(R"(%k%s\t%h\n)", {.key = "\x1b\xc2", .value = "\x9b\né", .headers = headers},
                      {.printable = true}),
            "\\x1b\\xc2\\x9b\\x0aé\t\\x07=\\x0d\n");
}

TEST(RecordFormat, ReadsKeysByTheirType) {
  const RecordFormat::Rules rules{.key_type = *find_key_type("short")};
  EXPECT_EQ(formatted("%k", {.key = "\xff\xfe"}, rules), "-2");
  EXPECT_EQ(formatted("%k", {}, rules), "");
  EXPECT_EQ(formatted("%k", {"t", 1, 5, 0, "abc"}, rules),
            "the key at offset 5 of partition 1 is no short: its length is 3, not 2");
}

// Partitions that begin at 0, and hold only some of their offsets.
struct SparseTopic {
  std::vector<std::vector<ConsumedRecord>> partitions;
  Offsets beginnings;
  Offsets ends;
  int64_t shown = 0;

  Offsets last(int64_t count) {
    return start_of_last(
        count, beginnings, ends, [&](const Offsets& from, const Offsets& to, const auto& each) {
          for (const auto& [name, start] : from) {
            const int64_t end = to.at(name);
            for (const ConsumedRecord& record : partitions.at(static_cast<size_t>(name.partition))) {
              if (record.offset < start || record.offset >= end) continue;
              ++shown;
              each(record);
            }
          }
        });
  }
};

TEST(LastRecords, AreTheNewestWhateverTheGaps) {
  std::mt19937 random(6);
  for (int round = 0; round < 200; ++round) {
    SparseTopic topic{.partitions = decltype(topic.partitions)(1 + random() % 4)};
    std::vector<ConsumedRecord> by_time;
    for (int32_t number = 0; number < std::ssize(topic.partitions); ++number) {
      topic.beginnings[{"t", number}] = topic.ends[{"t", number}] = 0;
    }
    for (int64_t time = 0; time < round % 50; ++time) {
      const auto number = static_cast<int32_t>(random() % topic.partitions.size());
      int64_t& end = topic.ends[{"t", number}];
      by_time.push_back({"t", number, end, time});
      topic.partitions[static_cast<size_t>(number)].push_back(by_time.back());
      end += random() % 3 == 0 ? 1 + static_cast<int64_t>(random() % 5000) : 1;
    }
    const auto count = static_cast<int64_t>(random() % 60);
    const Offsets starts = topic.last(count);
    for (const ConsumedRecord& record : by_time) {
      ASSERT_EQ(record.offset >= starts.at({"t", record.partition}),
                record.timestamp >= std::ssize(by_time) - count)
          << "round " << round;
    }
  }
}

TEST(LastRecords, ReadLittleMoreThanIsAskedFor) {
  const TopicPartition name{"t", 0};
  SparseTopic topic{{{}}, {{name, 0}}, {{name, 300'000}}};
  for (int64_t offset = 0; offset < 300'000; ++offset) topic.partitions[0].push_back({"t", 0, offset, 0});
  EXPECT_EQ(topic.last(10).at(name), 299'990);
  EXPECT_LE(topic.shown, 20);
  // More than it holds at a time.
  EXPECT_EQ(topic.last(290'000).at(name), 10'000);
}

TEST(Latencies, PercentilesAreNeverLowAndBarelyHigh) {
  std::mt19937_64 random(6);
  std::vector<int64_t> all(1024);
  Latencies latencies;
  for (int64_t& nanos : all) {
    const auto shift = 1 + random() % 63;
    nanos = static_cast<int64_t>(random() >> shift);
    latencies.add(std::chrono::nanoseconds(nanos));
  }
  std::ranges::sort(all);
  for (size_t rank = 1; rank <= all.size(); ++rank) {
    const int64_t excess = latencies.percentile(static_cast<double>(rank) / 1024).count() - all[rank - 1];
    ASSERT_TRUE(excess >= 0 && excess <= all[rank - 1] / 100) << "rank " << rank;
  }
  EXPECT_EQ(latencies.percentile(1).count(), all.back());
}

}  // namespace
}  // namespace millrace::cli
