#include "fixture.h"
#include "records/control.h"

namespace millrace::storage {
namespace {

class Transacting : public LogTest {
 protected:
  void SetUp() override { ASSERT_TRUE(open()); }

  Result<Staged> stage(int64_t producer, int32_t sequence, int16_t producer_epoch = 0) {
    records::BatchBuilder builder({.producer_id = ProducerId(producer),
                                   .producer_epoch = producer_epoch,
                                   .base_sequence = sequence,
                                   .transactional = true});
    return log->stage(builder.add(world.wall_ms(), std::nullopt, as_bytes("value")).build(), epoch);
  }

  void write(int64_t producer, int32_t sequence) {
    ASSERT_TRUE(stage(producer, sequence) && log->write_staged());
  }

  void end(int64_t producer, bool commits, int16_t producer_epoch = 0) {
    const records::Marker marker{ProducerId(producer), producer_epoch, 4, commits};
    ASSERT_TRUE(log->stage(records::marker_batch(marker, world.wall_ms()), epoch) && log->write_staged());
  }

  // Offsets 0 to 4.
  void interleave() {
    write(1, 0);
    write(2, 0);
    end(2, false);
    write(3, 0);
    end(1, true);
  }

  int64_t stable(int64_t high_watermark) { return log->stable_offset(Offset(high_watermark)).value; }
  std::vector<AbortedTransaction> aborted(int64_t from, int64_t to) {
    return log->aborted_between(Offset(from), Offset(to));
  }

  const std::vector<AbortedTransaction> second_aborted{{ProducerId(2), Offset(1), Offset(2)}};
};

TEST_F(Transacting, TheStableOffsetWaitsForAMarkerToBeCommitted) {
  interleave();
  EXPECT_EQ(stable(4), 0);
  EXPECT_EQ(stable(5), 3);
  EXPECT_EQ(aborted(0, 3), second_aborted);
  EXPECT_TRUE(aborted(0, 1).empty());
  EXPECT_TRUE(aborted(3, 5).empty());
}

TEST_F(Transacting, AnAbortIsListedEvenIfShorterOnesEndedBeforeIt) {
  interleave();
  for (int32_t sequence = 1; sequence < 4; ++sequence) {
    write(2, sequence);
    end(2, false);
  }
  end(3, false);
  EXPECT_EQ(aborted(3, 4), (std::vector<AbortedTransaction>{{ProducerId(3), Offset(3), Offset(11)}}));
}

TEST_F(Transacting, TheyAreTheSameAfterAKillAndAfterACleanStop) {
  interleave();
  for (const bool clean : {false, true}) {
    clean ? close() : kill();
    ASSERT_TRUE(open());
    EXPECT_EQ(stable(4), 0);
    EXPECT_EQ(stable(5), 3);
    EXPECT_EQ(aborted(0, 5), second_aborted);
    EXPECT_EQ(log->producer(ProducerId(1))->coordinator_epoch, 4);
  }
}

TEST_F(Transacting, ACutReopensWhatItsMarkersEndedEvenBelowTheHighWatermark) {
  for (const bool settled : {false, true}) {
    interleave();
    if (settled) maintain();
    ASSERT_TRUE(world.wait(log->truncate(Offset(2))));
    EXPECT_EQ(log->producer(ProducerId(1))->transaction_start, Offset(0));
    EXPECT_EQ(log->producer(ProducerId(2))->transaction_start, Offset(1));
    EXPECT_FALSE(log->producer(ProducerId(3)));
    EXPECT_TRUE(aborted(0, 2).empty());
    ASSERT_TRUE(world.wait(log->truncate(Offset(0))));
  }
}

TEST_F(Transacting, ACutBelowTheHighWatermarkKeepsAnAbortWhoseMarkerIsDamaged) {
  write(1, 0);
  write(2, 0);
  const uint64_t marker_position = contents(path(0)).size();
  end(2, false);
  write(3, 0);
  end(1, true);
  write(2, 1);
  end(2, true);
  maintain();
  disk().flip_bit(path(0), marker_position + records::kBatchHeaderSize);
  ASSERT_TRUE(world.wait(log->truncate(Offset(6))));
  EXPECT_EQ(aborted(0, 6), second_aborted);
  EXPECT_EQ(log->producer(ProducerId(2))->transaction_start, Offset(5));
  EXPECT_EQ(stable(6), 3);
}

TEST_F(Transacting, WhatWasOnlyStagedLeavesNoTrace) {
  write(1, 0);
  ASSERT_TRUE(log->stage(records::marker_batch({ProducerId(1), 0, 0, false}, kStartMs), epoch));
  ASSERT_TRUE(stage(2, 0));
  pass(32);
  fail_once(Operation::write, Errc::no_space);
  EXPECT_FALSE(log->write_staged());
  for (int start = 0; start < 2; ++start) {
    EXPECT_EQ(stable(1), 0);
    EXPECT_EQ(log->producers().size(), 1);
    EXPECT_TRUE(aborted(0, 5).empty());
    kill();
    ASSERT_TRUE(open());
  }
}

TEST_F(Transacting, AMarkerOfALaterEpochFencesAndRestartsTheSequence) {
  write(1, 0);
  EXPECT_EQ(error_of(append({.producer = 1, .sequence = 1})), Errc::invalid_txn_state);
  end(1, true, 1);
  EXPECT_EQ(error_of(stage(1, 1)), Errc::stale_producer_epoch);
  EXPECT_EQ(error_of(stage(1, 1, 1)), Errc::out_of_order_sequence);
  EXPECT_TRUE(stage(1, 0, 1));
}

TEST_F(Transacting, OnlyAProducerWithNothingOpenExpires) {
  config.producer_expiry_ms = 5000;
  log->configure(config);
  interleave();
  pass(7);
  ASSERT_EQ(log->producers().size(), 1);
  EXPECT_EQ(log->producers().front().id, ProducerId(3));
  end(3, true);
  pass(7);
  EXPECT_TRUE(log->producers().empty());
}

}  // namespace
}  // namespace millrace::storage
