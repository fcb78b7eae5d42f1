#include "protocol/writer.h"

#include <gtest/gtest.h>

#include "protocol/fetch.h"
#include "protocol/heartbeat.h"
#include "protocol/join_group.h"

namespace millrace::protocol {
namespace {

template <Message M>
M round_trip(const M& message, int16_t version) {
  return decode<M>(to_bytes(message, version), version).value();
}

FetchResponse fetch_response(const Records& records) {
  return {
      .responses = {{.partitions = {{.current_leader = {1, 2}, .records = records}, {.records = records}}}}};
}

TEST(Writer, OmitsFieldsThatAVersionLacks) {
  EXPECT_EQ(to_bytes(HeartbeatRequest{.group_instance_id = "i"}, 2), to_bytes(HeartbeatRequest{}, 2));
}

TEST(Writer, WritesNullAsEmptyWhereAVersionHasNoNull) {
  EXPECT_EQ(round_trip(JoinGroupResponse{}, 6).protocol_name, "");
  EXPECT_EQ(round_trip(JoinGroupResponse{}, 7).protocol_name, std::nullopt);
}

TEST(Writer, ClipsALongStringBetweenCharacters) {
  const std::string fits(kMaxStringSize, 'a');
  const std::string shorter(kMaxStringSize - 2, 'a');
  for (const int16_t version : {int16_t{0}, int16_t{4}}) {
    EXPECT_EQ(round_trip(HeartbeatRequest{.group_id = fits}, version).group_id, fits);
    EXPECT_EQ(round_trip(HeartbeatRequest{.group_id = fits + "b"}, version).group_id, fits);
    EXPECT_EQ(round_trip(HeartbeatRequest{.group_id = shorter + "€"}, version).group_id, shorter);
  }
}

TEST(Writer, SizesATaggedFieldOfAnyLength) {
  for (const size_t size : {0U, 126U, 127U, 20'000U}) {
    const FetchRequest request{.cluster_id = std::string(size, 'c'), .replica_state = {1, 2}};
    EXPECT_EQ(round_trip(request, 15), request);
  }
}

TEST(Writer, SplicesSharedRecordsWhereItWouldCopyAView) {
  const SharedBytes batch = SharedBytes::copy_of(as_bytes("batch"));
  Writer writer;
  encode(writer, fetch_response(batch), 12);
  const io::Outgoing out = std::move(writer).finish();
  ASSERT_EQ(out.splices.size(), 2U);
  EXPECT_EQ(std::get<SharedBytes>(out.splices[1].payload).data(), batch.data());
  EXPECT_EQ(to_bytes(fetch_response(batch), 12), to_bytes(fetch_response(batch.view()), 12));
}

TEST(Writer, WritesNoRecordsAsEmptyAndNeverNull) {
  for (const Records& none : {Records(), Records(SharedBytes()), Records(io::FileRange{})}) {
    const Bytes bytes = to_bytes(fetch_response(none), 11);
    EXPECT_EQ(load_big_endian<int32_t>(&bytes[bytes.size() - 4]), 0);
  }
}

}  // namespace
}  // namespace millrace::protocol
