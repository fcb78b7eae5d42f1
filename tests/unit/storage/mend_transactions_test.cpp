// Patches for a log that was copied from a compacted one, from a replica that is not compacted.
#include "keyed_rig.h"

namespace millrace::storage {
namespace {

using model::Table;

constexpr int64_t kWriter = 1;

class MendTransactions : public KeyedLogTest {
 protected:
  void SetUp() override {
    config.min_dirty_ratio = 0;
    ASSERT_TRUE(open());
    put("k", "committed");
    put_in_transaction(kWriter, {{"k", "in a transaction"}});
  }

  // As a follower that has fetched everything so far.
  void copy_to_donor() {
    const Bytes all = stored();
    donor = std::make_unique<Log>(storage, open_log(disk(), world, {"/data/donor-0", kTopic, config}).value(),
                                  config);
    ASSERT_TRUE(donor->append_replicated(SharedBytes::copy_of(all)));
  }

  void continue_on_a_copy_of_the_compacted_log() {
    seal();
    compact();
    switch_replica();
    catch_up();
  }

  void damage_the_transactions_batch() {
    world.settle();
    disk().flip_bit(path(0), records::BatchView(stored()).size() + records::field::kCrc);
    ASSERT_TRUE(world.wait(log->scrub(Offset(0), 1 << 20)));
    ASSERT_EQ(log->damage(), damaged);
  }

  void mend(Offset donors_high_watermark) {
    const Copy copy = world.wait(donor->copy({Offset(1), Offset(2), epoch}, donors_high_watermark)).value();
    ASSERT_TRUE(world.wait(log->mend([&](CopyRequest) { return io::ready(copy); })));
  }

  const std::vector<Damage> damaged{{Offset(1), Offset(2)}};
  const Table without_it{{"k", "committed"}};
  std::unique_ptr<Log> donor;
};

TEST_F(MendTransactions, AbortedRecordsThatALogNeverHadDoNotComeBack) {
  end_transaction(kWriter, false);
  copy_to_donor();
  continue_on_a_copy_of_the_compacted_log();
  damage_the_transactions_batch();

  mend(donor->end_offset());
  ASSERT_TRUE(log->damage().empty());
  EXPECT_EQ(table(), without_it);
  seal();
  compact_while_due();
  EXPECT_EQ(table(), without_it);
}

TEST_F(MendTransactions, CommittedRecordsComeBack) {
  end_transaction(kWriter, true);
  copy_to_donor();
  damage_the_transactions_batch();
  log->maintain(world.wall_ms(), log->end_offset());

  mend(donor->end_offset());
  EXPECT_EQ(stored(), stored_in(*donor, Offset(0)));
}

TEST_F(MendTransactions, APatchWaitsUntilTheDonorHasTheMarkerBelowItsHighWatermark) {
  copy_to_donor();
  const Offset marker = end_transaction(kWriter, false);
  continue_on_a_copy_of_the_compacted_log();
  damage_the_transactions_batch();

  mend(marker);
  EXPECT_EQ(log->damage(), damaged);
  ASSERT_TRUE(donor->append_replicated(SharedBytes::copy_of(stored_in(*other, marker))));
  mend(marker);
  EXPECT_EQ(log->damage(), damaged);
  mend(marker + 1);
  ASSERT_TRUE(log->damage().empty());
  EXPECT_EQ(table(), without_it);
}

TEST_F(MendTransactions, AnUndecidedCopyIsAskedForAgainFromOneThatKnowsTheOutcome) {
  copy_to_donor();
  end_transaction(kWriter, true);
  const Copy decided = world.wait(log->copy({Offset(1), Offset(2), epoch}, log->end_offset())).value();
  const Copy undecided = world.wait(donor->copy({Offset(1), Offset(2), epoch}, Offset(2))).value();
  damage_the_transactions_batch();
  log->maintain(world.wall_ms(), log->end_offset());

  ASSERT_TRUE(world.wait(
      log->mend([&](CopyRequest asked) { return io::ready(asked.needs_outcome ? decided : undecided); })));
  EXPECT_EQ(table(), (Table{{"k", "in a transaction"}}));
}

TEST_F(MendTransactions, AnOpenTransactionThatALogKnowsIsPatchedAtOnce) {
  copy_to_donor();
  damage_the_transactions_batch();

  mend(Offset(0));
  EXPECT_EQ(stored(), stored_in(*donor, Offset(0)));
}

TEST_F(MendTransactions, AnAbortThatALogKnowsIsPatchedByteForByte) {
  end_transaction(kWriter, false);
  copy_to_donor();
  damage_the_transactions_batch();
  log->maintain(world.wall_ms(), log->end_offset());

  mend(donor->end_offset());
  EXPECT_EQ(stored(), stored_in(*donor, Offset(0)));
  EXPECT_EQ(table(), without_it);
}

// A consumer that is told of an abort and never meets its marker skips the producer's later transactions.
TEST_F(MendTransactions, AnAbortGoesWithItsMarkerThoughAnEarlierSegmentIsMendedFirst) {
  seal();
  const Offset marker = end_transaction(kWriter, false);
  put("j", "plain");
  seal();
  config.segment_bytes = 1;
  log->configure(config);
  compact();
  world.settle();
  const SharedBytes first = SharedBytes::copy_of(records::BatchView(stored()).bytes());
  const size_t marker_position = records::BatchView(stored_in(*log, Offset(2))).size();
  disk().flip_bit(path(0), records::field::kCrc);
  disk().flip_bit(path(2), marker_position + records::field::kCrc);
  for (Offset from(0); from < log->end_offset();) from = world.wait(log->scrub(from, 1 << 20)).value().next;
  ASSERT_EQ(log->damage(), (std::vector<Damage>{{Offset(0), Offset(1)}, {marker, marker + 1}}));

  ASSERT_TRUE(world.wait(log->mend([&](CopyRequest asked) {
    return io::ready(Copy{asked.from == marker ? SharedBytes() : first, asked.to});
  })));
  EXPECT_TRUE(log->aborted_between(Offset(0), log->end_offset()).empty());
}

}  // namespace
}  // namespace millrace::storage
