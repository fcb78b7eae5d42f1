#include "cluster_fixture.h"
#include "protocol/add_partitions_to_txn.h"
#include "protocol/alter_partition_reassignments.h"
#include "protocol/describe_transactions.h"
#include "protocol/elect_leaders.h"
#include "protocol/end_txn.h"
#include "protocol/fetch.h"
#include "protocol/find_coordinator.h"
#include "protocol/init_producer_id.h"
#include "protocol/offset_fetch.h"
#include "protocol/txn_offset_commit.h"
#include "sim/cluster/requests.h"
#include "sim/cluster/transactions.h"

namespace millrace::sim {
namespace {

using namespace std::chrono_literals;
using protocol::ApiKey;
using protocol::ErrorCode;

// One transactional producer. Topics "a" and "b" are led by the two brokers that are not its coordinator.
class TransactionScenario : public testing::Test {
 protected:
  static constexpr int16_t kOlderProduce = 9;
  static constexpr int16_t kOlderEnd = 3;
  static constexpr int16_t kEndThatBumps = 5;

  using Tags = std::vector<Tag>;
  using Read = io::Future<Result<client::Reply<protocol::FetchResponse>>>;

  explicit TransactionScenario(const std::string& setting = "")
      : cluster(ClusterOptions{.settings = settings_with(setting)}) {
    for (const int8_t type : {kTransactionKey, kGroupKey}) {
      EXPECT_EQ(ask(1, protocol::FindCoordinatorRequest{.key = "id", .key_type = type}, 1).error_code,
                ErrorCode::none);
    }
    home = coordinator();
    a = home % 3 + 1;
    b = a % 3 + 1;
    cluster.create_topic("a", {a, b, home});
    cluster.create_topic("b", {b, a, home});
    cluster.run_for(1s);
    adopt(ask(home, protocol::InitProducerIdRequest{"id", 60'000}, 5));
  }

  static std::vector<std::string> settings_with(const std::string& setting) {
    std::vector<std::string> all{"transaction.state.log.num.partitions=1", "offsets.topic.num.partitions=1"};
    if (!setting.empty()) all.push_back(setting);
    return all;
  }

  template <typename Request>
  Request::Response ask(int32_t broker, Request request, int16_t version) {
    return cluster.wait(cluster.call(broker, std::move(request), version)).value().body;
  }

  template <typename Response>
  void adopt(const Response& response) {
    ASSERT_EQ(response.error_code, ErrorCode::none);
    producer = response.producer_id;
    epoch = response.producer_epoch;
  }

  int32_t coordinator() const { return cluster.leader(std::string(metadata::kTransactionsTopic)); }

  void replace(int32_t broker, const std::string& topic) {
    cluster.broker(broker).kill();
    for (const int32_t other : {a, b, home}) {
      if (other != broker) cluster.drop(broker, other);
    }
    cluster.heal();
    ASSERT_TRUE(
        cluster.run_until([&] { return cluster.leader(topic) > 0 && cluster.leader(topic) != broker; }));
    cluster.run_for(2s);
  }
  void replace_coordinator() { replace(coordinator(), std::string(metadata::kTransactionsTopic)); }

  auto start_write(const std::string& topic, Tag tag, int16_t version = kProduceVersion,
                   int32_t sequence = 0) {
    const BatchSpec spec{.tag = tag,
                         .producer = ProducerId(producer),
                         .sequence = sequence,
                         .producer_epoch = epoch,
                         .transactional = true};
    auto request =
        produce_request(cluster.id_of(topic), make_batch(spec, cluster.world().wall_ms()), -1, 30s);
    request.transactional_id = "id";
    request.topic_data.at(0).name = topic;
    return cluster.call(cluster.leader(topic), std::move(request), version);
  }
  ErrorCode outcome(const io::Future<Result<client::Reply<protocol::ProduceResponse>>>& write) {
    return cluster.wait(write).value().body.responses.at(0).partition_responses.at(0).error_code;
  }
  void write_both() {
    ASSERT_EQ(outcome(start_write("a", 11)), ErrorCode::none);
    ASSERT_EQ(outcome(start_write("b", 12)), ErrorCode::none);
  }

  protocol::EndTxnRequest ending(bool commits) const { return {"id", producer, epoch, commits}; }
  void end(bool commits) { adopt(ask(coordinator(), ending(commits), kEndThatBumps)); }

  std::string status() {
    return ask(coordinator(), protocol::DescribeTransactionsRequest{{"id"}}, 0)
        .transaction_states.at(0)
        .transaction_state;
  }

  bool is_marked(const std::string& topic, int64_t offset = 0) {
    return cluster.committed(topic).marker_of(Offset(offset)) != nullptr;
  }
  void expect_both(bool committed) {
    ASSERT_TRUE(cluster.run_until([&] { return is_marked("a") && is_marked("b"); }));
    for (const char* topic : {"a", "b"})
      EXPECT_EQ(cluster.committed(topic).is_committed(Offset(0)), committed);
    cluster.run_for(10s);
    EXPECT_EQ(status(), committed ? "CompleteCommit" : "CompleteAbort");
  }

  Read start_read(const std::string& topic, Offset from, io::Millis wait = 0ms) {
    const protocol::FetchRequest request{
        .max_wait_ms = static_cast<int32_t>(wait.count()),
        .min_bytes = 1,
        .isolation_level = 1,
        .topics = {{.topic_id = cluster.id_of(topic).topic,
                    .partitions = {{.fetch_offset = from.value, .partition_max_bytes = 1 << 20}}}}};
    return cluster.call(cluster.leader(topic), request, 16);
  }

  // All writes in the reply. It is a violation if the reader would keep or skip one wrongly.
  Tags finish_read(const std::string& topic, const Read& read) {
    const auto reply = cluster.wait(read).value();
    const auto& answer = reply.body.responses.at(0).partitions.at(0);
    EXPECT_EQ(answer.error_code, ErrorCode::none);
    EXPECT_LE(answer.last_stable_offset, answer.high_watermark);
    std::vector<Batch> batches;
    Tags tags;
    for (const records::BatchView view : records::Batches(std::get<ByteView>(answer.records))) {
      EXPECT_LE(view.next_offset().value, answer.last_stable_offset);
      if (!batches.emplace_back(Batch::of(view)).is_marker()) tags.push_back(batches.back().tag);
    }
    Transactions(cluster.invariants(), cluster.violations())
        .on_read_committed(cluster.id_of(topic), batches, Transactions::aborted_in(answer));
    return tags;
  }

  CheckedCluster cluster;
  int32_t home = 0, a = 0, b = 0;
  int64_t producer = -1;
  int16_t epoch = -1;
};

TEST_F(TransactionScenario, Rule25NothingOfADecisionShowsUntilItIsReplicated) {
  write_both();
  for (const int32_t follower : {a, b}) cluster.hold(home, follower, ApiKey::fetch);
  const auto commit = cluster.call(home, ending(true), kEndThatBumps);
  cluster.run_for(500ms);
  EXPECT_FALSE(commit.ready());
  EXPECT_EQ(cluster.replica(a, "a").batches.size(), 1);

  replace_coordinator();
  EXPECT_EQ(status(), "Ongoing");
  end(false);
  expect_both(false);
}

TEST_F(TransactionScenario, Rule25ANewCoordinatorFinishesAHalfMarkedCommit) {
  write_both();
  cluster.hold(home, b, ApiKey::write_txn_markers);
  const protocol::EndTxnRequest commit = ending(true);
  end(true);
  ASSERT_TRUE(cluster.run_until([&] { return is_marked("a"); }));
  EXPECT_FALSE(is_marked("b"));

  replace_coordinator();
  expect_both(true);
  const auto repeated = ask(coordinator(), commit, kEndThatBumps);
  EXPECT_EQ(repeated.error_code, ErrorCode::none);
  EXPECT_EQ(repeated.producer_epoch, epoch);
}

TEST_F(TransactionScenario, Rule25ANewCoordinatorAnswersNothingUntilItHasLoaded) {
  write_both();
  // The successor holds the record that added "b", but cannot learn that it is committed.
  for (const int32_t follower : {a, b}) cluster.hold(home, follower, ApiKey::fetch);
  cluster.hold(a, b, ApiKey::fetch);
  cluster.hold(b, a, ApiKey::fetch);
  cluster.broker(home).kill();
  ASSERT_TRUE(cluster.run_until([&] { return coordinator() > 0 && coordinator() != home; }));
  cluster.run_for(200ms);
  const auto described = cluster.call(coordinator(), protocol::DescribeTransactionsRequest{{"id"}}, 0);
  cluster.run_for(1s);
  EXPECT_FALSE(described.ready());

  cluster.heal();
  EXPECT_EQ(cluster.wait(described).value().body.transaction_states.at(0).topics.size(), 2);
  end(true);
  expect_both(true);
}

TEST_F(TransactionScenario, Rule26AnAbortShowsToAWaitingReaderOnlyOnceItIsReplicated) {
  write_both();
  const Read read = start_read("a", Offset(0), 10s);
  cluster.hold(a, b, ApiKey::fetch);
  cluster.hold(home, a, ApiKey::write_txn_markers);
  end(false);
  cluster.release(home, a, ApiKey::write_txn_markers);
  ASSERT_TRUE(cluster.run_until([&] { return cluster.replica(a, "a").batches.size() == 2; }));
  EXPECT_EQ(finish_read("a", start_read("a", Offset(0))), Tags{});
  EXPECT_FALSE(read.ready());

  cluster.heal();
  EXPECT_EQ(finish_read("a", read), Tags{11});
  EXPECT_EQ(cluster.invariants().counts[Event::hidden_batch], 1);
}

TEST_F(TransactionScenario, Rule26AbortsThatLandDuringSlowReadsLeakNothing) {
  cluster.broker(a).disk().cached = false;
  io::Duration& slowest_job = cluster.broker(a).process()->slowest_job;
  slowest_job = 100ms;
  int overtaken = 0;
  for (Tag tag = 11; tag < 31; tag += 2) {
    const Offset from = cluster.committed("a").end();
    ASSERT_EQ(cluster.wait(cluster.produce(a, "a", tag)).error, ErrorCode::none);
    ASSERT_EQ(outcome(start_write("a", tag + 1)), ErrorCode::none);
    const Read before = start_read("a", from);
    cluster.run_for(2ms);
    slowest_job = 1ms;  // Or the followers would read the marker as slowly, and it would seldom overtake.
    end(false);
    ASSERT_TRUE(cluster.run_until([&] { return is_marked("a", from.value + 1); }));
    overtaken += before.ready() ? 0 : 1;
    slowest_job = 100ms;
    const Read after = start_read("a", from);
    EXPECT_EQ(finish_read("a", before), Tags{tag});
    EXPECT_EQ(finish_read("a", after), (Tags{tag, tag + 1}));
  }
  EXPECT_GT(overtaken, 4);
  EXPECT_EQ(cluster.invariants().counts[Event::hidden_batch], 10);
}

TEST_F(TransactionScenario, Rule24AWriteAndAnEndOfTheLastTransactionChangeNothingInTheNext) {
  write_both();
  const protocol::EndTxnRequest late_end = ending(true);
  const int16_t late_epoch = epoch;
  end(true);
  expect_both(true);
  ASSERT_EQ(outcome(start_write("a", 21)), ErrorCode::none);

  const int16_t current = std::exchange(epoch, late_epoch);
  for (const char* topic : {"a", "b"})
    EXPECT_EQ(outcome(start_write(topic, 13)), ErrorCode::invalid_producer_epoch);
  epoch = current;
  EXPECT_EQ(ask(home, late_end, kEndThatBumps).error_code, ErrorCode::producer_fenced);
  EXPECT_EQ(status(), "Ongoing");
  end(false);
  ASSERT_TRUE(cluster.run_until([&] { return cluster.committed("a").is_aborted(Offset(2)); }));
  EXPECT_EQ(cluster.replica(a, "a").tags(), (Tags{11, 0, 21, 0}));
  EXPECT_EQ(cluster.replica(b, "b").tags(), (Tags{12, 0}));
}

class SyncedTransactionScenario : public TransactionScenario {
 protected:
  SyncedTransactionScenario() : TransactionScenario("log.flush.interval.messages=1") {}
};

TEST_F(SyncedTransactionScenario, ACommitWithoutItsMarkersOutlivesAPowerLossEverywhere) {
  write_both();
  for (const int32_t leader : {a, b}) cluster.hold(home, leader, ApiKey::write_txn_markers);
  end(true);
  ASSERT_FALSE(is_marked("a") || is_marked("b"));
  for (const int32_t broker : {a, b, home}) cluster.broker(broker).lose_power();
  cluster.heal();
  for (const int32_t broker : {a, b, home}) cluster.broker(broker).start();

  expect_both(true);
  EXPECT_EQ(finish_read("a", start_read("a", Offset(0))), Tags{11});
  EXPECT_EQ(finish_read("b", start_read("b", Offset(0))), Tags{12});
}

TEST_F(TransactionScenario, MarkersFollowAPartitionToItsNewLeader) {
  write_both();
  cluster.hold(home, b, ApiKey::write_txn_markers);
  end(true);
  replace(b, "b");
  expect_both(true);
}

TEST_F(TransactionScenario, ANewCoordinatorTimesOutWhatItInherits) {
  write_both();
  replace_coordinator();
  cluster.run_for(40s);
  expect_both(false);
}

TEST_F(TransactionScenario, Rule24AWriteThatWasVerifiedBeforeTheMarkerIsRefusedAfterIt) {
  const protocol::AddPartitionsToTxnRequest add{{}, "id", producer, epoch, {{"a", {0}}}};
  ask(home, add, 3);
  cluster.hold(home, a, ApiKey::add_partitions_to_txn);
  const auto late = start_write("a", 11, kOlderProduce);
  cluster.run_for(200ms);
  ASSERT_EQ(ask(home, ending(false), kOlderEnd).error_code, ErrorCode::none);
  cluster.run_for(500ms);
  ASSERT_EQ(status(), "CompleteAbort");
  ASSERT_FALSE(late.ready());

  cluster.heal();
  EXPECT_EQ(outcome(late), ErrorCode::invalid_txn_state);
  EXPECT_EQ(cluster.replica(a, "a").batches.size(), 1);
  EXPECT_EQ(cluster.committed("a").stable(), Offset(1));
}

TEST_F(TransactionScenario, Rule24AMarkerThatArrivesInTheNextTransactionDoesNotEndIt) {
  write_both();
  cluster.hold(home, a, ApiKey::write_txn_markers);
  end(false);
  cluster.run_for(200ms);
  // The coordinator's own marker stays held while another ends the transaction in its stead.
  cluster.broker(home).process()->pause();
  ASSERT_TRUE(cluster.run_until([&] { return coordinator() > 0 && coordinator() != home; }));
  expect_both(false);
  const Offset next = cluster.committed("a").end();
  ASSERT_EQ(outcome(start_write("a", 21)), ErrorCode::none);

  cluster.heal();
  cluster.run_for(1s);
  EXPECT_FALSE(is_marked("a", next.value));
  end(true);
  ASSERT_TRUE(cluster.run_until([&] { return cluster.committed("a").is_committed(next); }));
}

// The older protocol has no new epoch by which to tell a late marker.
class LateMarkerScenario : public TransactionScenario {
 protected:
  void write(Tag tag, int32_t sequence) {
    ask(home, protocol::AddPartitionsToTxnRequest{{}, "id", producer, epoch, {{"a", {0}}}}, 3);
    ASSERT_EQ(outcome(start_write("a", tag, kOlderProduce, sequence)), ErrorCode::none);
  }

  void abort_and_strand_the_marker() {
    write(11, 0);
    cluster.hold(home, a, ApiKey::write_txn_markers);
    ASSERT_EQ(ask(home, ending(false), kOlderEnd).error_code, ErrorCode::none);
    cluster.run_for(200ms);
    cluster.world().network().strand_held();
    cluster.release(home, a, ApiKey::write_txn_markers);
  }

  void await_the_retry() {
    cluster.run_for(6s);
    ASSERT_EQ(status(), "CompleteAbort");
  }

  void expect_the_next_transaction_to_commit() {
    const Offset next = cluster.committed("a").end();
    write(21, 1);
    cluster.heal();
    cluster.run_for(1s);
    EXPECT_FALSE(is_marked("a", next.value));
    ASSERT_EQ(ask(home, ending(true), kOlderEnd).error_code, ErrorCode::none);
    EXPECT_TRUE(cluster.run_until([&] { return cluster.committed("a").is_committed(next); }));
  }

  void hand_to(int32_t leader, int32_t other) {
    ask(home, protocol::AlterPartitionReassignmentsRequest{.topics = {{"a", {{0, {{leader, other, home}}}}}}},
        0);
    ask(home, protocol::ElectLeadersRequest{.topic_partitions = std::nullopt}, 2);
    cluster.run_for(200ms);
    ASSERT_EQ(cluster.leader("a"), leader);
  }
};

TEST_F(LateMarkerScenario, Rule24AMarkerThatItsRetryOvertookDoesNotEndTheNextTransaction) {
  abort_and_strand_the_marker();
  await_the_retry();
  expect_the_next_transaction_to_commit();
}

TEST_F(LateMarkerScenario, Rule24NorDoesItIfTheRetryWentToAnotherLeader) {
  abort_and_strand_the_marker();
  hand_to(b, a);
  await_the_retry();
  hand_to(a, b);
  expect_the_next_transaction_to_commit();
}

TEST_F(TransactionScenario, AWriteThatOvertakesTheLastMarkerWaitsForIt) {
  write_both();
  cluster.hold(home, a, ApiKey::write_txn_markers);
  end(false);
  const auto next = start_write("a", 21);
  cluster.run_for(30ms);
  EXPECT_FALSE(next.ready());
  cluster.heal();
  EXPECT_EQ(outcome(next), ErrorCode::none);
  EXPECT_EQ(cluster.replica(a, "a").tags(), (std::vector<Tag>{11, 0, 21}));
  EXPECT_TRUE(cluster.committed("a").is_aborted(Offset(0)));
}

TEST_F(TransactionScenario, AWriteIsRefusedForNowWhileItsCoordinatorCannotBeAsked) {
  cluster.hold(a, home, ApiKey::add_partitions_to_txn);
  EXPECT_EQ(outcome(start_write("a", 11)), ErrorCode::not_enough_replicas);
  EXPECT_TRUE(cluster.replica(a, "a").batches.empty());
  cluster.heal();
  write_both();
  end(true);
  expect_both(true);
}

TEST_F(TransactionScenario, PendingOffsetsMoveWithTheirGroup) {
  const std::string offsets(metadata::kOffsetsTopic);
  const auto fetch = [&] {
    const protocol::OffsetFetchRequest request{
        .group_id = "g",
        .topics = std::vector<protocol::OffsetFetchRequest::Topic>{{.name = "a", .partition_indexes = {0}}},
        .require_stable = true};
    return ask(cluster.leader(offsets), request, 7).topics.at(0).partitions.at(0);
  };
  write_both();
  const protocol::TxnOffsetCommitRequest commit{.transactional_id = "id",
                                                .group_id = "g",
                                                .producer_id = producer,
                                                .producer_epoch = epoch,
                                                .topics = {{.name = "a", .partitions = {{0, 42}}}}};
  ASSERT_EQ(ask(cluster.leader(offsets), commit, 5).topics.at(0).partitions.at(0).error_code,
            ErrorCode::none);

  replace(cluster.leader(offsets), offsets);
  EXPECT_EQ(fetch().error_code, ErrorCode::unstable_offset_commit);
  end(true);
  expect_both(true);
  EXPECT_EQ(fetch().committed_offset, 42);
}

}  // namespace
}  // namespace millrace::sim
