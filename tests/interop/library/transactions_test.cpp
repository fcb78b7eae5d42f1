#include "producer_support.h"
#include "tampered_producer.h"

namespace millrace::testing {
namespace {

using protocol::ApiKey;

Settings transactional(const std::string& id, Settings extra = {}) {
  extra["transactional.id"] = id;
  return settings(extra);
}

Values committed_values(const std::string& topic, size_t least, int32_t partition = 0) {
  return read_values(topic, least, partition, {{"isolation.level", "read_committed"}});
}

template <typename AnyProducer>
void commit(AnyProducer& producer, const std::string& topic, std::string_view value) {
  producer.begin_transaction();
  producer.send({topic, "k", value});
  producer.commit_transaction();
}

// The scenarios below run under each protocol.
template <typename AnyProducer>
void commits_and_aborts(AnyProducer& producer) {
  const std::string topic = new_topic(3);
  const std::string group = new_name();
  for (const int64_t round : {0, 1, 2, 3, 4}) {
    producer.begin_transaction();
    for (const int32_t partition : {0, 1, 2}) {
      producer.send({.topic = topic, .value = std::to_string(round), .partition = partition});
    }
    if (round == 1) producer.flush();
    if (round < 4) producer.send_offsets({{{topic, 0}, 100 + round}}, {group});
    round % 2 == 0 ? producer.commit_transaction() : producer.abort_transaction();
  }
  producer.begin_transaction();
  producer.commit_transaction();
  producer.begin_transaction();
  producer.abort_transaction();
  for (const int32_t partition : {0, 1, 2}) {
    EXPECT_EQ(committed_values(topic, 3, partition), (Values{"0", "2", "4"}));
  }
  EXPECT_EQ(read_values(topic, 4).at(1), "1");
  Consumer consumer(settings({{"group.id", group}, {"isolation.level", "read_committed"}}));
  EXPECT_EQ(consumer.committed({{topic, 0}}), (Offsets{{{topic, 0}, 102}}));
}

template <typename AnyProducer>
void goes_on_after_a_refused_record(AnyProducer& producer) {
  const std::string topic = topic_with({{"cleanup.policy", "compact"}, {"max.message.bytes", "1000"}});
  commit(producer, topic, "before");
  producer.begin_transaction();
  producer.send({topic, "k", "doomed"});
  producer.send({.topic = topic, .value = "has no key"});
  EXPECT_EQ(kind_thrown_by([&] { producer.commit_transaction(); }), Kind::must_abort);
  EXPECT_EQ(kind_thrown_by([&] { producer.send({topic, "k"}); }), Kind::must_abort);
  EXPECT_EQ(kind_thrown_by([&] { producer.begin_transaction(); }), Kind::must_abort);
  producer.abort_transaction();

  // These do not fit in one batch of the topic's.
  Values values = numbers(300);
  producer.begin_transaction();
  for (const std::string& value : values) producer.send({topic, value, value});
  producer.commit_transaction();
  values.insert(values.begin(), "before");
  EXPECT_EQ(committed_values(topic, values.size()), values);
}

template <typename AnyProducer>
void is_fenced(AnyProducer& zombie, const std::string& id, bool writes_again) {
  const std::string topic = new_topic();
  zombie.begin_transaction();
  zombie.send({topic, "k", "zombie"});
  zombie.flush();
  Producer successor(transactional(id));
  successor.begin_transaction();
  successor.deliver({topic, "k", "successor"});
  if (writes_again) {
    zombie.send({topic, "k", "late"});
    EXPECT_EQ(kind_thrown_by([&] { zombie.flush(); }), Kind::must_abort);
  }
  EXPECT_EQ(kind_thrown_by([&] { zombie.commit_transaction(); }), Kind::fenced);
  EXPECT_EQ(kind_thrown_by([&] { zombie.abort_transaction(); }), Kind::fenced);
  EXPECT_EQ(kind_thrown_by([&] { zombie.begin_transaction(); }), Kind::fenced);
  EXPECT_EQ(kind_thrown_by([&] { zombie.send({topic}); }), Kind::fenced);
  successor.commit_transaction();
  EXPECT_EQ(committed_values(topic, 1), Values{"successor"});
}

TEST(Transactions, CommitAndAbortRecordsAndOffsets) {
  Producer producer(transactional(new_name()));
  commits_and_aborts(producer);
}

TEST(Transactions, ARefusedRecordForcesAnAbort) {
  Producer producer(transactional(new_name(), {{"linger.ms", "10000"}}));
  goes_on_after_a_refused_record(producer);
}

TEST(Transactions, ASuccessorFences) {
  for (const bool writes_again : {false, true}) {
    const std::string id = new_name();
    Producer zombie(transactional(id));
    is_fenced(zombie, id, writes_again);
  }
}

TEST(Transactions, TheOlderProtocolDoesTheSame) {
  Tampering tampering{.hides_transaction_version = true};
  for (const bool writes_again : {false, true}) {
    const std::string id = new_name();
    TamperedProducer producer(transactional(id, {{"linger.ms", "10000"}}), tampering);
    writes_again ? commits_and_aborts(producer) : goes_on_after_a_refused_record(producer);
    is_fenced(producer, id, writes_again);
  }
  EXPECT_TRUE(tampering.sent.contains(ApiKey::add_partitions_to_txn));
  EXPECT_TRUE(tampering.sent.contains(ApiKey::add_offsets_to_txn));
  EXPECT_EQ(std::ranges::max(tampering.sent[ApiKey::produce]), 11);
  EXPECT_EQ(std::ranges::max(tampering.sent[ApiKey::end_txn]), 4);
}

TEST(Transactions, OutliveTheLossOfAnyReply) {
  for (const bool older : {false, true}) {
    Tampering tampering{.hides_transaction_version = older};
    for (const ApiKey key : {ApiKey::init_producer_id, ApiKey::add_partitions_to_txn, ApiKey::produce,
                             ApiKey::add_offsets_to_txn, ApiKey::txn_offset_commit, ApiKey::end_txn}) {
      tampering.lost_replies.insert({{key, 1}, {key, 3}});
    }
    {
      TamperedProducer producer(transactional(new_name()), tampering);
      commits_and_aborts(producer);
    }
    EXPECT_EQ(tampering.sent.contains(ApiKey::add_partitions_to_txn), older);
    EXPECT_EQ(tampering.sent[ApiKey::end_txn].back(), older ? 4 : 5);
  }
}

TEST(Transactions, CallsOutOfTurnAreRefused) {
  const std::string topic = new_topic();
  Producer producer(transactional(new_name()));
  EXPECT_EQ(kind_thrown_by([&] { producer.send({topic}); }), Kind::invalid);
  EXPECT_EQ(kind_thrown_by([&] { producer.commit_transaction(); }), Kind::invalid);
  EXPECT_EQ(kind_thrown_by([&] { producer.abort_transaction(); }), Kind::invalid);
  EXPECT_EQ(kind_thrown_by([&] { producer.send_offsets({{{topic, 0}, 1}}, {"g"}); }), Kind::invalid);
  producer.begin_transaction();
  EXPECT_EQ(kind_thrown_by([&] { producer.begin_transaction(); }), Kind::invalid);
  producer.commit_transaction();
  EXPECT_EQ(kind_thrown_by([&] { producer.send({topic}); }), Kind::invalid);
  producer.close();
  EXPECT_EQ(kind_thrown_by([&] { producer.begin_transaction(); }), Kind::closed);

  Producer too_slow(transactional(new_name(), {{"transaction.timeout.ms", "2000000000"}}));
  EXPECT_EQ(kind_thrown_by([&] { too_slow.begin_transaction(); }), Kind::refused);
}

TEST(Transactions, ASendThatThrowsOrAStaleMemberForcesAnAbort) {
  const std::string topic = new_topic();
  Producer producer(transactional(new_name()));
  producer.begin_transaction();
  producer.send({topic, "k", "doomed"});
  EXPECT_EQ(kind_thrown_by([&] { producer.send({.topic = topic, .partition = 9}); }), Kind::not_found);
  EXPECT_EQ(kind_thrown_by([&] { producer.commit_transaction(); }), Kind::must_abort);
  producer.abort_transaction();

  producer.begin_transaction();
  producer.deliver({topic, "k", "doomed"});
  const GroupMembership stale{new_name(), "gone", 3};
  EXPECT_EQ(kind_thrown_by([&] { producer.send_offsets({{{topic, 0}, 1}}, stale); }), Kind::must_abort);
  producer.abort_transaction();
  commit(producer, topic, "kept");
  EXPECT_EQ(committed_values(topic, 1), Values{"kept"});
}

TEST(Transactions, AbortAndDestructionGiveEveryRecordAResult) {
  const std::string topic = new_topic();
  Deliveries deliveries;
  {
    Producer producer(
        transactional(new_name(), {{"linger.ms", "60000"}, {"transaction.timeout.ms", "600000"}}));
    producer.begin_transaction();
    producer.send({topic, "k", "never sent"}, deliveries.keep());
    producer.abort_transaction();
    producer.begin_transaction();
    producer.send({topic, "k", "left open"}, deliveries.keep());
  }
  const std::vector<Delivery> results = deliveries.so_far();
  ASSERT_EQ(results.size(), 2);
  EXPECT_EQ(results[0].error.value().kind(), Kind::must_abort);
  EXPECT_EQ(results[1].offset, 0);
  Producer(settings()).deliver({topic, "k", "plain"});
  EXPECT_EQ(committed_values(topic, 1), Values{"plain"});
}

TEST(Transactions, OneThatTimedOutCanBeAbortedAndTheNextCommits) {
  const std::string topic = new_topic();
  Producer producer(transactional(new_name(), {{"transaction.timeout.ms", "2000"}}));
  producer.begin_transaction();
  producer.deliver({topic, "k", "too slow"});
  Producer(settings()).deliver({topic, "k", "plain"});
  ASSERT_EQ(committed_values(topic, 1), Values{"plain"});
  EXPECT_EQ(kind_thrown_by([&] { producer.commit_transaction(); }), Kind::must_abort);
  producer.abort_transaction();
  commit(producer, topic, "in time");
  EXPECT_EQ(committed_values(topic, 2), (Values{"plain", "in time"}));
}

int coordinator_of(const std::string& id) {
  uint32_t java_hash = 0;
  for (const char letter : id) java_hash = 31 * java_hash + static_cast<uint32_t>(letter);
  const std::string topic = "__transaction_state";
  const auto count = static_cast<int>(Admin(settings()).describe_topic(topic).partitions.size());
  return leader_of(topic, std::abs(static_cast<int32_t>(java_hash)) % count);
}

TEST(Transactions, OutliveTheirCoordinator) {
  const std::string topic = new_topic(3);
  const std::string id = new_name();
  Producer producer(transactional(id, {{"batch.size", "200"}}));
  const Values values = numbers(900);
  for (size_t index = 0; index < values.size(); ++index) {
    if (index % 300 == 0) producer.begin_transaction();
    for (const int32_t partition : {0, 1, 2}) {
      producer.send({.topic = topic, .value = values[index], .partition = partition});
    }
    if (index == 450) kill_broker(coordinator_of(id));
    if (index % 300 == 299) producer.commit_transaction();
  }
  for (const int32_t partition : {0, 1, 2}) EXPECT_EQ(committed_values(topic, 900, partition), values);
}

}  // namespace
}  // namespace millrace::testing
