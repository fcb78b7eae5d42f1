// The simulator's checks on retention, compaction, transactions and groups, each fed its anomaly and its
// innocent twin.
#include "checkers_fixture.h"
#include "sim/cluster/owners.h"
#include "sim/cluster/transactions.h"

namespace millrace::sim::checker_tests {
namespace {

using Kind = Batch::Kind;
using std::chrono::seconds;

class RecordCheckers : public Checkers {
 protected:
  void configure(const metadata::Configs& configs) {
    for (const auto& [name, value] : configs)
      invariants.on_committed(after({metadata::TopicConfigRecord{kId.topic, name, value}}));
  }

  // Commits a batch of one record and 100 bytes.
  void write(const std::string& key, bool deletes = false, Kind kind = Kind::plain) {
    Batch batch = batch_at(std::ssize(written), written.size() + 1);
    batch.kind = kind;
    batch.producer = kProducer;
    batch.timestamp = world.wall_ms();
    batch.size = 100;
    batch.records = {{batch.base, key, deletes}};
    written.push_back(batch);
    for (const int32_t broker : {2, 1}) invariants.replica(kId, BrokerId(broker)) = whole();
    invariants.on_replica_changed(kId, BrokerId(1));
  }
  void write(Kind kind) { write("k", false, kind); }

  ReplicaState whole() const {
    return {Offset(0), Offset(std::ssize(written)), Offset(std::ssize(written)), written};
  }

  // Broker 3, which is not in sync, comes to hold this.
  Names failed_for(const ReplicaState& replica) {
    invariants.replica(kId, BrokerId(3)) = replica;
    invariants.on_replica_changed(kId, BrokerId(3));
    return failed();
  }

  ReplicaState without(const std::set<int64_t>& offsets) const {
    ReplicaState replica = whole();
    std::erase_if(replica.batches, [&](const Batch& batch) { return offsets.contains(batch.base.value); });
    return replica;
  }

  ReplicaState starting_at(int64_t start) const {
    ReplicaState replica = whole();
    replica.start = Offset(start);
    return replica;
  }

  // A transaction of one write, which `marker` ends.
  Transactions::Number transact(Kind marker) {
    const Transactions::Number number = transactions.begin("g");
    write(Kind::transactional);
    transactions.on_write(number, kId, written.back().tag);
    write(marker);
    return number;
  }

  Names failed_at_finish() {
    transactions.finish();
    return failed();
  }

  std::vector<Batch> written;
  Transactions transactions{invariants, violations};
  Owners owners{world, violations};
};

TEST_F(RecordCheckers, FindRetentionThatTakesWhatIsTooYoung) {
  configure({{"retention.ms", "5000"}});
  write("a");
  world.run_for(seconds(5));
  write("b");
  EXPECT_EQ(failed_for(starting_at(1)), Names{});
  EXPECT_EQ(failed_for(starting_at(2)), Names{"wrongly-deleted"});
}

TEST_F(RecordCheckers, FindRetentionThatLeavesTooFewBytes) {
  configure({{"retention.bytes", "200"}});
  for (const char* key : {"a", "b", "c"}) write(key);
  EXPECT_EQ(failed_for(starting_at(1)), Names{});
  EXPECT_EQ(failed_for(starting_at(2)), Names{"wrongly-deleted"});
}

TEST_F(RecordCheckers, FindRetentionThatPassesAYoungValueUnlessItWasReplaced) {
  configure({{"cleanup.policy", "compact,delete"}, {"retention.ms", "5000"}});
  for (const char* key : {"a", "b", "a"}) write(key);
  EXPECT_EQ(failed_for(starting_at(1)), Names{});
  EXPECT_EQ(failed_for(starting_at(2)), Names{"wrongly-deleted"});
}

TEST_F(RecordCheckers, FindCompactionThatTakesTheNewestValueOrHasNoLeave) {
  for (const char* key : {"a", "b", "a"}) write(key);
  EXPECT_EQ(failed_for(without({0})), Names{"committed-diverged"});
  configure({{"cleanup.policy", "compact"}});
  EXPECT_EQ(failed_for(without({0})), Names{});
  EXPECT_EQ(failed_for(without({1})), Names{"committed-diverged"});
}

TEST_F(RecordCheckers, FindATombstoneThatGoesEarlyOrBeforeItsValue) {
  configure({{"cleanup.policy", "compact"}, {"delete.retention.ms", "1000"}});
  write("a");
  write("a", true);
  EXPECT_EQ(failed_for(without({0, 1})), Names{"committed-diverged"});
  world.run_for(seconds(1));
  EXPECT_EQ(failed_for(without({0, 1})), Names{});
  EXPECT_EQ(failed_for(without({1})), Names{"resurrected"});
}

TEST_F(RecordCheckers, FindAValueThatAnOpenOrAbortedTransactionReplaced) {
  configure({{"cleanup.policy", "compact"}});
  write("k");
  write(Kind::transactional);
  EXPECT_EQ(failed_for(without({0})), Names{"committed-diverged"});
  write(Kind::abort);
  EXPECT_EQ(failed_for(without({0})), Names{"committed-diverged"});
  EXPECT_EQ(failed_for(without({1, 2})), Names{});
}

TEST_F(RecordCheckers, FindABatchThatOutlivesItsMarkerUnlessItCommittedAndSaysSo) {
  configure({{"cleanup.policy", "compact"}});
  transact(Kind::commit);
  transact(Kind::abort);
  const auto unflagged = [](ReplicaState replica, size_t index) {
    replica.batches.at(index).kind = Kind::plain;
    ++replica.batches.at(index).crc;
    return replica;
  };
  EXPECT_EQ(failed_for(without({1})), Names{"resurrected"});
  EXPECT_EQ(failed_for(without({3})), Names{"resurrected"});
  EXPECT_EQ(failed_for(unflagged(without({1}), 0)), Names{});
  EXPECT_EQ(failed_for(unflagged(whole(), 2)), Names{"committed-diverged"});
}

TEST_F(RecordCheckers, FindAStableOffsetPastAnOpenTransaction) {
  write("a");
  write(Kind::transactional);
  ReplicaState replica = whole();
  replica.stable = Offset(1);
  EXPECT_EQ(failed_for(replica), Names{});
  replica.stable = Offset(2);
  EXPECT_EQ(failed_for(replica), Names{"stable-offset-unfounded"});
}

TEST_F(RecordCheckers, FindAStableOffsetPastWhatIsLeftOfAnOpenTransaction) {
  write(Kind::transactional);
  write("a");
  write(Kind::transactional);
  invariants.allow_deletion(kId, Offset(1));
  ReplicaState replica = starting_at(1);
  replica.stable = Offset(2);
  EXPECT_EQ(failed_for(replica), Names{});
  replica.stable = Offset(3);
  EXPECT_EQ(failed_for(replica), Names{"stable-offset-unfounded"});
}

TEST_F(RecordCheckers, FindAStableOffsetThatIsStuckWithOrWithoutAMarker) {
  write(Kind::transactional);
  EXPECT_TRUE(invariants.stuck_stable_offset());
  write(Kind::abort);
  invariants.replica(kId, BrokerId(2)).stable = Offset(2);
  EXPECT_FALSE(invariants.stuck_stable_offset());
  invariants.replica(kId, BrokerId(2)).stable = Offset(0);
  EXPECT_TRUE(invariants.stuck_stable_offset());
}

TEST_F(RecordCheckers, FindAReadOfAnAbortedOrUndecidedWrite) {
  transact(Kind::abort);
  transact(Kind::commit);
  transactions.on_read_committed(kId, written, {{Offset(0), kProducer}});
  EXPECT_EQ(failed(), Names{});
  transactions.on_read_committed(kId, written, {});
  EXPECT_EQ(failed(), Names{"aborted-read"});
  write(Kind::transactional);
  transactions.on_read_committed(kId, written, {{Offset(0), kProducer}});
  EXPECT_EQ(failed(), Names{"aborted-read"});
}

TEST_F(RecordCheckers, FindACommittedWriteThatAReaderIsToldToSkip) {
  transact(Kind::commit);
  transactions.on_read_committed(kId, written, {{Offset(0), kProducer}});
  EXPECT_EQ(failed(), Names{"lost-commit"});
}

TEST_F(RecordCheckers, FindATransactionWhoseWritesEndDifferently) {
  const Transactions::Number number = transact(Kind::commit);
  transactions.on_commit_asked(number);
  EXPECT_EQ(failed_at_finish(), Names{});
  write(Kind::transactional);
  transactions.on_write(number, kId, written.back().tag);
  write(Kind::abort);
  EXPECT_EQ(failed_at_finish(), Names{"torn-transaction"});
}

TEST_F(RecordCheckers, FindATransactionThatCommitsWithoutItsOffset) {
  for (const Names& expected : {Names{}, Names{"torn-transaction"}}) {
    const Transactions::Number number = transact(Kind::commit);
    transactions.on_offset_sent(number);
    transactions.on_commit_asked(number);
    transactions.on_offset_fetched(number, 1);
    EXPECT_EQ(failed_at_finish(), expected);
  }
}

TEST_F(RecordCheckers, FindAnOffsetThatATransactionCommittedAndALaterOneLost) {
  transactions.on_offset_sent(transactions.begin("g"));
  transactions.on_offset_fetched(1, 1);
  transactions.on_offset_fetched(transactions.begin("g"), 1);
  EXPECT_EQ(failed(), Names{});
  transactions.on_offset_fetched(transactions.begin("g"), -1);
  EXPECT_EQ(failed(), Names{"lost-commit"});
}

TEST_F(RecordCheckers, FindAnAcknowledgedCommitThatAborted) {
  const Transactions::Number number = transact(Kind::abort);
  transactions.on_commit_asked(number);
  EXPECT_EQ(failed_at_finish(), Names{});
  transactions.on_ended(number, true);
  EXPECT_EQ(failed_at_finish(), Names{"lost-commit"});
}

TEST_F(RecordCheckers, FindACommitThatNobodyAskedFor) {
  transact(Kind::commit);
  EXPECT_EQ(failed_at_finish(), Names{"unwanted-commit"});
}

TEST_F(RecordCheckers, FindTwoOwnersUnlessOneGaveUpOrLapsed) {
  const auto confirm = [&](int32_t member, const Owners::Partitions& partitions) {
    owners.on_confirmed(member, partitions, world.now(), world.now() + seconds(2));
  };
  confirm(1, {0, 1, 2});
  owners.on_kept(1, {0, 1});
  confirm(2, {2});
  EXPECT_EQ(failed(), Names{});
  EXPECT_EQ(owners.owned_partitions(), 3);
  confirm(2, {1, 2});
  EXPECT_EQ(failed(), Names{"two-owners"});
  world.run_for(seconds(2));
  confirm(2, {0, 1, 2});
  EXPECT_EQ(failed(), Names{});
}

TEST_F(RecordCheckers, FindAReplacedMemberWhoseCommitIsAccepted) {
  const io::Instant start = world.now();
  owners.on_confirmed(1, {0}, start, start + seconds(2));
  world.run_for(seconds(3));
  owners.on_confirmed(2, {0}, world.now(), world.now() + seconds(2));
  world.run_for(seconds(1));
  owners.on_commit_accepted(1, 0, start + seconds(1));
  owners.on_commit_accepted(2, 0, world.now());
  EXPECT_EQ(failed(), Names{});
  owners.on_commit_accepted(1, 0, world.now());
  EXPECT_EQ(failed(), Names{"two-owners"});
}

}  // namespace
}  // namespace millrace::sim::checker_tests
