#include "records/batch.h"

#include <gtest/gtest.h>

#include "samples.h"

namespace millrace::records {
namespace {

// Laid out from the format; the CRC is from a bit-by-bit CRC-32C.
const Bytes kKnownBatch = from_hex(
    "0000000000000064 0000004a 00000007 02 70576305 0010 00000001"  // Offset, length, epoch, magic, CRC,
                                                                    // flags, delta.
    "00000000000003e8 0000000000000514"                             // Base and max timestamp.
    "0000000000000009 0003 00000005 00000002"                       // Producer, epoch, sequence, count.
    "12 00 00 00 026b 047631 00"                                    // "k": "v1"
    "1c 00 d804 02 01 00 04 0268 0278 0269 01");                    // 300 ms on, null: "", h = "x", i = null

const std::vector<OwnedRecord> kKnownRecords = {{1000, "k", "v1"},
                                                {1300, std::nullopt, "", {{"h", "x"}, {"i", std::nullopt}}}};

TEST(Batch, BuilderWritesTheKnownBytes) {
  const SharedBytes batch = build(kKnownRecords, {.base_offset = Offset(100),
                                                  .leader_epoch = LeaderEpoch(7),
                                                  .producer_id = ProducerId(9),
                                                  .producer_epoch = 3,
                                                  .base_sequence = 5,
                                                  .transactional = true});
  EXPECT_EQ(to_bytes(batch.view()), kKnownBatch);
}

TEST(Batch, ReadsTheKnownBytes) {
  EXPECT_TRUE(BatchView(kKnownBatch).crc_ok());
  EXPECT_EQ(read_all(kKnownBatch).value(), kKnownRecords);
}

TEST(Batch, HeaderAloneGivesEveryField) {
  const Bytes header(kKnownBatch.begin(), kKnownBatch.begin() + kBatchHeaderSize);
  const BatchView batch = BatchView::parse_header(header).value();
  EXPECT_EQ(batch.size(), kKnownBatch.size());
  EXPECT_EQ(batch.base_offset(), Offset(100));
  EXPECT_EQ(batch.last_offset(), Offset(101));
  EXPECT_EQ(batch.next_offset(), Offset(102));
  EXPECT_EQ(batch.leader_epoch(), LeaderEpoch(7));
  EXPECT_EQ(batch.base_timestamp(), 1000);
  EXPECT_EQ(batch.max_timestamp(), 1300);
  EXPECT_EQ(batch.producer_id(), ProducerId(9));
  EXPECT_EQ(batch.producer_epoch(), 3);
  EXPECT_EQ(batch.last_sequence(), 6);
  EXPECT_TRUE(batch.is_transactional());
  EXPECT_FALSE(batch.is_control());
  EXPECT_FALSE(batch.crc_ok());
  EXPECT_FALSE(BatchView::parse(header));
  EXPECT_FALSE(read_all(header));
}

TEST(Batch, SequenceWrapsToZero) {
  EXPECT_EQ(BatchView(build(kKnownRecords, {.base_sequence = INT32_MAX}).view()).last_sequence(), 0);
}

TEST(Batch, OffsetAndEpochLieOutsideTheCrc) {
  Bytes bytes = kKnownBatch;
  stamp_base_offset(bytes, Offset(1LL << 40));
  stamp_leader_epoch(bytes, LeaderEpoch(12));
  EXPECT_EQ(BatchView(bytes).base_offset(), Offset(1LL << 40));
  EXPECT_EQ(BatchView(bytes).leader_epoch(), LeaderEpoch(12));
  EXPECT_TRUE(BatchView(bytes).crc_ok());
}

TEST(Batch, LogAppendTimeIsTheTimeOfEveryRecord) {
  Bytes bytes = kKnownBatch;
  stamp_timestamp(bytes, TimestampType::log_append_time, 77);
  EXPECT_TRUE(BatchView(bytes).crc_ok());
  const auto records = read_all(bytes).value();
  EXPECT_EQ(records.at(0).timestamp, 77);
  EXPECT_EQ(records.at(1).timestamp, 77);
  EXPECT_EQ(find_max_timestamp(BatchView(bytes)).value(), (TimestampedOffset{77, Offset(100)}));
}

TEST(Batch, WalkStopsAtATornOrDamagedBatch) {
  Bytes log;
  for (int copy = 0; copy < 3; ++copy) log.insert(log.end(), kKnownBatch.begin(), kKnownBatch.end());
  const size_t one = kKnownBatch.size();
  for (size_t size = 0; size <= log.size(); ++size) {
    EXPECT_EQ(Batches(ByteView(log).first(size)).size_in_bytes(), size / one * one);
  }
  store_big_endian<int32_t>(&log[one + field::kLength], -12);
  EXPECT_EQ(Batches(log).size_in_bytes(), one);
}

TEST(Batch, FindsRecordsByTime) {
  for (const Codec codec : kCodecs) {
    const SharedBytes bytes =
        build({{20}, {10}, {50}, {30}, {50}}, {.codec = codec, .base_offset = Offset(7)});
    const BatchView batch(bytes.view());
    EXPECT_EQ(find_first_at_or_after(batch, 10).value(), (TimestampedOffset{20, Offset(7)}));
    EXPECT_EQ(find_first_at_or_after(batch, 30).value(), (TimestampedOffset{50, Offset(9)}));
    EXPECT_EQ(find_first_at_or_after(batch, 30, Offset(10)).value(), (TimestampedOffset{30, Offset(10)}));
    EXPECT_EQ(find_first_at_or_after(batch, 51).value(), std::nullopt);
    EXPECT_EQ(find_max_timestamp(batch).value(), (TimestampedOffset{50, Offset(9)}));
    EXPECT_EQ(find_max_timestamp(batch, Offset(10)).value(), (TimestampedOffset{50, Offset(11)}));
    EXPECT_EQ(find_max_timestamp(batch, Offset(12)).value(), std::nullopt);
    EXPECT_EQ(find_max_timestamp(BatchView(build({}, {.codec = codec}).view())).value(), std::nullopt);
  }
}

TEST(Batch, AVisitorMayReadAnotherBatch) {
  for (const Codec codec : kCodecs) {
    const SharedBytes outer = build({{1, "a", "outer"}, {2, "b", "outer"}}, {.codec = codec});
    const SharedBytes inner = build(kKnownRecords, {.codec = codec});
    std::string seen;
    EXPECT_TRUE(for_each_record(BatchView(outer.view()), [&](const Record& record) {
      EXPECT_EQ(read_all(inner.view()).value(), kKnownRecords);
      seen += as_text(*record.value);
    }));
    EXPECT_EQ(seen, "outerouter");
  }
}

}  // namespace
}  // namespace millrace::records
