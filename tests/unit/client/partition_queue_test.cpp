#include "client/producer/partition_queue.h"

#include <random>

#include <gtest/gtest.h>

#include "records/reader.h"

namespace millrace::client::producer {
namespace {

using Sent = std::shared_ptr<Batch>;

const ClientError kLost(Kind::unreachable, "lost");
const ClientError kLate(Kind::timed_out, "late");

ClientError error(ErrorCode code) { return refusal(code, "partition"); }

// Plays the sender's part. Each record's value is its number, from 0.
struct Driver {
  explicit Driver(Guarantee guarantee = Guarantee::idempotent, int64_t retries = 100)
      : queue(guarantee, retries) {
    if (guarantee == Guarantee::ordered || guarantee == Guarantee::unacknowledged) identity = {};
  }

  void push(int records = 1) {
    auto batch =
        std::make_shared<Batch>(Batch::Storage{SharedBytes::allocate(records::kBatchHeaderSize)}, now);
    for (int index = 0; index < records; ++index) {
      const std::string value = std::to_string(pushed);
      const Record record{.value = value};
      OnDelivery call = [this, number = pushed++](const Delivery& delivery) {
        EXPECT_EQ(number, results.size());
        results.push_back(delivery);
      };
      batch->add(record, records::content_size(record), 1000, call, 0);
    }
    queue.push(batch);
  }

  void report() {
    while (const Sent batch = queue.pop_finished()) batch->report(0);
  }

  Sent send() {
    report();
    Sent batch = queue.next(now);
    if (!batch) return nullptr;
    if (queue.has_spoiled(identity)) ++identity.epoch;
    queue.launch(*batch, identity);
    batch->seal(false);
    return batch;
  }

  void store(const Sent& batch, int64_t offset = 0) { queue.stored(*batch, {offset}, now); }

  // One record, so that the leader knows the producer.
  void introduce() {
    push();
    store(send());
  }

  Stamp stamp(int16_t epoch, int32_t sequence) const { return {{identity.id, epoch}, sequence}; }

  PartitionQueue queue;
  Identity identity{ProducerId(7), 0};
  io::Instant now{};
  size_t pushed = 0;
  std::vector<Delivery> results;
};

TEST(PartitionQueue, SendsOneBatchUntilTheLeaderKnowsTheProducerAndThenFive) {
  Driver driver;
  for (int index = 0; index < 7; ++index) driver.push(2);
  const Sent first = driver.send();
  EXPECT_EQ(first->stamp, driver.stamp(0, 0));
  EXPECT_FALSE(driver.send());
  driver.store(first);
  for (int index = 1; index <= 5; ++index) EXPECT_EQ(driver.send()->stamp, driver.stamp(0, 2 * index));
  EXPECT_FALSE(driver.send());
}

TEST(PartitionQueue, GoesBackToOneBatchAfterALongSilence) {
  Driver driver;
  driver.introduce();
  driver.now += std::chrono::hours(1);
  driver.push();
  driver.push();
  EXPECT_TRUE(driver.send());
  EXPECT_FALSE(driver.send());
}

TEST(PartitionQueue, WithoutIdempotenceHasOneBatchInFlight) {
  Driver driver(Guarantee::ordered);
  driver.introduce();
  driver.push();
  driver.push();
  const Sent first = driver.send();
  EXPECT_FALSE(first->stamp);
  EXPECT_FALSE(driver.send());
  EXPECT_TRUE(driver.queue.refused(*first, kLost));
  EXPECT_EQ(driver.send(), first);
}

TEST(PartitionQueue, SequencesWrapToZero) {
  EXPECT_EQ((Stamp{{}, INT32_MAX - 1}.after(1).sequence), INT32_MAX);
  EXPECT_EQ((Stamp{{}, INT32_MAX - 1}.after(5).sequence), 3);
}

TEST(PartitionQueue, GivesUpAfterTheRetries) {
  Driver driver(Guarantee::idempotent, 2);
  driver.push();
  for (int tries = 0; tries < 3; ++tries) driver.queue.refused(*driver.send(), kLost);
  EXPECT_FALSE(driver.send());
  EXPECT_EQ(driver.results.at(0).error->kind(), Kind::unreachable);
}

TEST(PartitionQueue, NeverResendsWithoutAcks) {
  Driver driver(Guarantee::unacknowledged);
  driver.push();
  driver.queue.refused(*driver.send(), kLost);
  EXPECT_FALSE(driver.send());
  EXPECT_TRUE(driver.results.at(0).error);
}

TEST(PartitionQueue, ABatchBehindAnExpiredOneKeepsItsStampUntilTheLeaderDeniesHavingIt) {
  Driver driver;
  driver.introduce();
  driver.push();
  const io::Instant cutoff = std::exchange(driver.now, driver.now + io::Millis(1));
  driver.push();
  const Sent first = driver.send();
  const Sent second = driver.send();
  driver.queue.refused(*first, kLost);
  driver.queue.refused(*second, kLost);
  driver.queue.expire(cutoff, kLate);
  EXPECT_EQ(driver.send()->stamp, driver.stamp(0, 2));
  EXPECT_FALSE(driver.queue.refused(*second, error(ErrorCode::out_of_order_sequence_number)));
  EXPECT_EQ(driver.send()->stamp, driver.stamp(1, 0));
}

TEST(PartitionQueue, AnUnknownProducerStartsANewEpochExceptInATransaction) {
  for (const Guarantee guarantee : {Guarantee::idempotent, Guarantee::transactional}) {
    Driver driver(guarantee);
    driver.introduce();
    driver.push();
    driver.queue.refused(*driver.send(), error(ErrorCode::unknown_producer_id));
    const Sent again = driver.send();
    if (guarantee == Guarantee::idempotent) {
      EXPECT_EQ(again->stamp, driver.stamp(1, 0));
    } else {
      EXPECT_TRUE(driver.results.at(1).error);
    }
  }
}

TEST(PartitionQueue, HalvesOfATooLargeBatchKeepTheirSequenceNumbers) {
  Driver driver(Guarantee::transactional);
  driver.push(6);
  driver.queue.refused(*driver.send(), error(ErrorCode::message_too_large));
  driver.store(driver.send(), 40);
  const Sent second = driver.send();
  EXPECT_EQ(second->stamp, driver.stamp(0, 3));
  driver.store(second, 50);
  driver.report();
  EXPECT_EQ(driver.results.at(2).offset, 42);
  EXPECT_EQ(driver.results.at(5).offset, 52);
}

TEST(PartitionQueue, DoesNotDivideABatchThatMayHaveBeenStoredBeforeItGrewTooOld) {
  Driver driver;
  driver.push(2);
  driver.queue.refused(*driver.send(), kLost);
  driver.queue.refused(*driver.send(), error(ErrorCode::invalid_timestamp), {{0, kLate}});
  EXPECT_FALSE(driver.send());
  EXPECT_EQ(driver.results.size(), 2);
}

// A broker's rules for one producer. It refuses every record whose number is a multiple of 23.
struct ModelLeader {
  struct Answer {
    ErrorCode code = ErrorCode::none;
    int64_t offset = -1;
    PartitionQueue::Culprits culprits;
  };

  Answer append(Batch& batch) {
    std::vector<size_t> numbers;
    const SharedBytes bytes = batch.seal(false);
    EXPECT_TRUE(
        records::for_each_record(records::BatchView(bytes.view()), [&](const records::Record& record) {
          numbers.push_back(std::stoul(std::string(as_text(*record.value))));
        }));
    if (numbers.size() > 6) return {ErrorCode::message_too_large};
    for (int32_t index = 0; index < batch.count(); ++index) {
      if (numbers[index] % 23 != 0) continue;
      return {ErrorCode::invalid_record, -1, {{index, error(ErrorCode::invalid_record)}}};
    }
    for (const auto& [stamp, count, offset] : recent) {
      if (stamp == batch.stamp && count == batch.count()) return {ErrorCode::none, offset};
    }
    if (!recent.empty()) {
      const auto& [last, count, offset] = recent.back();
      const bool is_new_epoch = batch.stamp->identity.epoch > last.identity.epoch;
      if (is_new_epoch ? batch.stamp->sequence != 0 : batch.stamp != last.after(count)) {
        return {ErrorCode::out_of_order_sequence_number};
      }
    }
    const auto offset = static_cast<int64_t>(log.size());
    recent.emplace_back(*batch.stamp, batch.count(), offset);
    if (recent.size() > 5) recent.pop_front();
    log.insert(log.end(), numbers.begin(), numbers.end());
    return {ErrorCode::none, offset};
  }

  std::vector<size_t> log;
  std::deque<std::tuple<Stamp, int32_t, int64_t>> recent;
};

void run_with_faults(Driver& driver, ModelLeader& leader, uint32_t seed) {
  std::mt19937 random(seed);
  std::deque<std::pair<Sent, ModelLeader::Answer>> wire;
  for (int step = 0; step < 200 || !driver.queue.empty(); ++step) {
    ASSERT_LT(step, 10'000);
    driver.now += io::Millis(1);
    const uint32_t dice = random() % 100;
    if (dice < 15 && step < 200) {
      driver.push(static_cast<int>(1 + random() % 8));
    } else if (dice < 60) {
      if (const Sent batch = driver.send()) {
        const uint32_t fault = random() % 12;
        auto answer =
            fault == 0 ? ModelLeader::Answer{ErrorCode::not_leader_or_follower} : leader.append(*batch);
        if (fault == 1) answer = {ErrorCode::request_timed_out};
        wire.emplace_back(batch, answer);
      }
    } else if (dice < 63) {
      for (const auto& [batch, answer] : std::exchange(wire, {})) driver.queue.refused(*batch, kLost);
    } else if (dice < 66) {
      driver.queue.expire(driver.now - io::Millis(30), kLate);
    } else if (!wire.empty()) {
      const auto [batch, answer] = wire.front();
      wire.pop_front();
      if (answer.code == ErrorCode::none) {
        driver.store(batch, answer.offset);
      } else {
        driver.queue.refused(*batch, error(answer.code), answer.culprits);
      }
    }
    driver.report();
  }
}

TEST(PartitionQueue, UnderAnyFaultsTheLogIsInOrderAndEveryResultIsTrue) {
  size_t stored = 0;
  for (uint32_t seed = 0; seed < 150; ++seed) {
    SCOPED_TRACE(seed);
    Driver driver;
    ModelLeader leader;
    run_with_faults(driver, leader, seed);
    ASSERT_EQ(std::ranges::adjacent_find(leader.log, std::greater_equal()), leader.log.end());
    ASSERT_EQ(driver.results.size(), driver.pushed);
    for (size_t number = 0; number < driver.pushed; ++number) {
      const Delivery& result = driver.results[number];
      if (result.error) {
        ASSERT_TRUE(result.error->kind() == Kind::timed_out || number % 23 == 0) << result.error->what();
      } else {
        ASSERT_EQ(leader.log.at(result.offset), number);
        ++stored;
      }
    }
  }
  EXPECT_GT(stored, 5000);
}

}  // namespace
}  // namespace millrace::client::producer
