#include "protocol/framing.h"

#include <gtest/gtest.h>

#include "protocol/api_versions.h"
#include "protocol/fetch.h"
#include "protocol/heartbeat.h"

namespace millrace::protocol {
namespace {

ByteView after_size(const io::Outgoing& frame) { return ByteView(frame.bytes).subspan(4); }

TEST(Framing, AFlexibleResponseHeaderEndsInTaggedFields) {
  const HeartbeatResponse response{.throttle_time_ms = 1, .error_code = ErrorCode::illegal_generation};
  EXPECT_EQ(frame_response(7, response, 3).bytes, (Bytes{0, 0, 0, 10, 0, 0, 0, 7, 0, 0, 0, 1, 0, 22}));
  EXPECT_EQ(frame_response(7, response, 4).bytes, (Bytes{0, 0, 0, 12, 0, 0, 0, 7, 0, 0, 0, 0, 1, 0, 22, 0}));
}

TEST(Framing, TheApiVersionsResponseHeaderNeverDoes) {
  EXPECT_EQ(frame_response(7, ApiVersionsResponse{}, 3).bytes,
            (Bytes{0, 0, 0, 12, 0, 0, 0, 7, 0, 0, 1, 0, 0, 0, 0, 0}));
}

TEST(Framing, TheClientIdKeepsItsFixedLengthInAFlexibleHeader) {
  EXPECT_EQ(frame_request(7, "c", ApiVersionsRequest{}, 3).bytes,
            (Bytes{0, 0, 0, 15, 0, 18, 0, 3, 0, 0, 0, 7, 0, 1, 'c', 0, 1, 1, 0}));
}

TEST(Framing, ARequestIsReadBackInEveryVersion) {
  const HeartbeatRequest request{.group_id = "g", .generation_id = 3, .member_id = "m"};
  for (int16_t version = 0; version <= HeartbeatRequest::kMaxVersion; ++version) {
    const io::Outgoing frame = frame_request(9, "me", request, version);
    const RequestPrefix prefix = peek_request(after_size(frame)).value();
    EXPECT_EQ(prefix.api_key, ApiKey::heartbeat);
    EXPECT_EQ(prefix.version, version);
    EXPECT_EQ(prefix.correlation_id, 9);

    Reader reader(after_size(frame));
    EXPECT_EQ(parse_request_header(reader, is_flexible<HeartbeatRequest>(version)).value().client_id, "me");
    EXPECT_EQ(decode<HeartbeatRequest>(reader.rest(), version).value(), request);
  }
}

TEST(Framing, AShortHeaderIsRefused) {
  const Bytes frame{0, 12, 0, 0, 0, 0, 0, 1, 0, 5, 'a'};
  EXPECT_FALSE(peek_request(ByteView(frame).first(7)));
  Reader reader(frame);
  EXPECT_FALSE(parse_request_header(reader, false));
}

TEST(Framing, AResponseIsReadBackInEveryVersion) {
  const HeartbeatResponse response{.error_code = ErrorCode::not_coordinator};
  for (int16_t version = 0; version <= HeartbeatResponse::kMaxVersion; ++version) {
    const io::Outgoing frame = frame_response(9, response, version);
    const auto parsed = parse_response<HeartbeatResponse>(after_size(frame), version).value();
    EXPECT_EQ(parsed.correlation_id, 9);
    EXPECT_EQ(parsed.body, response);
  }
}

TEST(Framing, ARefusedApiVersionsRequestIsAnsweredInVersionZero) {
  const ApiVersionsResponse refusal{.error_code = ErrorCode::unsupported_version, .api_keys = {{18, 0, 2}}};
  const io::Outgoing frame = frame_response(1, refusal, 0);
  EXPECT_EQ(parse_response<ApiVersionsResponse>(after_size(frame), 4).value().body, refusal);
}

TEST(Framing, TheSizeCountsSplicedRecords) {
  FetchResponse response;
  response.responses.push_back({.partitions = {{.records = io::FileRange{.position = 5, .size = 1000}}}});
  const io::Outgoing frame = frame_response(1, response, 11);
  ASSERT_EQ(frame.splices.size(), 1U);
  EXPECT_EQ(frame.splices[0].position, frame.bytes.size());
  EXPECT_EQ(load_big_endian<uint32_t>(&frame.bytes[frame.bytes.size() - 4]), 1000U);
  EXPECT_EQ(load_big_endian<uint32_t>(frame.bytes.data()), frame.bytes.size() - 4 + 1000);
}

}  // namespace
}  // namespace millrace::protocol
