#include <atomic>
#include <semaphore>
#include <set>
#include <thread>

#include <millrace/coroutines.h>

#include "producer_support.h"
#include "reading.h"
#include "tampered_producer.h"

namespace millrace::testing {
namespace {

constexpr int kMessageTooLarge = 10;
constexpr int kInvalidTimestamp = 32;
constexpr int kInvalidRecord = 87;

// Only a full batch or a flush sends anything.
Settings patient(Settings extra = {}) {
  extra.insert({{"linger.ms", "600000"}, {"delivery.timeout.ms", "700000"}});
  return settings(extra);
}

TEST(Producer, StoresEveryPartOfARecordInEveryCodec) {
  for (const std::string codec : {"none", "gzip", "snappy", "lz4", "zstd"}) {
    SCOPED_TRACE(codec);
    const std::string topic = new_topic();
    const std::string large(200'000, 'x');
    Producer producer(settings({{"compression.type", codec}}));
    producer.send({topic, "", std::nullopt, {{"a", "1"}, {"b"}, {"a", ""}}, 0, 5000});
    producer.send({.topic = topic, .value = "", .timestamp = 1000});
    const Delivery last = producer.deliver({.topic = topic, .value = large});
    EXPECT_EQ(last.offset, 2);
    read_records(topic, 0, 3, [&](const ConsumedRecord& record) {
      const std::optional<std::string_view> values[] = {std::nullopt, "", large};
      const int64_t timestamps[] = {5000, 1000, last.timestamp};
      ASSERT_LT(record.offset, 3);
      EXPECT_EQ(record.value, values[record.offset]);
      EXPECT_EQ(record.timestamp, timestamps[record.offset]);
      EXPECT_EQ(record.key.has_value(), record.offset == 0);
      std::string headers;
      for (const Header& header : record.headers) (headers += header.key) += header.value.value_or("null");
      EXPECT_EQ(headers, record.offset == 0 ? "a1bnulla" : "");
    });
  }
}

TEST(Producer, CompressionLetsARecordThroughThatWouldBeTooLarge) {
  const std::string topic = topic_with({{"max.message.bytes", "20000"}});
  const std::string value(100'000, 'x');
  for (const std::string codec : {"gzip", "snappy", "lz4", "zstd"}) {
    EXPECT_GE(Producer(settings({{"compression.type", codec}})).deliver({topic, "k", value}).offset, 0);
  }
  EXPECT_EQ(kind_thrown_by([&] { Producer(settings()).deliver({topic, "k", value}); }), Kind::refused);
}

TEST(Producer, ChoosesByNameThenByFunctionThenByKey) {
  const std::string topic = new_topic(7);
  Producer producer(settings());
  EXPECT_EQ(producer.deliver({topic, "alice"}).partition, 1);
  EXPECT_EQ(producer.deliver({topic, "bob"}).partition, 5);
  EXPECT_EQ(producer.deliver({topic, ""}).partition, 2);
  EXPECT_EQ(producer.deliver({.topic = topic, .key = "bob", .partition = 3}).partition, 3);

  Producer custom(settings());
  custom.set_partitioner(
      [](const Record& record, int32_t count) { return count - std::stoi(std::string(*record.key)); });
  EXPECT_EQ(custom.deliver({topic, "1"}).partition, 6);
  EXPECT_EQ(custom.deliver({.topic = topic, .key = "1", .partition = 0}).partition, 0);
  EXPECT_EQ(kind_thrown_by([&] { custom.send({topic, "0"}); }), Kind::invalid);
  EXPECT_EQ(kind_thrown_by([&] { custom.send({topic, "throws"}); }), Kind::invalid);
}

TEST(Producer, RotatesABatchOrARecordAtATime) {
  const std::string topic = new_topic(3);
  const std::string value(200, 'x');
  for (const auto& [rotation, run] : {std::pair("batch", 4), std::pair("record", 1)}) {
    std::vector<int32_t> chosen(24);
    Producer producer(patient({{"partitioner.rotation", rotation}, {"batch.size", "1000"}}));
    for (int32_t& partition : chosen) {
      producer.send({.topic = topic, .value = value},
                    [&partition](const Delivery& delivery) { partition = delivery.partition; });
    }
    producer.flush();
    for (int index = 0; index < 24; ++index)
      EXPECT_EQ(chosen[index], (chosen[0] + index / run) % 3) << rotation;
  }
}

TEST(Producer, RotationStartsAtRandom) {
  const std::string topic = new_topic(3);
  std::set<int32_t> starts;
  until([&] {
    starts.insert(Producer(settings()).deliver({topic}).partition);
    return starts.size() == 3;
  });
}

TEST(Producer, DeliversInOrderWithEachAcks) {
  for (const std::string acks : {"0", "1", "all"}) {
    const std::string topic = new_topic();
    // With acks=0, a record that comes before the leader is ready is not sent again.
    Producer(settings()).deliver({.topic = topic, .value = "0"});
    const Values values = numbers(5000);
    Deliveries deliveries;
    {
      Producer producer(settings({{"acks", acks}, {"batch.size", "1000"}}));
      for (size_t index = 1; index < values.size(); ++index) {
        producer.send({.topic = topic, .value = values[index]}, deliveries.keep());
      }
    }
    int64_t offset = 0;
    for (const Delivery& delivery : deliveries.so_far()) {
      ++offset;
      ASSERT_FALSE(delivery.error) << delivery.error->what();
      ASSERT_EQ(delivery.offset, acks == "0" ? -1 : offset);
    }
    EXPECT_EQ(offset, 4999);
    EXPECT_EQ(read_values(topic, 5000), values);
  }
}

TEST(Producer, SendsAFullBatchAtOnceAndAnotherAfterItsLinger) {
  const std::string topic = new_topic(2);
  Deliveries deliveries;
  Producer producer(patient({{"batch.size", "1000"}}));
  producer.send({.topic = topic, .value = "waits", .partition = 0}, deliveries.keep());
  producer.send({.topic = topic, .value = std::string(1000, 'x'), .partition = 1}, deliveries.keep());
  EXPECT_EQ(deliveries.wait_for(1).at(0).partition, 1);
  EXPECT_EQ(read_values(topic, 0), Values());
  producer.flush();
  EXPECT_EQ(deliveries.so_far().size(), 2);

  Producer lingering(settings({{"linger.ms", "20"}}));
  for (size_t count = 3; count < 6; ++count) {
    lingering.send({topic}, deliveries.keep());
    EXPECT_EQ(deliveries.wait_for(count).size(), count);
  }
}

TEST(Producer, ReportsTheTimeThatTheTopicSets) {
  const std::string topic = topic_with({{"message.timestamp.type", "LogAppendTime"}});
  const Delivery delivery = Producer(settings()).deliver({.topic = topic, .timestamp = 5});
  EXPECT_GT(delivery.timestamp, 5);
  read_records(topic, 0, 1,
               [&](const ConsumedRecord& record) { EXPECT_EQ(record.timestamp, delivery.timestamp); });
}

TEST(Producer, RefusesWhatCannotBeSent) {
  const std::string topic = new_topic(2);
  Producer producer(settings({{"allow.auto.create.topics", "false"}, {"max.request.size", "1000"}}));
  const auto refusal = [&](const Record& record) { return kind_thrown_by([&] { producer.send(record); }); };
  EXPECT_EQ(refusal({new_name()}), Kind::not_found);
  EXPECT_EQ(refusal({"no spaces"}), Kind::refused);
  EXPECT_EQ(refusal({""}), Kind::invalid);
  EXPECT_EQ(refusal({.topic = topic, .partition = 2}), Kind::not_found);
  EXPECT_EQ(refusal({.topic = topic, .partition = -1}), Kind::invalid);
  EXPECT_EQ(refusal({.topic = topic, .timestamp = -1}), Kind::invalid);
  EXPECT_EQ(refusal({topic, std::string(1000, 'x')}), Kind::invalid);
  EXPECT_EQ(kind_thrown_by([&] { producer.begin_transaction(); }), Kind::invalid);

  std::optional<Kind> from_callback;
  producer.send({topic}, [&](const Delivery&) { from_callback = refusal({topic}); });
  producer.close();
  EXPECT_EQ(from_callback, Kind::invalid);
  EXPECT_EQ(refusal({topic}), Kind::closed);
}

TEST(Producer, HasAnUnknownTopicCreated) { EXPECT_EQ(Producer(settings()).deliver({new_name()}).offset, 0); }

TEST(Producer, ASendThatMayNotWaitSucceedsOnceTheTopicIsKnown) {
  const std::string topic = new_topic();
  Producer producer(settings({{"max.block.ms", "0"}}));
  until([&] { return !kind_thrown_by([&] { producer.send({topic, "k", "v"}); }); });
  producer.flush();
  EXPECT_EQ(read_values(topic, 1), Values{"v"});
}

TEST(Producer, FindsNewPartitions) {
  const std::string topic = new_topic();
  Producer producer(settings({{"metadata.max.age.ms", "50"}}));
  producer.deliver({topic});
  Admin(settings()).grow_topic(topic, 2);
  until([&] { return producer.deliver({topic}).partition == 1; });
}

// Sends 100 records in one batch, of which `spoil` makes every tenth bad.
void expect_only_bad_records_to_fail(const std::string& topic, const Settings& extra, int code,
                                     const std::function<void(Record&)>& spoil) {
  Deliveries deliveries;
  Producer producer(patient(extra));
  producer.deliver({topic, "first", "first"});
  Values good = {"first"};
  const Values values = numbers(100);
  for (size_t index = 0; index < values.size(); ++index) {
    Record record{topic, values[index], values[index]};
    index % 10 == 9 ? spoil(record) : good.push_back(values[index]);
    producer.send(record, deliveries.keep());
  }
  producer.flush();
  const std::vector<Delivery> results = deliveries.so_far();
  ASSERT_EQ(results.size(), 100);
  for (size_t index = 0; index < results.size(); ++index) {
    const auto& error = results[index].error;
    EXPECT_EQ(error ? error->broker_code() : 0, index % 10 == 9 ? code : 0) << index;
    EXPECT_EQ(results[index].offset, index % 10 == 9 ? -1 : static_cast<int64_t>(1 + index - index / 10));
  }
  EXPECT_EQ(read_values(topic, good.size()), good);
}

TEST(Producer, DividesABatchThatIsTooLargeForItsTopic) {
  const std::string large(1100, 'x');
  for (const std::string idempotent : {"true", "false"}) {
    expect_only_bad_records_to_fail(topic_with({{"max.message.bytes", "1000"}}),
                                    {{"enable.idempotence", idempotent}}, kMessageTooLarge,
                                    [&](Record& record) { record.value = large; });
  }
}

TEST(Producer, StoresTheGoodRecordsOfABatchWithBadOnes) {
  expect_only_bad_records_to_fail(topic_with({{"cleanup.policy", "compact"}}), {{"compression.type", "lz4"}},
                                  kInvalidRecord, [](Record& record) { record.key.reset(); });
  expect_only_bad_records_to_fail(new_topic(), {}, kInvalidTimestamp,
                                  [](Record& record) { record.timestamp = int64_t{1} << 50; });
}

TEST(Producer, FlushThrowsOnceForARecordWithoutACallback) {
  const std::string topic = topic_with({{"cleanup.policy", "compact"}});
  Producer producer(settings());
  producer.send({topic});
  EXPECT_EQ(kind_thrown_by([&] { producer.flush(); }), Kind::refused);
  producer.flush();
  producer.send({topic});
  EXPECT_EQ(kind_thrown_by([&] { producer.close(); }), Kind::refused);
}

TEST(Producer, ALostReplyLeavesADuplicateOnlyWithoutIdempotence) {
  using protocol::ApiKey;
  for (const bool idempotent : {true, false}) {
    const std::string topic = new_topic();
    Producer(settings()).deliver({.topic = topic, .value = "0"});
    Tampering tampering{.lost_replies = {{ApiKey::produce, 1}, {ApiKey::produce, 9}, {ApiKey::produce, 20}}};
    TamperedProducer producer(
        settings({{"enable.idempotence", idempotent ? "true" : "false"}, {"batch.size", "0"}}), tampering);
    const Values values = numbers(40);
    for (size_t index = 1; index < values.size(); ++index)
      producer.send({.topic = topic, .value = values[index]});
    producer.flush();
    EXPECT_GE(tampering.sent[ApiKey::produce].size(), 42);
    Values read = read_values(topic, idempotent ? 40 : 43);
    if (!idempotent) read.erase(std::unique(read.begin(), read.end()), read.end());
    EXPECT_EQ(read, values);
  }
}

TEST(Producer, GoesOnAfterItsTopicIsMadeAgain) {
  const std::string topic = new_topic();
  Producer producer(settings({{"allow.auto.create.topics", "false"}}));
  producer.deliver({topic, "k", "old"});
  Admin admin(settings());
  admin.delete_topic(topic);
  until([&] { return !kind_thrown_by([&] { admin.create_topic({topic, 1, 3}); }); });
  until([&] { return producer.deliver({topic, "k", "new"}).offset == 0; });
  EXPECT_EQ(read_values(topic, 1), Values{"new"});
}

TEST(Producer, PushesBackAndTimesOutWhileTheLeaderIsSilent) {
  const std::string topic = new_topic();
  const std::string value(1000, 'x');
  Deliveries deliveries;
  Producer full(settings({{"buffer.memory", "10000"}, {"max.block.ms", "300"}}));
  Producer hasty(settings({{"delivery.timeout.ms", "1000"}}));
  for (Producer* producer : {&full, &hasty}) {
    until([&] { return !kind_thrown_by([&] { producer->deliver({topic}); }); });
  }
  const int leader = leader_of(topic);
  pause_broker(leader);
  hasty.send({.topic = topic, .value = "late"}, deliveries.keep());
  size_t accepted = 0;
  const auto fill = [&] {
    for (; accepted < 100; ++accepted) full.send({.topic = topic, .value = value});
  };
  EXPECT_EQ(kind_thrown_by(fill), Kind::timed_out);
  EXPECT_GT(accepted, 5);
  EXPECT_LT(accepted, 10);
  const Delivery late = deliveries.wait_for(1).at(0);
  resume_broker(leader);
  ASSERT_TRUE(late.error);
  EXPECT_EQ(late.error->kind(), Kind::timed_out);

  full.flush();
  until([&] { return !kind_thrown_by([&] { hasty.deliver({.topic = topic, .value = "next"}); }); });
  const Values read = read_values(topic, 3 + accepted);
  EXPECT_EQ(std::ranges::count(read, value), accepted);
  EXPECT_LE(std::ranges::count(read, "late"), 1);
  EXPECT_EQ(read.back(), "next");
}

TEST(Producer, KeepsEachThreadsOrderThroughASmallBuffer) {
  const std::string topic = new_topic();
  const Values values = numbers(3000);
  Producer producer(patient({{"buffer.memory", "4000"}, {"batch.size", "1500"}}));
  {
    std::vector<std::jthread> threads;
    for (const char* key : {"a", "b", "c"}) {
      threads.emplace_back([&, key] {
        for (const std::string& value : values) producer.send({topic, key, value});
      });
    }
  }
  producer.flush();
  std::map<std::string, Values> read;
  read_records(topic, 0, 9000, [&](const ConsumedRecord& record) {
    read[std::string(*record.key)].emplace_back(*record.value);
  });
  EXPECT_EQ(read, (std::map<std::string, Values>{{"a", values}, {"b", values}, {"c", values}}));
}

// Each kill comes early in a burst of records from another thread.
TEST(Producer, LosesRepeatsAndReordersNothingWhileBrokersAreKilled) {
  constexpr int32_t kPartitions = 3;
  const std::string topic = new_topic(kPartitions);
  std::atomic<size_t> stored = 0;
  std::counting_semaphore<> allowed(0);
  size_t sent = 0;
  Producer producer(settings({{"batch.size", "500"}, {"buffer.memory", "100000"}, {"linger.ms", "1"}}));
  std::jthread load([&](const std::stop_token& stop) {
    for (; !stop.stop_requested() || sent % kPartitions != 0; ++sent) {
      allowed.acquire();
      const auto offset = static_cast<int64_t>(sent / kPartitions);
      producer.send({.topic = topic, .value = std::to_string(offset), .partition = sent % kPartitions},
                    [&stored, offset](const Delivery& delivery) {
                      EXPECT_EQ(delivery.offset, offset) << (delivery.error ? delivery.error->what() : "");
                      ++stored;
                      stored.notify_all();
                    });
    }
  });
  const auto wait_for_progress = [&] {
    const size_t goal = stored + 5000;
    allowed.release(50'000);
    for (size_t seen = stored; seen < goal; seen = stored) stored.wait(seen);
  };
  for (const int32_t partition : {0, 1}) {
    wait_for_progress();
    const int leader = leader_of(topic, partition);
    kill_broker(leader);
    wait_for_progress();
    start_broker(leader);
  }
  load.request_stop();
  allowed.release(kPartitions);
  load.join();
  producer.close();
  EXPECT_EQ(stored, sent);
  for (int32_t partition = 0; partition < kPartitions; ++partition) {
    EXPECT_TRUE(read_values(topic, sent / kPartitions, partition) == numbers(sent / kPartitions));
  }
}

ProgramLoop::Coroutine send_from_a_coroutine(AsyncProducer& producer, std::string topic) {
  const std::thread::id thread = std::this_thread::get_id();
  // None of these is awaited, and each value is gone as soon as its send returns.
  for (int number = 0; number < 2000; ++number) {
    (void)producer.send({.topic = topic, .value = std::to_string(number)});
  }
  co_await producer.flush();
  for (int number = 2000; number < 4000; ++number) {
    co_await producer.send({.topic = topic, .value = std::to_string(number)});
  }
  EXPECT_EQ((co_await producer.deliver({.topic = topic, .value = "4000"})).offset, 4000);
  Awaitable<void> refused = producer.send({.topic = topic, .partition = -1});
  EXPECT_THROW(co_await refused, ClientError);
  co_await producer.close();
  EXPECT_EQ(std::this_thread::get_id(), thread);
}

TEST(Producer, CoroutinesKeepOrderWhetherOrNotTheyAwait) {
  const std::string topic = new_topic();
  ProgramLoop loop;
  AsyncProducer producer(patient({{"buffer.memory", "3000"}}), loop.form());
  loop.run(send_from_a_coroutine(producer, topic));
  EXPECT_EQ(read_values(topic, 4001), numbers(4001));
}

}  // namespace
}  // namespace millrace::testing
