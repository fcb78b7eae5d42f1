#include "protocol/reader.h"

#include <gtest/gtest.h>

#include "protocol/api_versions.h"
#include "protocol/describe_groups.h"
#include "protocol/heartbeat.h"
#include "protocol/metadata.h"
#include "protocol/produce.h"

namespace millrace::protocol {
namespace {

template <Message M>
testing::AssertionResult refused(const Bytes& bytes, int16_t version, std::string_view reason) {
  const Result<M> outcome = decode<M>(bytes, version);
  if (outcome) return testing::AssertionFailure() << "accepted";
  return testing::AssertionResult(outcome.error().message.contains(reason)) << outcome.error().message;
}

TEST(Reader, ReadsVarintsOfEveryWidth) {
  for (const uint32_t value : {0U, 127U, 128U, 16383U, 16384U, 1U << 21, 1U << 28, UINT32_MAX}) {
    Writer writer;
    writer.write_varint(value);
    const Bytes bytes = std::move(writer).finish_bytes();
    Reader reader(bytes);
    EXPECT_EQ(reader.read_varint(), value);
    EXPECT_TRUE(reader.ok() && reader.remaining() == 0);
  }
}

TEST(Reader, RefusesAVarintThatOverflowsOrNeverEnds) {
  for (const Bytes& bytes :
       {Bytes{0xff, 0xff, 0xff, 0xff, 0x10}, Bytes{0x80, 0x80, 0x80, 0x80, 0x80, 0}, Bytes{0x81}}) {
    Reader reader(bytes);
    EXPECT_EQ(reader.read_varint(), 0U);
    EXPECT_FALSE(reader.ok());
  }
}

TEST(Reader, KeepsItsFirstFailure) {
  const Bytes bytes{1, 2, 3};
  Reader reader(bytes);
  EXPECT_EQ(reader.read<int8_t>(), 1);
  EXPECT_EQ(reader.read<int32_t>(), 0);
  EXPECT_EQ(reader.read<int8_t>(), 0);
  EXPECT_FALSE(reader.expect_version(9, 0, 1));
  EXPECT_EQ(reader.status("this").error().message, "cannot read this: it ends too early (at byte 1)");
}

TEST(Reader, RefusesHugeCountsAndLengths) {
  EXPECT_TRUE(refused<MetadataRequest>({0x7f, 0xff, 0xff, 0xff}, 1, "longer than the bytes"));
  EXPECT_TRUE(refused<MetadataRequest>({0xff, 0xff, 0xff, 0xff, 0x0f}, 9, "longer than the bytes"));
  EXPECT_TRUE(refused<HeartbeatRequest>({0x7f, 0xff, 'a'}, 0, "ends too early"));
  EXPECT_TRUE(refused<ApiVersionsRequest>({1, 1, 0xff, 0xff, 0xff, 0xff, 0x0f}, 3, "ends too early"));
  EXPECT_TRUE(refused<ApiVersionsRequest>({1, 1, 1, 9, 0xff, 0xff, 0xff, 0xff, 0x0f}, 3, "ends too early"));
}

TEST(Reader, RefusesARequestThatWeighsTooMuchInElementsOrInText) {
  const Bytes bytes = to_bytes(DescribeGroupsRequest{.groups = {"one", "three"}}, 0);
  const size_t whole = 2 * Reader::kElementWeight + 8 * Reader::kCopiedByteWeight;
  size_t weight = whole;
  EXPECT_TRUE(decode_and_weigh<DescribeGroupsRequest>(bytes, 0, weight));
  EXPECT_EQ(weight, whole);
  for (size_t limit : {whole - 1, Reader::kElementWeight})
    EXPECT_FALSE(decode_and_weigh<DescribeGroupsRequest>(bytes, 0, limit));
}

TEST(Reader, WeighsACountByTheSizeOfItsElements) {
  // Two entries of six bytes each cannot fit in eleven.
  Bytes bytes{0, 0, 0, 0, 0, 2};
  bytes.resize(bytes.size() + 11);
  EXPECT_TRUE(refused<ApiVersionsResponse>(bytes, 0, "longer than the bytes"));
}

TEST(Reader, SharesItsBudgetAmongAllArrays) {
  const ProduceRequest::Topic topic{.partition_data = {{}, {}}};
  const Bytes bytes = to_bytes(ProduceRequest{.topic_data = {topic, topic}}, 9);
  EXPECT_TRUE(decode<ProduceRequest>(bytes, 9, 6));
  EXPECT_FALSE(decode<ProduceRequest>(bytes, 9, 5));
}

TEST(Reader, AllowsAMillionElementsByDefault) {
  Bytes bytes;
  append_big_endian(bytes, int32_t{1'000'001});
  bytes.resize(4 + 2 * 1'000'001);
  EXPECT_TRUE(refused<DescribeGroupsRequest>(bytes, 0, "too many array elements"));
}

TEST(Reader, RefusesAnOverlongCompactString) {
  Writer writer;
  writer.write_bytes(Bytes(kMaxStringSize + 1, 'a'), true);
  EXPECT_TRUE(refused<HeartbeatRequest>(std::move(writer).finish_bytes(), 4, "longer than 32767"));
}

TEST(Reader, AcceptsNullOnlyInVersionsThatAllowIt) {
  const Bytes null_topics{0xff, 0xff, 0xff, 0xff};
  EXPECT_TRUE(refused<MetadataRequest>(null_topics, 0, "null"));
  EXPECT_EQ(decode<MetadataRequest>(null_topics, 1).value().topics, std::nullopt);
  EXPECT_TRUE(refused<HeartbeatRequest>({0xff, 0xff, 0, 0, 0, 0, 0, 0}, 0, "null"));
}

TEST(Reader, SkipsUnknownTagsAndConfinesKnownOnes) {
  // Tag 3 is a bool; tag 9 is unknown.
  const Bytes padded{0, 0, 1, 0, 0, 0, 0, 2, 3, 2, 1, 0xaa, 9, 1, 0xbb};
  EXPECT_EQ(decode<ApiVersionsResponse>(padded, 3).value(), ApiVersionsResponse{.zk_migration_ready = true});
  EXPECT_TRUE(refused<ApiVersionsResponse>({0, 0, 1, 0, 0, 0, 0, 2, 3, 0, 9, 1, 0xbb}, 3, "ends too early"));
}

TEST(Reader, RefusesAVersionOutsideTheSchema) {
  const Bytes bytes = to_bytes(ProduceRequest{}, 3);
  EXPECT_EQ(decode<ProduceRequest>(bytes, 2).error().code, Errc::unsupported);
  EXPECT_EQ(decode<ProduceRequest>(bytes, ProduceRequest::kMaxVersion + 1).error().code, Errc::unsupported);
}

TEST(Reader, GivesRecordsAsAViewIntoTheFrame) {
  const Bytes frame =
      to_bytes(ProduceRequest{.topic_data = {{.partition_data = {{.records = as_bytes("abc")}}}}}, 3);
  const ProduceRequest request = decode<ProduceRequest>(frame, 3).value();
  const ByteView records = std::get<ByteView>(request.topic_data.at(0).partition_data.at(0).records);
  EXPECT_EQ(records.data(), &frame[frame.size() - 3]);
  EXPECT_EQ(records.size(), 3U);
}

TEST(Reader, ResetsAMessageThatIsUsedAgain) {
  HeartbeatRequest request{.group_instance_id = "stale"};
  const Bytes bytes = to_bytes(HeartbeatRequest{}, 0);
  Reader reader(bytes);
  decode(reader, request, 0);
  EXPECT_EQ(request, HeartbeatRequest{});
}

}  // namespace
}  // namespace millrace::protocol
