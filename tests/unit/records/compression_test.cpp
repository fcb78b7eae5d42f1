#include "records/compression.h"

#include <gtest/gtest.h>

#include "samples.h"

namespace millrace::records {
namespace {

Result<std::string> expand(Codec codec, ByteView input, size_t limit = kMaxDecompressedSize) {
  Decompressor source(codec, input, limit);
  std::string text;
  while (true) {
    MILLRACE_TRY_VALUE(piece, source.next());
    if (piece.empty()) return text;
    text += as_text(piece);
  }
}

Result<std::string> expand_hex(Codec codec, const std::string& hex) { return expand(codec, from_hex(hex)); }

// "abc" in each format.
const std::string kGzip = "1f8b 08 00 00000000 00 03 01 0300 fcff 616263 c2412435 03000000";
const std::string kRawSnappy = "03 08 616263";
const std::string kXerialHeader = "82 534e41505059 00 00000001 00000001";
const std::string kLz4 = "04224d18 60 40 82 03000080 616263 00000000";
const std::string kZstd = "28b52ffd 00 58 190000 616263";  // No content size, as Java writes it.

TEST(Compression, ReadsEachFormat) {
  EXPECT_EQ(expand_hex(Codec::gzip, kGzip).value(), "abc");
  EXPECT_EQ(expand_hex(Codec::gzip, kGzip + kGzip).value(), "abcabc");
  EXPECT_EQ(expand_hex(Codec::snappy, kRawSnappy).value(), "abc");
  EXPECT_EQ(
      expand_hex(Codec::snappy, kXerialHeader + "00000005" + kRawSnappy + "00000001 00 00000005" + kRawSnappy)
          .value(),
      "abcabc");
  EXPECT_EQ(expand_hex(Codec::lz4, kLz4).value(), "abc");
  EXPECT_EQ(expand_hex(Codec::zstd, kZstd).value(), "abc");
  EXPECT_EQ(expand_hex(Codec::zstd, kZstd + kZstd).value(), "abcabc");
}

TEST(Compression, WritesXerialSnappyAndIndependentLz4Blocks) {
  EXPECT_EQ(compress(Codec::snappy, as_bytes("abc")), from_hex(kXerialHeader + "00000005" + kRawSnappy));
  EXPECT_EQ(compress(Codec::lz4, as_bytes("abc")), from_hex(kLz4));
}

TEST(Compression, RefusesLinkedLz4Blocks) {
  const auto text = expand_hex(Codec::lz4, "04224d18 40 40 c0 03000080 616263 00000000");
  ASSERT_FALSE(text);
  EXPECT_NE(text.error().message.find("linked"), std::string::npos);
}

TEST(Compression, RefusesSizesThatAreNotTrue) {
  const Bytes four_gigabytes = from_hex("ffffffff0f 08 616263");
  EXPECT_FALSE(expand(Codec::snappy, four_gigabytes));
  EXPECT_EQ(decompressed_size_bound(Codec::snappy, four_gigabytes), 0u);
  EXPECT_FALSE(expand_hex(Codec::zstd, "28b52ffd 20 02 190000 616263"));
}

TEST(Compression, DamageIsRefusedAndLeavesTheContextUsable) {
  for (const auto& [codec, hex] : {std::pair{Codec::gzip, kGzip},
                                   {Codec::snappy, kRawSnappy},
                                   {Codec::lz4, kLz4},
                                   {Codec::zstd, kZstd}}) {
    SCOPED_TRACE(codec_name(codec));
    const Bytes whole = from_hex(hex);
    for (size_t size = 1; size < whole.size(); ++size) {
      EXPECT_FALSE(expand(codec, to_bytes(ByteView(whole).first(size)))) << size;
      EXPECT_EQ(expand(codec, whole).value(), "abc");
    }
    EXPECT_FALSE(expand_hex(codec, hex + "00"));
  }
}

TEST(Compression, GreatExpansionComesInSmallPiecesAndStopsAtTheLimit) {
  const Bytes zeros(size_t{4} << 20);
  for (const Codec codec : std::span(kCodecs).subspan(1)) {
    SCOPED_TRACE(codec_name(codec));
    const Bytes small = compress(codec, zeros);
    EXPECT_GE(decompressed_size_bound(codec, small), zeros.size());
    EXPECT_LE(Decompressor(codec, small).next().value().size(), 65536u);
    EXPECT_EQ(expand(codec, small, zeros.size()).value().size(), zeros.size());
    const auto refused = expand(codec, small, zeros.size() - 1);
    ASSERT_FALSE(refused);
    EXPECT_EQ(refused.error().code, Errc::batch_too_large);
  }
}

TEST(Compression, NamesAreKafkas) {
  for (const Codec codec : kCodecs) EXPECT_EQ(codec_named(codec_name(codec)), codec);
  EXPECT_EQ(codec_named("uncompressed"), Codec::none);
  EXPECT_EQ(codec_named("producer"), std::nullopt);
}

}  // namespace
}  // namespace millrace::records
