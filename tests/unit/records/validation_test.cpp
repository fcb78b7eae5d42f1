#include "records/validation.h"

#include <gtest/gtest.h>

#include "samples.h"

namespace millrace::records {
namespace {

constexpr int64_t kNow = 1'700'000'000'000;
const std::vector<OwnedRecord> kRecords = {
    {kNow, "a", "one"}, {kNow + 5, "b", "two"}, {kNow - 5, "c", "three"}};

testing::AssertionResult refused(const SharedBytes& batch, Errc code, std::string_view cause,
                                 const ValidationRules& rules = {}) {
  const Bytes before = to_bytes(batch.view());
  const auto result = validate_produced(batch, rules, kNow);
  if (result) return testing::AssertionFailure() << "accepted";
  if (to_bytes(batch.view()) != before) return testing::AssertionFailure() << "changed";
  if (result.error().code == code && result.error().message.contains(cause))
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << static_cast<int>(result.error().code) << ": "
                                     << result.error().message;
}

template <typename T>
SharedBytes with_field(size_t position, T value) {
  SharedBytes batch = build(kRecords);
  store_big_endian(batch.data() + position, value);
  stamp_crc(batch.span());
  return batch;
}

TEST(Validation, ASoundBatchComesBackInPlaceAndUnchanged) {
  for (const Codec codec : kCodecs) {
    const SharedBytes batch = build(kRecords, {.codec = codec, .leader_epoch = LeaderEpoch(0)});
    const Bytes before = to_bytes(batch.view());
    const SharedBytes valid =
        validate_produced(batch, {.max_batch_size = batch.size(), .codec = codec}, kNow).value();
    EXPECT_EQ(valid.data(), batch.data());
    EXPECT_EQ(to_bytes(valid.view()), before);
  }
}

TEST(Validation, TakesExactlyOneWholeBatchOfFormatTwo) {
  const SharedBytes batch = build(kRecords);
  EXPECT_TRUE(refused({}, Errc::invalid_record, "no batch"));
  EXPECT_TRUE(refused(batch.slice(0, batch.size() - 1), Errc::invalid_record, "cut short"));
  Bytes two = to_bytes(batch.view());
  two.insert(two.end(), batch.view().begin(), batch.view().end());
  EXPECT_TRUE(refused(SharedBytes::copy_of(two), Errc::invalid_record, "exactly one"));
  EXPECT_TRUE(refused(with_field<int8_t>(field::kMagic, 1), Errc::invalid_record, "format 1"));
  EXPECT_TRUE(refused(with_field<int8_t>(field::kMagic, 3), Errc::corrupt_batch, "magic 3"));
  EXPECT_TRUE(refused(with_field(field::kLength, -1), Errc::corrupt_batch, "length"));
  EXPECT_TRUE(refused(with_field(field::kLength, 48), Errc::corrupt_batch, "length"));
}

TEST(Validation, ChecksSizeAndCrc) {
  const SharedBytes batch = build(kRecords);
  EXPECT_TRUE(
      refused(batch, Errc::batch_too_large, "max.message.bytes", {.max_batch_size = batch.size() - 1}));
  batch.span().back() ^= 1;
  EXPECT_TRUE(refused(batch, Errc::corrupt_batch, "CRC"));
}

TEST(Validation, ChecksTheHeader) {
  EXPECT_TRUE(refused(build(kRecords, {.base_offset = Offset(1)}), Errc::invalid_record, "base offset"));
  EXPECT_TRUE(refused(build({}), Errc::invalid_record, "count is 0"));
  EXPECT_TRUE(refused(with_field(field::kLastOffsetDelta, 3), Errc::invalid_record, "last offset delta"));
  EXPECT_TRUE(refused(build(kRecords, {.control = true}), Errc::invalid_record, "control"));
  EXPECT_TRUE(refused(build(kRecords, {.transactional = true}), Errc::invalid_record, "producer id"));
  EXPECT_TRUE(refused(build(kRecords, {.producer_id = ProducerId(1), .producer_epoch = 0}),
                      Errc::invalid_record, "sequence -1"));
  EXPECT_TRUE(refused(build(kRecords, {.producer_id = ProducerId(1), .base_sequence = 0}),
                      Errc::invalid_record, "epoch -1"));
  EXPECT_TRUE(refused(build(kRecords, {.codec = Codec::zstd}), Errc::unsupported_compression, "version 7",
                      {.allow_zstd = false}));
  EXPECT_TRUE(refused(with_field<uint16_t>(field::kAttributes, 5), Errc::unsupported_compression, "codec 5"));
  EXPECT_TRUE(refused(with_field<uint16_t>(field::kAttributes, 1), Errc::invalid_record, "gzip"));
}

TEST(Validation, ChecksTheCountAgainstTheRecords) {
  for (const auto& [count, cause] :
       {std::pair{2, "bytes follow"}, {4, "ends too soon"}, {INT32_MAX, "ends too soon"}}) {
    const SharedBytes batch = with_field(field::kRecordCount, count);
    store_big_endian(batch.data() + field::kLastOffsetDelta, count - 1);
    stamp_crc(batch.span());
    EXPECT_TRUE(refused(batch, Errc::invalid_record, cause));
  }
}

TEST(Validation, NamesWhatIsWrongWithARecord) {
  const std::pair<std::string, std::string_view> cases[] = {
      {"01 00 00 02 01 01 00", "size is negative"}, {"0e 00 00 02 01 01 00 00", "do not add up"},
      {"0a 00 00 02 01 01 00", "do not add up"},    {"0c 00 00 04 01 01 00", "offset delta 1"},
      {"0c 00 00 02 03 01 00", "negative size"},    {"0c 00 00 02 01 7e 00", "runs past"},
      {"0c 00 00 02 01 01 01", "header count"},     {"10 00 00 02 01 01 02 01 01", "null key"},
      {"14 00 00 8280808010 01 01 00", "too long"}, {"1e 00 80808080808080808002 02 01 01 00", "too long"},
  };
  // Between a sound record and a long one, so that the fast path meets it first.
  for (const auto& [record, cause] : cases) {
    const Bytes body =
        from_hex("0c 00 00 00 01 01 00" + record + "4c 00 00 04 01 40" + std::string(64, '7') + "00");
    EXPECT_TRUE(refused(assemble_batch(BatchView(build(kRecords).view()), Codec::none, body),
                        Errc::invalid_record, cause))
        << record;
  }
}

TEST(Validation, CompactedTopicsNeedKeys) {
  EXPECT_TRUE(validate_produced(build({{kNow, "", std::nullopt}}), {.compacted = true}, kNow));
  EXPECT_TRUE(
      refused(build({{kNow, "a"}, {kNow}, {kNow, "b"}}), Errc::invalid_record, "key", {.compacted = true}));
  EXPECT_TRUE(
      refused(build({{kNow}, {INT64_MAX, "a"}}), Errc::invalid_timestamp, "after", {.compacted = true}));
}

TEST(Validation, BoundsTimestamps) {
  const ValidationRules rules{.timestamp_before_max_ms = 10, .timestamp_after_max_ms = 20};
  EXPECT_TRUE(validate_produced(build({{kNow - 10}, {kNoTimestamp}, {kNow + 20}}), rules, kNow));
  EXPECT_TRUE(validate_produced(build({{kNoTimestamp}}), rules, kNow));
  EXPECT_TRUE(refused(build({{kNow}, {kNow - 11}}), Errc::invalid_timestamp, "before.max.ms", rules));
  EXPECT_TRUE(refused(build({{kNow}, {INT64_MIN}}), Errc::invalid_timestamp, "before.max.ms", rules));
  EXPECT_TRUE(refused(build({{kNow}, {kNow + 21}}), Errc::invalid_timestamp, "after.max.ms", rules));
}

TEST(Validation, DerivesTheMaxTimestampFromTheRecords) {
  for (const int64_t claimed : {kNoTimestamp, INT64_MAX}) {
    const SharedBytes valid = validate_produced(with_field(field::kMaxTimestamp, claimed), {}, kNow).value();
    EXPECT_EQ(to_bytes(valid.view()), to_bytes(build(kRecords).view()));
  }
}

TEST(Validation, StampsLogAppendTime) {
  const ValidationRules rules{.timestamp_type = TimestampType::log_append_time};
  const SharedBytes valid = validate_produced(build({{INT64_MAX}}), rules, kNow).value();
  EXPECT_TRUE(BatchView(valid.view()).crc_ok());
  EXPECT_EQ(read_all(valid.view()).value().at(0).timestamp, kNow);
  EXPECT_TRUE(refused(valid, Errc::invalid_timestamp, "LogAppendTime", rules));
}

TEST(Validation, LimitsWhatABatchExpandsTo) {
  const SharedBytes batch = build({{kNow, "k", std::string(size_t{2} << 20, 'x')}}, {.codec = Codec::zstd});
  EXPECT_TRUE(validate_produced(batch, {}, kNow));
  EXPECT_TRUE(refused(batch, Errc::batch_too_large, "converted to uncompressed", {.codec = Codec::none}));
  EXPECT_TRUE(
      refused(batch, Errc::batch_too_large, "decompresses", {.max_decompressed_batch_size = 1 << 20}));
  EXPECT_TRUE(
      refused(batch, Errc::invalid_record, "max.decompressed", {.max_decompressed_record_size = 1 << 20}));
}

TEST(Validation, HeavinessFollowsTheExpandedSize) {
  const auto of_size = [](size_t size, Codec codec) {
    return build({{kNow, "k", std::string(size, 'x')}}, {.codec = codec});
  };
  for (const Codec codec : kCodecs) {
    EXPECT_FALSE(is_heavy(of_size(16'000, codec).view(), {})) << codec_name(codec);
    EXPECT_EQ(is_heavy(of_size(1'000'000, codec).view(), {}), codec != Codec::none) << codec_name(codec);
  }
  EXPECT_TRUE(is_heavy(of_size(16'000, Codec::none).view(), {.codec = Codec::gzip}));
  EXPECT_TRUE(is_heavy(of_size(3'000'000, Codec::none).view(), {.max_batch_size = 4'000'000}));
  EXPECT_FALSE(is_heavy(of_size(3'000'000, Codec::none).view(), {}));
  EXPECT_FALSE(is_heavy({}, {}));
}

}  // namespace
}  // namespace millrace::records
