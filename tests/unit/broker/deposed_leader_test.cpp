// A client that has lost the other brokers may take a deposed leader's old metadata for true.
#include "disks_fixture.h"
#include "protocol/fetch.h"
#include "protocol/offset_for_leader_epoch.h"

namespace millrace::sim {
namespace {

using namespace std::chrono_literals;
using protocol::ErrorCode;

class DeposedLeader : public TwoDisks {
 protected:
  void SetUp() override {
    create_topic("t", {first_, boss_, second_});
    ASSERT_EQ(write(first_, "t", 1), ErrorCode::none);
    EXPECT_EQ(fetch_ahead().error_code, ErrorCode::offset_out_of_range);
    EXPECT_EQ(ask_for_later_epoch(), ErrorCode::none);
    run_for(1s);
  }

  protocol::FetchResponse::Partition fetch_ahead() {
    const protocol::FetchRequest request{
        .topics = {{.topic_id = id_of("t").topic,
                    .partitions = {{.fetch_offset = 99, .partition_max_bytes = 1024}}}}};
    return wait(call(first_, request, 16)).value().body.responses.at(0).partitions.at(0);
  }

  ErrorCode ask_for_later_epoch() {
    const protocol::OffsetForLeaderEpochRequest request{.replica_id = -1, .topics = {{"t", {{0, -1, 9}}}}};
    return wait(call(first_, request, 4)).value().body.topics.at(0).partitions.at(0).error_code;
  }

  void expect_consumers_to_keep_their_place() {
    const auto fetched = fetch_ahead();
    EXPECT_EQ(fetched.error_code, ErrorCode::not_leader_or_follower);
    EXPECT_EQ(fetched.current_leader.leader_id, -1);
    EXPECT_EQ(ask_for_later_epoch(), ErrorCode::not_leader_or_follower);
  }

  bool is_replaced() {
    return run_until([&] { return leader("t") == boss_; });
  }
};

TEST_F(DeposedLeader, ResetsNoConsumerWhenAlone) {
  isolate(first_);
  ASSERT_TRUE(is_replaced());
  expect_consumers_to_keep_their_place();
}

TEST_F(DeposedLeader, ResetsNoConsumerWhileAFollowerStaysWithIt) {
  for (const int32_t id : {first_, second_}) {
    zookeeper().set_cut(id, true);
    cut(id, boss_);
  }
  ASSERT_TRUE(is_replaced());
  run_for(5s);
  expect_consumers_to_keep_their_place();
}

TEST_F(DeposedLeader, ResetsNoConsumerStraightAfterAPause) {
  broker(first_).process()->pause();
  isolate(first_);
  ASSERT_TRUE(is_replaced());
  broker(first_).process()->resume();
  expect_consumers_to_keep_their_place();
}

TEST_F(DeposedLeader, LearnsTheHighWatermarkOfAnIdleLogAfterCuttingItsFork) {
  hold(boss_, first_, protocol::ApiKey::fetch);
  ASSERT_EQ(wait(produce(first_, "t", 2, {.acks = 1})).error, ErrorCode::none);
  ASSERT_TRUE(run_until([&] { return replica(second_, "t").end == Offset(2); }));
  isolate(first_);
  ASSERT_EQ(wait(produce(first_, "t", 3, {.acks = 1})).error, ErrorCode::none);
  ASSERT_TRUE(is_replaced());
  run_for(2s);

  heal();
  ASSERT_TRUE(run_until([&] { return is_whole(); }));
  EXPECT_TRUE(run_until([&] { return replica(first_, "t").high_watermark == Offset(2); }, 5s));
}

}  // namespace
}  // namespace millrace::sim
