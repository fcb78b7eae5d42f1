#include <random>

#include <gtest/gtest.h>

#include "records/compression.h"
#include "records/validation.h"
#include "samples.h"

namespace millrace::records {
namespace {

constexpr int64_t kNow = 1'700'000'000'000;

class Generator {
 public:
  explicit Generator(uint64_t seed) : random_(seed) {}

  // Small numbers are as likely as large ones, so every width of varint turns up.
  uint64_t up_to_bits(uint64_t bits) { return random_() & ((uint64_t{1} << (random_() % (bits + 1))) - 1); }

  Text text(uint64_t size_bits) {
    if (random_() % 5 == 0) return std::nullopt;
    std::string text(up_to_bits(size_bits), 'x');
    for (size_t at = 0; at < text.size(); at += 1 + random_() % 16) text[at] = static_cast<char>(random_());
    return text;
  }

  std::vector<OwnedRecord> records(size_t count, uint64_t size_bits) {
    std::vector<OwnedRecord> records(count);
    for (OwnedRecord& record : records) {
      record = {kNow - static_cast<int64_t>(up_to_bits(40)), text(size_bits / 2), text(size_bits)};
      for (uint64_t left = up_to_bits(2); left > 0; --left)
        record.headers.emplace_back(text(3).value_or(""), text(4));
    }
    return records;
  }

 private:
  std::mt19937_64 random_;
};

TEST(Property, RecordsSurviveEveryPairOfCodecs) {
  uint64_t seed = 0;
  for (const Codec sent : kCodecs) {
    for (const Codec stored : kCodecs) {
      for (const auto& [count, size_bits] : {std::pair{1u, 8u}, {20u, 18u}, {1500u, 9u}}) {
        SCOPED_TRACE(++seed);
        const auto records = Generator(seed).records(count, size_bits);
        const BatchOptions options{
            .codec = sent, .producer_id = ProducerId(4), .producer_epoch = 1, .base_sequence = 9};
        const auto valid =
            validate_produced(build(records, options), {.max_batch_size = 1 << 23, .codec = stored}, kNow);
        ASSERT_TRUE(valid) << valid.error().message;
        const BatchView batch(valid->view());
        EXPECT_TRUE(batch.crc_ok());
        EXPECT_EQ(batch.codec(), stored);
        EXPECT_EQ(batch.base_sequence(), 9);
        EXPECT_TRUE(read_all(valid->view()).value() == records);
        EXPECT_EQ(find_max_timestamp(batch).value()->timestamp, batch.max_timestamp());
      }
    }
  }
}

// for_each_record uses the careful parser alone, so it is the judge of the fast path.
void expect_consistent(const SharedBytes& bytes) {
  is_heavy(bytes.view(), {});
  const auto valid = validate_produced(bytes, {}, kNow);
  const auto batch = BatchView::parse(bytes.view());
  if (!batch) {
    EXPECT_FALSE(valid);
    return;
  }
  std::optional<TimestampedOffset> latest;
  const auto read = for_each_record(*batch, [&](const Record& record) {
    if (!latest || record.timestamp > latest->timestamp) latest = {record.timestamp, record.offset};
  });
  const auto scanned = find_max_timestamp(*batch);
  ASSERT_EQ(scanned.has_value(), read.has_value());
  if (scanned) EXPECT_EQ(*scanned, latest);
  if (valid) EXPECT_TRUE(read && batch->crc_ok());

  Decompressor source(batch->codec(), batch->body());
  size_t expanded = 0;
  for (auto piece = source.next(); piece && !piece->empty(); piece = source.next()) expanded += piece->size();
  EXPECT_LE(expanded, decompressed_size_bound(batch->codec(), batch->body()));
}

TEST(Property, AnyChangedByteIsRefusedOrReadable) {
  for (const Codec codec : kCodecs) {
    for (uint64_t seed = 0; seed < (codec == Codec::none ? 8 : 1); ++seed) {
      const SharedBytes original = build(Generator(seed).records(8, 7), {.codec = codec});
      for (size_t at = 0; at < original.size(); ++at) {
        SCOPED_TRACE(fmt::format("{}, seed {}, byte {}", codec_name(codec), seed, at));
        const int byte = original.data()[at];
        for (const int changed : {0, 1, 0x7f, 0xff, byte ^ 0x80, byte + 1, byte + 2, byte - 2}) {
          const SharedBytes batch = SharedBytes::copy_of(original.view());
          batch.data()[at] = static_cast<uint8_t>(changed);
          stamp_crc(batch.span());
          expect_consistent(batch);
        }
      }
    }
  }
}

TEST(Property, AnyTruncationIsRefused) {
  for (const Codec codec : kCodecs) {
    const SharedBytes original = build(Generator(1).records(8, 7), {.codec = codec});
    for (size_t size = 0; size < original.size(); ++size) {
      SCOPED_TRACE(fmt::format("{}, {} bytes", codec_name(codec), size));
      const SharedBytes batch = SharedBytes::copy_of(original.view().first(size));
      EXPECT_FALSE(validate_produced(batch, {}, kNow));
      if (size < kBatchHeaderSize) continue;
      store_big_endian(batch.data() + field::kLength, static_cast<int32_t>(size - kBatchPrefixSize));
      stamp_crc(batch.span());
      EXPECT_FALSE(validate_produced(batch, {}, kNow));
      expect_consistent(batch);
    }
  }
}

}  // namespace
}  // namespace millrace::records
