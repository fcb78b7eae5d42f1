#include <thread>

#include "reading.h"

namespace millrace::testing {
namespace {

using Kind = ClientError::Kind;
using namespace std::chrono_literals;

Consumer reader_of(const std::vector<TopicPartition>& partitions, Settings extra = {}) {
  extra.try_emplace("auto.offset.reset", "earliest");
  Consumer consumer(settings(std::move(extra)));
  consumer.assign(partitions);
  return consumer;
}

TEST(Consumer, ReadsEveryFieldInEveryCodecAndItsRecordsOutliveIt) {
  const std::string topic = new_topic();
  for (const char* codec : {"none", "gzip", "snappy", "lz4", "zstd"}) {
    Producer producer(settings({{"compression.type", codec}}));
    producer.send(
        {.topic = topic, .key = "", .value = codec, .headers = {{"a", "1"}, {"b"}}, .timestamp = 1234});
    producer.send({.topic = topic});
    producer.close();
  }
  std::vector<Records> polls;
  std::vector<ConsumedRecord> records;
  {
    Consumer consumer = reader_of({{topic, 0}}, {{"max.poll.records", "3"}});
    until([&] {
      polls.push_back(consumer.poll(kMoment));
      EXPECT_LE(polls.back().size(), 3);
      records.insert(records.end(), polls.back().begin(), polls.back().end());
      return records.size() == 10;
    });
  }
  EXPECT_EQ(records[8].value, "zstd");
  for (size_t index = 0; index < records.size(); index += 2) {
    const ConsumedRecord& full = records[index];
    EXPECT_EQ(std::tuple(full.topic, full.partition, full.offset, full.timestamp, full.key),
              std::tuple(topic, 0, static_cast<int64_t>(index), 1234, ""));
    ASSERT_EQ(full.headers.size(), 2);
    EXPECT_EQ(full.headers[0].value, "1");
    EXPECT_EQ(full.headers[1].key, "b");
    EXPECT_FALSE(full.headers[1].value || records[index + 1].key || records[index + 1].value);
  }
}

TEST(Consumer, NoPartitionStarvesWhenEveryBatchIsOverTheFetchLimits) {
  const std::string topic = new_topic(4);
  // One broker leads both.
  for (const int partition : {0, 3}) write(topic, partition, 0, 300, {{"batch.size", "200"}});
  Consumer consumer =
      reader_of({{topic, 0}, {topic, 3}}, {{"fetch.max.bytes", "1"}, {"max.partition.fetch.bytes", "1"}});
  consumer.positions();
  std::map<int32_t, Numbers> values;
  until([&] {
    for (const ConsumedRecord& record : consumer.poll(kMoment))
      values[record.partition].push_back(number_in(record));
    EXPECT_LT(std::abs(std::ssize(values[0]) - std::ssize(values[3])), 100);
    return values[0].size() + values[3].size() == 600;
  });
  EXPECT_EQ(values[0], numbers(0, 300));
  EXPECT_EQ(values[3], numbers(0, 300));
}

TEST(Consumer, SeeksToAnOffsetATimeAndEitherEndEvenDuringALongFetch) {
  const TopicPartition partition{new_topic(), 0};
  Producer producer(settings());
  for (const int64_t number : numbers(0, 10)) {
    producer.send({.topic = partition.topic, .value = std::to_string(number), .timestamp = 1000 * number});
  }
  producer.flush();
  Consumer consumer = reader_of({partition}, {{"fetch.max.wait.ms", "600000"}});
  EXPECT_EQ(read(consumer, 10), numbers(0, 10));
  consumer.seek({{partition, 7}});
  EXPECT_EQ(read(consumer, 3), numbers(7, 10));
  consumer.seek_to_time({partition}, 4500);
  EXPECT_EQ(read(consumer, 5), numbers(5, 10));
  consumer.seek_to_time({partition}, kBeginning);
  EXPECT_EQ(consumer.positions().at(partition), 0);
  EXPECT_EQ(consumer.offsets_at({partition}, 99'000).at(partition), 10);
  consumer.seek_to_time({partition}, kEnd);
  write(partition.topic, 0, 10, 11);
  EXPECT_EQ(read(consumer, 1), Numbers{10});
}

TEST(Consumer, ASeekEndsALongFetchThatWasStillConnecting) {
  const TopicPartition partition{new_topic(), 0};
  write(partition.topic, 0, 0, 10);
  Consumer consumer = reader_of({partition}, {{"fetch.max.wait.ms", "600000"}});
  consumer.seek_to_time({partition}, kEnd);
  const int leader = leader_of(partition.topic, 0);
  pause_broker(leader);
  EXPECT_TRUE(consumer.poll(kMoment).empty());
  consumer.seek({{partition, 7}});
  EXPECT_TRUE(consumer.poll(300ms).empty());
  resume_broker(leader);
  EXPECT_EQ(read(consumer, 3), numbers(7, 10));
}

TEST(Consumer, APausedPartitionGivesNothingAndGoesOnWhereItWas) {
  const std::string topic = new_topic(4);
  write(topic, 0, 0, 6);
  Consumer consumer = reader_of({{topic, 0}, {topic, 3}}, {{"max.poll.records", "2"}});
  EXPECT_EQ(read(consumer, 2), numbers(0, 2));
  consumer.pause({{topic, 0}});
  write(topic, 3, 100, 104);
  EXPECT_EQ(read(consumer, 4), numbers(100, 104));
  consumer.resume({{topic, 0}});
  EXPECT_EQ(read(consumer, 4), numbers(2, 6));
}

TEST(Consumer, WakeEndsTheWaitingPollOrTheNext) {
  Consumer consumer = reader_of({{new_topic(), 0}});
  consumer.wake();
  EXPECT_TRUE(consumer.poll(std::chrono::milliseconds::max()).empty());
  const std::jthread waker([&] { consumer.wake(); });
  EXPECT_TRUE(consumer.poll(1h).empty());
}

TEST(Consumer, ResetsAsAutoOffsetResetSays) {
  const TopicPartition partition{new_topic(), 0};
  write(partition.topic, 0, 0, 10);
  Admin(settings()).delete_records({{partition, 4}});

  Consumer earliest = reader_of({partition});
  earliest.seek({{partition, 1}});
  EXPECT_EQ(read(earliest, 6), numbers(4, 10));

  Consumer latest = reader_of({partition}, {{"auto.offset.reset", "latest"}});
  EXPECT_EQ(latest.positions().at(partition), 10);

  Consumer none = reader_of({partition}, {{"auto.offset.reset", "none"}});
  EXPECT_EQ(error_from_polling(none).kind(), Kind::out_of_range);
  none.seek({{partition, 99}});
  EXPECT_EQ(error_from_polling(none).broker_code(), 1);
  none.seek({{partition, 9}});
  EXPECT_EQ(read(none, 1), Numbers{9});
}

TEST(Consumer, ReadCommittedSkipsAbortedRecordsAndWaitsForOpenTransactions) {
  const TopicPartition partition{new_topic(), 0};
  Producer producer(settings({{"transactional.id", new_name()}}));
  const auto begin_with = [&](std::string_view value) {
    producer.begin_transaction();
    producer.deliver({.topic = partition.topic, .value = value});
  };
  begin_with("1");
  producer.abort_transaction();
  begin_with("2");
  producer.commit_transaction();
  begin_with("3");
  write(partition.topic, 0, 4, 5);

  Consumer everything = reader_of({partition});
  EXPECT_EQ(read(everything, 4), numbers(1, 5));
  Consumer consumer = reader_of({partition}, {{"isolation.level", "read_committed"}});
  EXPECT_EQ(read(consumer, 1), Numbers{2});
  EXPECT_EQ(consumer.offsets_at({partition}, kEnd).at(partition), 4);
  producer.abort_transaction();
  EXPECT_EQ(read(consumer, 1), Numbers{4});
  until([&] {
    EXPECT_TRUE(consumer.poll(kMoment).empty());
    return consumer.positions().at(partition) == 7;
  });
}

TEST(Consumer, AnAutomaticCommitCoversOnlyEarlierPolls) {
  const TopicPartition partition{new_topic(), 0};
  write(partition.topic, 0, 0, 10);
  const Settings group{{"group.id", new_name()}, {"auto.commit.interval.ms", "1"}, {"max.poll.records", "1"}};
  {
    Consumer consumer = reader_of({partition}, group);
    EXPECT_EQ(read(consumer, 3), numbers(0, 3));
    until([&] { return consumer.committed({partition}) == Offsets{{partition, 2}}; });
  }
  Consumer second = reader_of({partition}, group);
  EXPECT_EQ(read(second, 2), numbers(2, 4));
  second.close();
  EXPECT_EQ(reader_of({partition}, group).positions().at(partition), 4);
}

TEST(Consumer, GoesOnThroughTheDeathOfItsLeader) {
  const std::string topic = new_topic();
  write(topic, 0, 0, 100);
  Consumer consumer = reader_of({{topic, 0}}, {{"max.poll.records", "1"}});
  EXPECT_EQ(read(consumer, 30), numbers(0, 30));
  kill_broker(leader_of(topic));
  write(topic, 0, 100, 150);
  EXPECT_EQ(read(consumer, 120), numbers(30, 150));
}

TEST(Consumer, NoticesThatAnUncleanLeaderCutTheLog) {
  const std::string topic = new_name();
  Admin admin(settings());
  admin.create_topic(
      {topic, 1, 2, {{"unclean.leader.election.enable", "true"}, {"min.insync.replicas", "1"}}});
  write(topic, 0, 0, 5);
  const TopicInfo::Partition placed = admin.describe_topic(topic).partitions[0];
  const int32_t follower = placed.replicas[placed.replicas[0] == placed.leader ? 1 : 0];
  kill_broker(follower);
  write(topic, 0, 5, 10);
  Consumer resetting = reader_of({{topic, 0}});
  Consumer strict = reader_of({{topic, 0}}, {{"auto.offset.reset", "none"}});
  strict.seek({{{topic, 0}, 0}});
  EXPECT_EQ(read(resetting, 10), read(strict, 10));

  kill_broker(placed.leader);
  start_broker(follower);
  write(topic, 0, 100, 110);
  EXPECT_EQ(read(resetting, 10), numbers(100, 110));
  const ClientError error = error_from_polling(strict);
  EXPECT_EQ(error.kind(), Kind::out_of_range);
  EXPECT_NE(std::string(error.what()).find("cut back to offset 5"), std::string::npos) << error.what();
}

TEST(Consumer, ReportsADeletedTopicAndStartsOverInItsNamesake) {
  const std::string topic = new_topic();
  write(topic, 0, 0, 5);
  Consumer consumer = reader_of({{topic, 0}});
  EXPECT_EQ(read(consumer, 5), numbers(0, 5));
  Admin admin(settings());
  admin.delete_topic(topic);
  EXPECT_EQ(error_from_polling(consumer).kind(), Kind::not_found);
  consumer.pause({{topic, 0}});
  admin.create_topic({topic, 1, 3});
  write(topic, 0, 100, 110);
  until([&] { return !kind_thrown_by([&] { consumer.offsets_at({{topic, 0}}, kEnd); }); });
  consumer.resume({{topic, 0}});
  EXPECT_EQ(read(consumer, 10), numbers(100, 110));
}

TEST(Consumer, SaysWhenNoBrokerAnswers) {
  const std::string all = settings().at("bootstrap.servers");
  for (const ClusterInfo::Broker& broker : Admin(settings()).describe_cluster().brokers) {
    if (broker.id != 3) continue;
    kill_broker(broker.id);
    const std::string dead = broker.host + ":" + std::to_string(broker.port);
    Consumer consumer =
        reader_of({{"orders", 0}}, {{"bootstrap.servers", dead}, {"default.api.timeout.ms", "200"}});
    EXPECT_EQ(error_from_polling(consumer).kind(), Kind::unreachable);
    EXPECT_EQ(kind_thrown_by([&] { consumer.positions(); }), Kind::unreachable);
    return;
  }
  FAIL() << "broker 3 is not among " << all;
}

TEST(Consumer, RefusesCallsThatAreOutOfTurn) {
  const TopicPartition partition{new_topic(), 0};
  Consumer consumer(settings());
  EXPECT_EQ(kind_thrown_by([&] { consumer.poll(kMoment); }), Kind::invalid);
  EXPECT_EQ(kind_thrown_by([&] { consumer.subscribe({}); }), Kind::invalid);
  EXPECT_EQ(kind_thrown_by([&] { consumer.assign({{partition.topic, -1}}); }), Kind::invalid);
  EXPECT_EQ(kind_thrown_by([&] { consumer.seek({{partition, 0}}); }), Kind::invalid);
  consumer.assign({partition});
  EXPECT_EQ(kind_thrown_by([&] { consumer.seek({{partition, kEnd}}); }), Kind::invalid);
  EXPECT_EQ(kind_thrown_by([&] { consumer.subscribe({partition.topic}); }), Kind::invalid);
  EXPECT_EQ(kind_thrown_by([&] { consumer.commit(); }), Kind::invalid);
  consumer.close();
  consumer.close();
  EXPECT_EQ(kind_thrown_by([&] { consumer.poll(kMoment); }), Kind::closed);
}

ProgramLoop::Coroutine read_and_commit(AsyncConsumer& consumer, TopicPartition partition, Numbers& values) {
  co_await consumer.assign({partition});
  co_await consumer.seek({{partition, 2}});
  while (values.size() < 8) {
    for (const ConsumedRecord& record : co_await consumer.poll(1min)) values.push_back(number_in(record));
  }
  co_await consumer.commit();
  EXPECT_EQ(co_await consumer.committed({partition}), (Offsets{{partition, 10}}));
  co_await consumer.close();
}

TEST(Consumer, WorksInACoroutine) {
  const TopicPartition partition{new_topic(), 0};
  write(partition.topic, 0, 0, 10);
  ProgramLoop loop;
  AsyncConsumer consumer(settings({{"group.id", new_name()}, {"max.poll.records", "3"}}), loop.form());
  Numbers values;
  loop.run(read_and_commit(consumer, partition, values));
  EXPECT_EQ(values, numbers(2, 10));
}

}  // namespace
}  // namespace millrace::testing
