#include "records/filter.h"

#include <gtest/gtest.h>

#include "samples.h"

namespace millrace::records {
namespace {

std::vector<KeyedRecord> keys_of(ByteView batch) {
  std::vector<KeyedRecord> found;
  EXPECT_TRUE(scan_keys(BatchView(batch), [&](const KeyedRecord& record) {
    found.push_back(record);
    return true;
  }));
  return found;
}

// The long key and value cross the pieces of every decompressor.
std::vector<OwnedRecord> sample() {
  return {{1000, "a", "first", {{"h", "1"}, {"null", std::nullopt}}},
          {9000, std::string(150'000, 'k'), std::string(200'000, 'v')},
          {500, "gone", std::nullopt},
          {kNoTimestamp, std::nullopt, ""},
          {2000, std::string(150'000, 'k'), std::string(70'000, 'w'), {{"last", "x"}}}};
}

BatchOptions options_with(Codec codec) {
  return {codec, Offset(40), LeaderEpoch(3), ProducerId(7), 2, 11, true};
}

class Filter : public testing::TestWithParam<Codec> {
 protected:
  SharedBytes batch = build(sample(), options_with(GetParam()));
  BatchView view{batch.view()};
};

INSTANTIATE_TEST_SUITE_P(EveryCodec, Filter, testing::ValuesIn(kCodecs),
                         [](const auto& each) { return std::string(codec_name(each.param)); });

TEST_P(Filter, TellsKeysApartAndNullFromEmpty) {
  const std::vector<KeyedRecord> found = keys_of(batch.view());
  ASSERT_EQ(found.size(), 5);
  EXPECT_EQ(found[0].key, (KeyDigest{0xca978112ca1bbdca, 0xfac231b39a23dc4d}));
  EXPECT_EQ(found[1].key, found[4].key);
  EXPECT_NE(found[1].key, found[2].key);
  EXPECT_FALSE(found[2].has_value);
  EXPECT_FALSE(found[3].key);
  EXPECT_TRUE(found[3].has_value);
  EXPECT_EQ(found[4].offset, Offset(44));
}

TEST_P(Filter, KeptRecordsAndTheHeaderStayAsTheyWere) {
  const SharedBytes edited = edit_batch(view, {.keep = {true, false, true, false, false}}).value();
  const BatchView result(edited.view());
  EXPECT_TRUE(result.crc_ok());
  EXPECT_EQ(read_all(edited.view()).value(), (std::vector{sample()[0], sample()[2]}));
  EXPECT_EQ(keys_of(edited.view()).back().offset, Offset(42));
  EXPECT_EQ(result.attributes(), view.attributes());
  EXPECT_EQ(result.last_offset(), Offset(44));
  EXPECT_EQ(result.leader_epoch(), LeaderEpoch(3));
  EXPECT_EQ(result.producer_id(), ProducerId(7));
  EXPECT_EQ(result.last_sequence(), 15);
  EXPECT_EQ(result.max_timestamp(), 1000);
}

TEST_P(Filter, ADeleteHorizonChangesNoTimestamp) {
  for (const int64_t horizon : {int64_t{0}, int64_t{1'700'000'000'000}, INT64_MAX}) {
    const SharedBytes edited = edit_batch(view, {std::vector(5, true), horizon}).value();
    EXPECT_TRUE(BatchView(edited.view()).has_delete_horizon());
    EXPECT_EQ(BatchView(edited.view()).base_timestamp(), horizon);
    EXPECT_EQ(read_all(edited.view()).value(), sample());
  }
}

TEST_P(Filter, LeavingATransactionTouchesOnlyTheHeader) {
  const SharedBytes edited =
      edit_batch(view, {.keep = std::vector(5, true), .leaves_transaction = true}).value();
  const BatchView result(edited.view());
  EXPECT_TRUE(result.crc_ok());
  EXPECT_FALSE(result.is_transactional());
  EXPECT_EQ(to_bytes(result.body()), to_bytes(view.body()));
}

TEST_P(Filter, TheAppendTimeStays) {
  stamp_timestamp(batch.span(), TimestampType::log_append_time, 77'000);
  const SharedBytes edited = edit_batch(view, {{true, false, false, false, false}, 99'000}).value();
  EXPECT_EQ(read_all(edited.view())->at(0).timestamp, 77'000);
}

TEST_P(Filter, AnEmptiedBatchKeepsItsOffsetsAndSequences) {
  const SharedBytes emptied = emptied_batch(view);
  const BatchView result(emptied.view());
  EXPECT_TRUE(result.crc_ok());
  EXPECT_EQ(result.size(), kBatchHeaderSize);
  EXPECT_EQ(result.attributes(), 0);
  EXPECT_EQ(result.next_offset(), Offset(45));
  EXPECT_EQ(result.last_sequence(), 15);
  EXPECT_TRUE(keys_of(emptied.view()).empty());
}

TEST_P(Filter, RecordsThatAreCutShortAreAnError) {
  const SharedBytes cut = assemble_batch(view, GetParam(), view.body().first(view.body().size() / 2));
  EXPECT_FALSE(scan_keys(BatchView(cut.view()), [](const KeyedRecord&) { return true; }));
  EXPECT_FALSE(edit_batch(BatchView(cut.view()), {.keep = {true, false, true, false, true}}));
}

}  // namespace
}  // namespace millrace::records
