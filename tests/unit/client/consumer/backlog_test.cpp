#include <random>

#include <gtest/gtest.h>

#include "consumer_samples.h"
#include "records/control.h"
#include "unit/records/samples.h"

namespace millrace::client {
namespace {

using records::Codec;
using records::OwnedRecord;

struct BacklogTest : ::testing::Test {
  void add(Fetched fetched) { ASSERT_TRUE(backlog.add(std::move(fetched), position.offset)); }

  Records take(size_t most = 500) {
    Parcel parcel(most);
    outcome = backlog.read(parcel, position);
    return std::move(parcel).seal();
  }

  ReadingRules rules;
  Backlog backlog{rules};
  Position position{0};
  Result<> outcome;
};

std::vector<OwnedRecord> owned(const Records& given) {
  std::vector<OwnedRecord> copies;
  for (const ConsumedRecord& record : given) {
    copies.push_back({record.timestamp, records::Text(record.key), records::Text(record.value)});
    for (const Header& header : record.headers) copies.back().headers.emplace_back(header.key, header.value);
  }
  return copies;
}

std::vector<OwnedRecord> varied_records(std::mt19937& random, size_t count) {
  const auto text = [&]() -> records::Text {
    if (random() % 4 == 0) return std::nullopt;
    return std::string(random() % 3 == 0 ? random() % 400 : random() % 3, static_cast<char>(random()));
  };
  std::vector<OwnedRecord> made(count);
  for (OwnedRecord& record : made) {
    record = {int64_t{1} << (random() % 8 == 0 ? 40 : random() % 12), text(), text()};
    for (auto left = random() % 4; left > 0; --left) record.headers.emplace_back(text().value_or(""), text());
  }
  return made;
}

SharedBytes transactional(int64_t base, int count, int64_t producer) {
  return numbered_batch(base, count, {.producer_id = ProducerId(producer), .transactional = true});
}

SharedBytes marker(int64_t offset, int64_t producer, bool commits) {
  SharedBytes batch = records::marker_batch({.producer = ProducerId(producer), .commits = commits}, 1000);
  records::stamp_base_offset(batch.span(), Offset(offset));
  return batch;
}

TEST_F(BacklogTest, GivesEveryFieldInEveryCodecAndTheRecordsOutliveIt) {
  std::mt19937 random(1);
  for (const Codec codec : records::kCodecs) {
    const std::vector<OwnedRecord> sent = varied_records(random, 1200);
    position = {0};
    add(fetched_from({records::build(sent, {.codec = codec})}));
    const std::vector<Records> polls = {take(7), take(1000), take(1000)};
    EXPECT_EQ(backlog.bytes(), 0);
    backlog.clear();
    std::vector<OwnedRecord> got;
    for (const Records& poll : polls) std::ranges::move(owned(poll), std::back_inserter(got));
    EXPECT_TRUE(got == sent) << records::codec_name(codec);
    EXPECT_EQ(polls[2][0].topic, "orders");
  }
}

TEST_F(BacklogTest, AgreesWithTheCarefulReaderOnDamagedBatches) {
  std::mt19937 random(2);
  rules.checks_crcs = false;
  int refused = 0;
  for (int round = 0; round < 1500; ++round) {
    const SharedBytes batch = records::build(varied_records(random, 4));
    batch.data()[records::kBatchHeaderSize + random() % (batch.size() - records::kBatchHeaderSize)] =
        static_cast<uint8_t>(random());
    backlog.clear();
    position = {0};
    add(fetched_from({batch}));
    const Records given = take();
    const auto expected = records::read_all(batch.view());
    refused += outcome ? 0 : 1;
    ASSERT_TRUE(expected || !outcome) << "round " << round;
    // A damaged offset is refused here, or makes its record look as if it had been given.
    if (outcome && given.size() == expected->size())
      ASSERT_TRUE(owned(given) == *expected) << "round " << round;
  }
  EXPECT_GT(refused, 0);
}

TEST_F(BacklogTest, StartsInsideABatchAndMovesThePositionOnlyPastWhatItGives) {
  position = {12};
  add(fetched_from({numbered_batch(10, 5, {.leader_epoch = LeaderEpoch(3)}), numbered_batch(15, 2)}));
  EXPECT_EQ(offsets_of(take(2)), (OffsetList{12, 13}));
  EXPECT_EQ(position.offset, 14);
  EXPECT_EQ(position.epoch, LeaderEpoch(3));
  EXPECT_EQ(offsets_of(take()), (OffsetList{14, 15, 16}));
}

TEST_F(BacklogTest, LeavesABatchThatIsCutShortForTheNextFetch) {
  EXPECT_EQ(backlog.add(fetched_from({numbered_batch(0, 2), numbered_batch(2, 9).slice(0, 70)}), 0), 2);
  EXPECT_EQ(offsets_of(take()), (OffsetList{0, 1}));
  EXPECT_FALSE(backlog.add(fetched_from({numbered_batch(2, 9).slice(0, 70)}), 2));
  EXPECT_FALSE(backlog.add(fetched_from({numbered_batch(0, 2)}), 2));
}

TEST_F(BacklogTest, PassesMarkersEmptiedBatchesAndCompactedTails) {
  const SharedBytes compacted = numbered_batch(0, 2);
  store_big_endian(compacted.data() + records::field::kLastOffsetDelta, int32_t{4});
  records::stamp_crc(compacted.span());
  add(fetched_from({compacted}));
  EXPECT_EQ(offsets_of(take()), (OffsetList{0, 1}));
  EXPECT_EQ(position.offset, 5);
  add(fetched_from({marker(5, 7, true), records::empty_batch(Offset(6), Offset(20), LeaderEpoch(2))}));
  EXPECT_TRUE(take().empty());
  EXPECT_EQ(position.offset, 20);
}

TEST_F(BacklogTest, SkipsAbortedTransactionsOnlyUnderReadCommitted) {
  const Fetched interleaved =
      fetched_from({transactional(0, 1, 7), transactional(1, 1, 8), marker(2, 7, false),
                    transactional(3, 1, 7), numbered_batch(4, 1), marker(5, 8, true), transactional(6, 2, 8),
                    marker(8, 7, true), marker(9, 8, false)},
                   {{6, ProducerId(8)}, {0, ProducerId(7)}});
  add(interleaved);
  EXPECT_EQ(offsets_of(take()), (OffsetList{0, 1, 3, 4, 6, 7}));
  rules.isolation = Isolation::read_committed;
  position = {0};
  add(interleaved);
  EXPECT_EQ(offsets_of(take(1)), (OffsetList{1}));
  EXPECT_EQ(offsets_of(take()), (OffsetList{3, 4}));
  EXPECT_EQ(position.offset, 10);
}

TEST_F(BacklogTest, UsesTheBrokersTimeWhereItWasStamped) {
  const SharedBytes batch = numbered_batch(0, 1);
  records::stamp_timestamp(batch.span(), records::TimestampType::log_append_time, 4242);
  add(fetched_from({batch}));
  EXPECT_EQ(take()[0].timestamp, 4242);
}

TEST_F(BacklogTest, StopsBeforeABatchWithTheWrongChecksum) {
  const SharedBytes damaged = numbered_batch(2, 2);
  damaged.data()[damaged.size() - 2] ^= 1;
  add(fetched_from({numbered_batch(0, 2), damaged}));
  EXPECT_EQ(offsets_of(take()), (OffsetList{0, 1}));
  EXPECT_FALSE(outcome);
  EXPECT_EQ(position.offset, 2);
}

TEST_F(BacklogTest, BoundsWhatOnePollAndOneBatchDecompress) {
  const OwnedRecord large{.value = std::string(size_t{3} << 20, 'x')};
  const auto at = [&](int64_t base) {
    return records::build({large}, {.codec = Codec::zstd, .base_offset = Offset(base)});
  };
  add(fetched_from({at(0), at(1), at(2), at(3)}));
  EXPECT_LE(take().size(), 2);
  rules.max_expanded_batch = size_t{1} << 20;
  EXPECT_TRUE(take().empty());
  ASSERT_FALSE(outcome);
  EXPECT_TRUE(outcome.error().message.contains("fetch.max.bytes"));
}

}  // namespace
}  // namespace millrace::client
