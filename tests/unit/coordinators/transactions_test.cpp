#include <random>

#include <gtest/gtest.h>

#include "coordinators/transactions/coordinator.h"

namespace millrace::coordinators {
namespace {

using namespace std::chrono_literals;
using protocol::ErrorCode;
using enum TransactionStatus;

// The machine for one transactional id, with a log that is durable at once and markers that the test writes.
class TransactionRules : public testing::Test {
 protected:
  using Pending = std::shared_ptr<std::optional<TransactionVerdict>>;

  TransactionRules() { reload(); }

  template <typename Work>
  void step(const Work& work) {
    Step step{now, std::chrono::duration_cast<io::Millis>(now.time_since_epoch()).count(), max_write_bytes};
    const size_t endings_before = endings.size();
    work(step);
    EXPECT_EQ(endings.size(), endings_before) << "a marker left before its decision was durable";
    for (const Write& write : step.writes) log.insert(log.end(), write.begin(), write.end());
    for (io::Callback& answer : step.answers) answer();
  }

  void reload() {
    machine.emplace(TransactionSettings{1h, 0, ++coordinator_epoch},
                    [this](std::weak_ptr<const Ending> ending) { endings.push_back(std::move(ending)); });
    for (const Record& record : log) {
      ASSERT_TRUE(
          machine->replay(record.key, record.value ? std::optional<ByteView>(*record.value) : std::nullopt));
    }
    step([this](Step& each) { machine->start(each); });
  }

  Pending send(const TransactionCommand& command) {
    auto verdict = std::make_shared<std::optional<TransactionVerdict>>();
    Reply<TransactionVerdict> reply([verdict](Outcome<TransactionVerdict> outcome) {
      *verdict = outcome.value_or(TransactionVerdict{ErrorCode::not_coordinator});
    });
    step([&](Step& each) { machine->submit(each, command, std::move(reply)); });
    return verdict;
  }

  // Writes markers and finds a spare id, if the command needs that.
  TransactionVerdict run(TransactionCommand command) {
    const Pending verdict = send(command);
    if (!*verdict) mark();
    if (!verdict->value().needs_spare_id) return **verdict;
    command.spare_id = ProducerId(next_id++);
    return run(command);
  }

  TransactionVerdict init(ProducerIdentity as = {}) { return run({"id", as, InitProducer{10'000}}); }
  ErrorCode add(ProducerIdentity as, int32_t index = 0) { return run(addition(as, index)).error; }
  TransactionVerdict end(ProducerIdentity as, bool commits, bool bumps = true) {
    return run({"id", as, EndTransaction{commits, bumps}});
  }
  static TransactionCommand addition(ProducerIdentity as, int32_t index) {
    return {"id", as, AddPartitions{PartitionsByTopic{{"t", {index}}}}};
  }

  ProducerIdentity open() {
    const ProducerIdentity producer = init().producer;
    EXPECT_EQ(add(producer), ErrorCode::none);
    return producer;
  }

  std::shared_ptr<const Ending> ending() const { return endings.empty() ? nullptr : endings.back().lock(); }
  void mark() {
    if (const auto wanted = ending()) step([&](Step& each) { machine->on_marked(each, *wanted); });
  }
  void pass(io::Duration duration) {
    now += duration;
    step([this](Step& each) { machine->expire(each); });
  }
  const Transaction& state() const { return *machine->find("id"); }

  ProducerIdentity open_in_last_epoch() {
    const Transaction old{.producer = {ProducerId(7), kLastProducerEpoch - 1}, .timeout_ms = 10'000};
    log.push_back(transaction_record("id", &old));
    reload();
    EXPECT_EQ(add(old.producer), ErrorCode::none);
    return old.producer;
  }

  io::Instant now{1min};
  size_t max_write_bytes = 1000;
  int32_t coordinator_epoch = 0;
  int64_t next_id = 100;
  std::vector<Record> log;
  std::vector<std::weak_ptr<const Ending>> endings;
  std::optional<TransactionCoordinator> machine;
};

ProducerIdentity bumped(ProducerIdentity producer, int by = 1) {
  return {producer.id, static_cast<int16_t>(producer.epoch + by)};
}

TEST_F(TransactionRules, MarkersCarryTheNextEpochOnlyInTheNewerProtocol) {
  const ProducerIdentity producer = open();
  EXPECT_EQ(end(producer, false, false).producer, producer);
  EXPECT_EQ(ending()->order.marker, (records::Marker{producer.id, 0, 1, false}));
  EXPECT_FALSE(ending()->order.bumps_epoch);
  ASSERT_EQ(add(producer, 4), ErrorCode::none);
  EXPECT_EQ(end(producer, true).producer, bumped(producer));
  EXPECT_EQ(ending()->order.marker, (records::Marker{producer.id, 1, 1, true}));
  EXPECT_TRUE(ending()->order.bumps_epoch);
  EXPECT_EQ(ending()->partitions, (PartitionsByTopic{{"t", {4}}}));
}

TEST_F(TransactionRules, TheNextTransactionWaitsForTheMarkersOfTheLast) {
  const ProducerIdentity next = end(open(), true).producer;
  const Pending impatient = send(addition(next, 1));
  EXPECT_FALSE(*impatient);
  pass(TransactionCoordinator::kMarkerWait);
  EXPECT_EQ(impatient->value().error, ErrorCode::concurrent_transactions);

  const Pending again = send(addition(next, 1));
  mark();
  EXPECT_EQ(again->value().error, ErrorCode::none);
  EXPECT_EQ(state().partitions, (PartitionsByTopic{{"t", {1}}}));
}

TEST_F(TransactionRules, ANewCoordinatorFinishesADecisionAndKnowsItsRetry) {
  const ProducerIdentity producer = open();
  const TransactionVerdict first = end(producer, true);
  reload();
  EXPECT_TRUE(endings.front().expired());
  EXPECT_EQ(ending()->order.marker, (records::Marker{producer.id, 1, 2, true}));
  EXPECT_EQ(end(producer, true), first);
  EXPECT_EQ(end(producer, false).error, ErrorCode::invalid_txn_state);
  mark();
  EXPECT_EQ(state().status, complete_commit);
}

TEST_F(TransactionRules, AProducerThatWasReplacedCannotLearnTheNextEpoch) {
  const ProducerIdentity old = open();
  const Pending successor = send({"id", {}, InitProducer{10'000}});
  EXPECT_EQ(state().status, prepare_abort);
  EXPECT_EQ(end(old, false).error, ErrorCode::producer_fenced);
  EXPECT_EQ(init(old).error, ErrorCode::producer_fenced);
  mark();
  EXPECT_EQ(successor->value().producer, bumped(old, 2));
}

TEST_F(TransactionRules, TheTimeoutRunsFromTheFirstPartitionThroughAReload) {
  const ProducerIdentity producer = open();
  pass(9s);
  ASSERT_EQ(add(producer, 1), ErrorCode::none);
  reload();
  pass(999ms);
  EXPECT_EQ(state().status, ongoing);
  pass(1ms);
  EXPECT_EQ(ending()->order.marker, (records::Marker{producer.id, 1, 2, false}));
  EXPECT_EQ(add(producer), ErrorCode::producer_fenced);
  EXPECT_EQ(init(producer).producer, bumped(producer));
}

TEST_F(TransactionRules, AnIdExpiresOnlyOnceItsMarkersAreWritten) {
  end(open(), true);
  pass(2h);
  mark();
  pass(59min);
  ASSERT_NE(machine->find("id"), nullptr);
  pass(1min);
  EXPECT_FALSE(log.back().value);
  reload();
  EXPECT_EQ(machine->find("id"), nullptr);
  EXPECT_FALSE(machine->next_deadline());
}

TEST_F(TransactionRules, TheLastEpochEndsUnderTheOldIdAndGoesOnUnderANewOne) {
  const ProducerIdentity old = open_in_last_epoch();
  const Pending waiting = send({"id", old, EndTransaction{true, true}});
  EXPECT_EQ(ending()->order.marker, (records::Marker{old.id, kLastProducerEpoch, 2, true}));
  reload();
  EXPECT_EQ(waiting->value().error, ErrorCode::not_coordinator);
  const ProducerIdentity fresh{ProducerId(100), 0};
  EXPECT_EQ(end(old, true).producer, fresh);
  reload();
  EXPECT_EQ(end(old, true).producer, fresh);
  EXPECT_EQ(add(fresh), ErrorCode::none);
  EXPECT_EQ(add(old), ErrorCode::invalid_producer_id_mapping);
}

TEST_F(TransactionRules, NoClientCanUseTheEpochThatFencesTheLast) {
  const ProducerIdentity old = open_in_last_epoch();
  pass(10s);
  mark();
  EXPECT_EQ(add(bumped(old)), ErrorCode::producer_fenced);
  EXPECT_EQ(end(bumped(old), false).error, ErrorCode::producer_fenced);
  EXPECT_EQ(init(bumped(old)).error, ErrorCode::producer_fenced);
  for (int tries = 0; tries < 2; ++tries)
    EXPECT_EQ(init(old).producer, (ProducerIdentity{ProducerId(100), 0}));
}

TEST_F(TransactionRules, ATransactionNeverGrowsTooLargeToEnd) {
  const ProducerIdentity producer = open();
  int32_t added = 1;
  while (add(producer, added) == ErrorCode::none) ++added;
  EXPECT_EQ(end(producer, true).error, ErrorCode::none);
  EXPECT_EQ(ending()->partitions.at("t").size(), added);
}

TEST_F(TransactionRules, ATimeoutThatCannotBeWrittenIsTriedAgain) {
  open();
  max_write_bytes = 10;
  pass(10s);
  EXPECT_EQ(state().status, ongoing);
  max_write_bytes = 1000;
  pass(10s);
  EXPECT_EQ(state().status, prepare_abort);
}

TEST_F(TransactionRules, DamagedRecordsAreErrors) {
  const Transaction unknown{.producer = {ProducerId(1), 0}, .status = TransactionStatus{9}};
  const Transaction nobodys;
  for (const Transaction* each : {&unknown, &nobodys}) {
    const Record record = transaction_record("id", each);
    EXPECT_FALSE(machine->replay(record.key, *record.value));
    EXPECT_FALSE(machine->replay(record.key, ByteView(*record.value).first(5)));
  }
  EXPECT_FALSE(machine->replay({}, std::nullopt));
}

TEST_F(TransactionRules, RefusalsWriteNothingAndTheLogAlwaysGivesTheSameState) {
  std::mt19937 random(5);
  std::vector<ProducerIdentity> given{init().producer};
  size_t refused = 0;
  for (int round = 0; round < 4000; ++round) {
    const ProducerIdentity as = given[given.size() - 1 - random() % std::min<size_t>(given.size(), 3)];
    const size_t written = log.size();
    const bool waits = state().is_ending();
    TransactionVerdict verdict;
    switch (random() % 8) {
      case 0:
        verdict = init(random() % 2 == 0 ? as : ProducerIdentity());
        break;
      case 1:
        pass(random() % 12 * 1s);
        mark();
        break;
      case 2:
      case 3:
        verdict = end(as, round % 2 == 0, random() % 2 == 0);
        break;
      default:
        verdict.error = add(as, round % 3);
    }
    if (verdict.error != ErrorCode::none && !waits) {
      ++refused;
      ASSERT_EQ(log.size(), written);
    }
    if (verdict.producer.id.valid() && verdict.producer != given.back()) {
      ASSERT_GT(verdict.producer, given.back());
      given.push_back(verdict.producer);
    }
    const Transaction before = state();
    log.erase(log.begin(), log.end() - 1);
    reload();
    ASSERT_EQ(state(), before);
  }
  EXPECT_GT(refused, 500);
  EXPECT_GT(given.size(), 200);
}

}  // namespace
}  // namespace millrace::coordinators
