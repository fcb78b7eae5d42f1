#include "client/consumer/feeds.h"

#include <gtest/gtest.h>

#include "client/consumer/classic_payloads.h"
#include "consumer_samples.h"

namespace millrace::client {
namespace {

using Need = Feed::Need;

TopicView orders(int32_t epoch, uint8_t id = 1) {
  return {.name = "orders", .id = {{id}}, .partitions = {2, {BrokerId(1), LeaderEpoch(epoch)}}};
}

struct FeedsTest : ::testing::Test {
  FeedsTest() {
    rules.reset_to = kBeginning;
    feeds.add({{"orders", 0}, {"orders", 1}}, /*from_commit=*/true);
    for (const int32_t index : {0, 1}) {
      feed(index).follow(orders(0));
      feed(index).found_commit(Position{0});
    }
  }

  Feed& feed(int32_t index = 0) { return *feeds.lock().find({"orders", index}); }

  void fill(int32_t index, int batches, int count, records::Codec codec = records::Codec::none) {
    std::vector<SharedBytes> made;
    for (int64_t base = feed(index).start_fetch(); std::ssize(made) < batches; base += count) {
      made.push_back(
          numbered_batch(base, count, {.codec = codec, .leader_epoch = feed(index).leader_epoch()}));
    }
    feed(index).receive(fetched_from(made), 1);
  }

  Records poll() {
    feeds.mark_handled();
    return feeds.take().records.value();
  }

  int64_t handled() { return feeds.handled_positions().at({"orders", 0}).offset; }

  ReadingRules rules{.max_records = 4};
  Feeds feeds{rules};
};

TEST_F(FeedsTest, PartitionsTakeTurns) {
  fill(0, 1, 100);
  fill(1, 1, 100);
  for (const int32_t expected : {0, 1, 0, 1}) EXPECT_EQ(poll()[0].partition, expected);
}

TEST_F(FeedsTest, OnlyOneBatchIsDecompressedAtATimeAndNoPartitionHogs) {
  fill(0, 10, 7, records::Codec::lz4);
  fill(1, 10, 7, records::Codec::lz4);
  for (int round = 0; round < 14; ++round) {
    EXPECT_EQ(poll().size(), 4);
    EXPECT_FALSE(feed(0).backlog().holds_expanded_batch() && feed(1).backlog().holds_expanded_batch());
    EXPECT_LE(std::abs(feed(0).position()->offset - feed(1).position()->offset), 7);
  }
}

TEST_F(FeedsTest, RecordsCountAsHandledOnlyAtTheNextPoll) {
  fill(0, 1, 10);
  EXPECT_EQ(handled(), 0);
  poll();
  EXPECT_EQ(handled(), 0);
  poll();
  EXPECT_EQ(handled(), 4);
  feed().seek(6);
  EXPECT_EQ(handled(), 4);
  feed().seek(1);
  EXPECT_EQ(handled(), 1);
}

TEST_F(FeedsTest, APauseInsideACompressedBatchLosesAndRepeatsNothing) {
  fill(0, 1, 6, records::Codec::gzip);
  poll();
  feed().set_paused(true);
  EXPECT_FALSE(feed().can_fetch());
  EXPECT_TRUE(poll().empty());
  feed().set_paused(false);
  EXPECT_EQ(offsets_of(poll()), (OffsetList{4, 5}));
}

TEST_F(FeedsTest, ANewLeaderIsAskedWhereTheEpochEndsAndATruncatedPositionMovesBack) {
  fill(0, 1, 10);
  poll();
  feed().follow(orders(1));
  EXPECT_TRUE(poll().empty());
  EXPECT_FALSE(feed().can_fetch());
  EXPECT_EQ(feed().need(), Need::validation);
  feed().found_epoch_end({9, LeaderEpoch(0)});
  EXPECT_EQ(feed().start_fetch(), 4);
  feed().follow(orders(2));
  feed().found_epoch_end({3, LeaderEpoch(0)});
  EXPECT_TRUE(feed().can_fetch());
  EXPECT_EQ(feed().start_fetch(), 3);
}

TEST_F(FeedsTest, WithoutAResetPolicyTruncationIsAnErrorUntilASeek) {
  rules.reset_to.reset();
  feed().found_commit(Position{8, LeaderEpoch(0)});
  feed().follow(orders(1));
  feed().found_epoch_end({3, LeaderEpoch(0)});
  for (int round = 0; round < 2; ++round) EXPECT_EQ(feeds.take().records.error().kind(), Kind::out_of_range);
  EXPECT_EQ(feed().need(), Need::nothing);
  feed().seek(3);
  EXPECT_TRUE(poll().empty());
  EXPECT_TRUE(feed().can_fetch());
}

TEST_F(FeedsTest, WhatWasFetchedIsGivenBeforeAnOffsetOutOfRangeResets) {
  fill(0, 1, 3);
  feed().found_out_of_range();
  const Feeds::Taken taken = feeds.take();
  EXPECT_EQ(taken.records->size(), 3);
  EXPECT_TRUE(taken.has_work_for_loop);
  EXPECT_EQ(feed().need(), Need::time);
}

TEST_F(FeedsTest, AProblemComesAfterTheRecordsBeforeItAndStopsNoOtherPartition) {
  fill(0, 1, 2);
  feed().fail(ClientError(Kind::corrupt, "damaged"));
  fill(1, 1, 3);
  EXPECT_EQ(poll().size(), 2);
  EXPECT_EQ(feeds.take().records.error().kind(), Kind::corrupt);
  EXPECT_EQ(poll().size(), 3);
}

TEST_F(FeedsTest, ATopicThatIsMadeAgainStartsOverOnceEvenIfMetadataLags) {
  fill(0, 1, 10);
  poll();
  feed().follow(orders(0, 2));
  EXPECT_EQ(feed().need(), Need::time);
  feed().found_offset(0);
  fill(0, 1, 2);
  poll();
  feed().follow(orders(0, 1));
  feed().follow(orders(0, 2));
  EXPECT_EQ(feed().position()->offset, 2);
}

TEST(ClassicPayloads, ReadLaterVersionsAndRefuseWhatIsCutShort) {
  Bytes subscription = write_subscription({"a", "b"}, 4);
  subscription[1] = 9;
  subscription.push_back(0xff);
  EXPECT_EQ(read_subscription(subscription), (std::vector<std::string>{"a", "b"}));
  EXPECT_FALSE(read_subscription(ByteView(subscription).first(8)));
  const Bytes assignment = write_assignment({{"b", 1}, {"a", 2}, {"b", 0}});
  EXPECT_EQ(read_assignment(assignment), (Partitions{{"a", 2}, {"b", 0}, {"b", 1}}));
  EXPECT_FALSE(read_assignment(ByteView(assignment).first(9)));
  EXPECT_EQ(read_assignment({}), Partitions());
}

TEST(ConsumerOptions, DefaultsFollowWhatElseWasGiven) {
  const auto from = [](const Settings& given) {
    return ConsumerOptions::from(*ClientSettings::parse(given));
  };
  EXPECT_EQ(from({{"group.id", ""}})->group, "default");
  EXPECT_FALSE(from({})->assigns_with_group);
  EXPECT_FALSE(from({})->creates_topics);
  EXPECT_TRUE(from({{"group.id", "billing"}})->assigns_with_group);
  EXPECT_EQ(from({{"session.timeout.ms", "900"}})->heartbeat_interval, io::Millis(300));
  EXPECT_FALSE(from({{"session.timeout.ms", "900"}, {"heartbeat.interval.ms", "900"}}));
  EXPECT_EQ(
      from({{"partition.assignment.strategy", "org.apache.kafka.clients.consumer.RoundRobinAssignor, range"}})
          ->assignors,
      (std::vector<std::string>{"roundrobin", "range"}));
}

}  // namespace
}  // namespace millrace::client
