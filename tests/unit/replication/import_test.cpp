#include "records/control.h"
#include "unit/replication/rig.h"

namespace millrace::replication {
namespace {

using namespace std::chrono_literals;

constexpr ProducerId kCeiling(1000);

struct Importing : Rig {
  Importing() {
    change(metadata::ImportRecord{id.topic, import_state});
    state.leader_epoch = LeaderEpoch(9);
    elect(kA, {kA, kB, kC});
  }

  // A record for each letter, in the source's epoch 3.
  SharedBytes batch(int64_t base, std::string_view letters, records::BatchOptions options = {},
                    std::optional<int64_t> timestamp = {}) {
    options.base_offset = Offset(base);
    if (!options.leader_epoch.valid()) options.leader_epoch = LeaderEpoch(3);
    records::BatchBuilder builder(options);
    for (size_t i = 0; i < letters.size(); ++i)
      builder.add(timestamp.value_or(world.wall_ms()), as_bytes("key"), as_bytes(letters.substr(i, 1)));
    return builder.build();
  }

  static records::BatchOptions from(int64_t producer, int16_t epoch, int32_t sequence,
                                    bool transactional = false) {
    return {.producer_id = ProducerId(producer),
            .producer_epoch = epoch,
            .base_sequence = sequence,
            .transactional = transactional};
  }

  SharedBytes marker(int64_t offset, int64_t producer, bool commits) {
    SharedBytes made = records::marker_batch({ProducerId(producer), 0, 5, commits}, world.wall_ms());
    records::stamp_base_offset(made.span(), Offset(offset));
    return made;
  }

  io::Future<Result<Imported>> send(int64_t expected, const std::vector<SharedBytes>& batches,
                                    int64_t start = -1, int64_t end = -1) {
    Bytes joined;
    for (const SharedBytes& each : batches)
      joined.insert(joined.end(), each.view().begin(), each.view().end());
    const Result<records::ImportedRun> run =
        records::close_gaps(SharedBytes::copy_of(joined), Offset(std::max(expected, start)), Offset(end));
    if (!run) return io::ready<Result<Imported>>(fail(run.error()));
    io::Promise<Result<Imported>> promise;
    auto answer = promise.future();
    node(state.leader.value)
        .replicas->scope()
        .spawn(leader().import_batches({Offset(expected), Offset(start), *run, 1min}), std::move(promise));
    world.settle();
    return answer;
  }

  // As fetchers would, beginning afresh where they must.
  void follow(const std::vector<int>& brokers = {kA, kB, kC}) {
    for (int round = 0; round < 6; ++round) {
      for (const int broker : brokers) {
        if (broker == state.leader.value) continue;
        const FetchOutcome outcome = read(state.leader.value, plan_of(broker));
        if (outcome.error == Errc::offset_out_of_range ||
            (outcome.diverged && outcome.diverged->end_offset < replica(broker).start_offset())) {
          ASSERT_TRUE(world.wait(
              replica(broker).restart_at(leader().start_offset(), leader().log().state_at_start())));
        } else {
          pull(broker, state.leader.value);
        }
      }
      world.settle();
    }
  }

  Result<Imported> import_all(int64_t expected, const std::vector<SharedBytes>& batches, int64_t start = -1,
                              int64_t end = -1) {
    const auto answer = send(expected, batches, start, end);
    follow();
    return world.wait(answer);
  }

  Result<Appended> write(const SharedBytes& made) { return world.wait(leader().append(made, Acks::leader)); }

  void cut_over(int next_leader = kA) {
    import_state.own_epoch = state.leader_epoch + 1;
    import_state.partitions = 1;
    change(metadata::ImportRecord{id.topic, import_state});
    elect(next_leader, {kA, kB, kC});
    world.settle();
  }

  Partition& leader() { return replica(state.leader.value); }

  metadata::Import import_state{
      .source = "elsewhere", .producer_ceiling = kCeiling, .shared_producers_below = ProducerId(5)};
};

TEST_F(Importing, BatchesKeepTheirOffsetsAcrossGapsOnEveryReplicaAndThroughRecovery) {
  const auto answer = send(0, {batch(2, "ab"), batch(int64_t{5} << 30, "c")}, -1, (int64_t{5} << 30) + 7);
  follow({kB});
  EXPECT_FALSE(answer.ready());
  follow();
  const Offset end((int64_t{5} << 30) + 7);
  EXPECT_EQ(world.wait(answer).value().end, end);
  for (const int broker : {kA, kB, kC}) {
    restart(broker);
    EXPECT_EQ(replica(broker).end_offset(), end);
    EXPECT_EQ(values(broker), "abc");
    for (Offset next(0); next < end;)
      next = world.wait(replica(broker).log().scrub(next, 1 << 20)).value().next;
    EXPECT_TRUE(replica(broker).log().damage().empty());
  }
}

TEST_F(Importing, ARetryOrASecondToolStoresNothing) {
  ASSERT_TRUE(import_all(0, {batch(0, "ab")}));
  const Imported again = import_all(0, {batch(0, "ab"), batch(2, "c")}).value();
  EXPECT_FALSE(again.matched);
  EXPECT_EQ(again.end, Offset(2));
  EXPECT_EQ(import_all(2, {batch(1, "bc")}).error().code, Errc::invalid_request);
  EXPECT_EQ(values(kA), "ab");
}

TEST_F(Importing, AskingWhereTheLogStandsWaitsForWhatIsNotCommitted) {
  send(0, {batch(0, "ab")});
  const auto asked_end = send(-1, {});
  EXPECT_FALSE(asked_end.ready());
  follow();
  EXPECT_EQ(world.wait(asked_end).value().end, Offset(2));
}

TEST_F(Importing, OtherWritersAreRefusedUntilTheCutOverAndTheImportAfterIt) {
  EXPECT_EQ(write(batch(0, "x")).error().code, Errc::policy_violation);
  EXPECT_EQ(world.wait(leader().append_marker({ProducerId(1), 0, 0}, false, 1s)).error().code,
            Errc::policy_violation);
  EXPECT_EQ(world.wait(leader().delete_records(Offset(0), 1s)).error().code, Errc::policy_violation);
  ASSERT_TRUE(import_all(0, {batch(0, "ab")}, -1, 9));
  cut_over();
  EXPECT_EQ(import_all(9, {batch(9, "c")}).error().code, Errc::policy_violation);
  EXPECT_EQ(write(batch(0, "x")).value().base_offset, Offset(9));
}

TEST_F(Importing, EpochsAndProducerIdsMustBeRaisedFirst) {
  EXPECT_EQ(import_all(0, {batch(0, "a", {.leader_epoch = state.leader_epoch})}).error().code,
            Errc::unknown_leader_epoch);
  EXPECT_EQ(import_all(0, {batch(0, "a", from(kCeiling.value, 0, 0))}).error().code,
            Errc::unknown_leader_epoch);
  EXPECT_EQ(leader().end_offset(), Offset(0));
}

// The source compacted between the two reads, so the same offsets came in different batches.
TEST_F(Importing, ReplicasFindAForkThoughBothLeadersCopiedOneSourceEpoch) {
  ASSERT_TRUE(import_all(0, {batch(0, "a")}));
  const auto lost = send(1, {batch(1, "bc"), batch(3, "d")});
  elect(kB, {kA, kB, kC});
  EXPECT_EQ(world.wait(lost).error().code, Errc::timed_out);
  ASSERT_TRUE(import_all(1, {batch(3, "d"), batch(4, "e")}));
  for (const int broker : {kA, kB, kC}) EXPECT_EQ(values(broker), "ade");
}

TEST_F(Importing, ALogMayStartInsideItsFirstBatch) {
  const Imported imported = import_all(0, {batch(100, "abcd"), batch(104, "e")}, 102).value();
  EXPECT_EQ(imported.start, Offset(102));
  EXPECT_EQ(imported.end, Offset(105));
  for (const int broker : {kA, kB, kC}) {
    restart(broker);
    EXPECT_EQ(replica(broker).start_offset(), Offset(102));
    EXPECT_EQ(values(broker), "abcde");
  }
}

TEST_F(Importing, TheBatchAroundTheStartMayComeAfterAnElection) {
  ASSERT_TRUE(import_all(0, {}, 102));
  send(102, {batch(100, "abcd")}, 102);
  elect(kB, {kA, kB, kC});
  EXPECT_EQ(import_all(-1, {}).value().end, Offset(102));
  EXPECT_EQ(import_all(102, {batch(100, "abcd"), batch(104, "e")}, 102).value().end, Offset(105));
  for (const int broker : {kA, kB, kC}) EXPECT_EQ(values(broker), "abcde");
}

TEST_F(Importing, TheStartFollowsTheSourcesEvenPastTheEnd) {
  ASSERT_TRUE(import_all(0, {batch(0, "ab"), batch(2, "c", from(7, 0, 0, true))}));
  EXPECT_EQ(import_all(3, {}, 1).value().start, Offset(1));

  const auto skipped = send(3, {}, 500);
  follow({kB});
  EXPECT_FALSE(skipped.ready());
  follow();
  EXPECT_EQ(world.wait(skipped).value().stable, Offset(500));
  elect(kC, {kA, kB, kC});
  EXPECT_EQ(import_all(500, {batch(500, "d")}).value().stable, Offset(501));
  for (const int broker : {kA, kB, kC}) EXPECT_EQ(values(broker), "d");
}

TEST_F(Importing, ALeaderThatSkippedAloneFollowsItsSuccessorBack) {
  ASSERT_TRUE(import_all(0, {batch(0, "ab")}));
  send(2, {batch(500, "x")}, 500);
  elect(kB, {kA, kB, kC});
  ASSERT_TRUE(import_all(2, {batch(2, "c")}));
  EXPECT_EQ(values(kA), "abc");
}

TEST_F(Importing, TransactionsAreKnownAsOnTheSourceAndOpenOnesAbortAtTheCutOver) {
  const Imported imported = import_all(0, {batch(0, "a", from(7, 0, 40, true)), marker(1, 7, false),
                                           batch(2, "b", from(7, 0, 3, true)), marker(3, 7, true),
                                           batch(4, "c", from(8, 2, 0, true))})
                                .value();
  EXPECT_EQ(imported.stable, Offset(4));
  cut_over(kB);
  follow();
  elect(kC, {kA, kB, kC});
  follow();
  world.run_for(3s);
  EXPECT_EQ(leader().end_offset(), Offset(6));
  EXPECT_EQ(leader().stable_offset(), Offset(6));
  EXPECT_EQ(leader().log().aborted_between(Offset(0), Offset(6)),
            (std::vector<storage::AbortedTransaction>{{ProducerId(7), Offset(0), Offset(1)},
                                                      {ProducerId(8), Offset(4), Offset(5)}}));
}

TEST_F(Importing, ATransactionBegunAfterTheCutOverOutlivesElectionsAndItsFirstRecords) {
  ASSERT_TRUE(import_all(0, {batch(0, "a")}));
  cut_over();
  const auto guard = leader().guard_transaction(kCeiling, 0).value();
  ASSERT_TRUE(
      world.wait(leader().append(batch(0, "bc", from(kCeiling.value, 0, 0, true)), Acks::leader, 1s, guard)));
  follow();
  elect(kB, {kA, kB, kC});
  follow();
  leader().delete_records(Offset(2), 1s);
  follow();
  elect(kC, {kA, kB, kC});
  follow();
  EXPECT_EQ(leader().start_offset(), Offset(2));
  EXPECT_EQ(leader().end_offset(), Offset(3));
}

TEST_F(Importing, AProducerOfTheSourceIsRememberedUnlessThisClusterMayHaveGivenOutItsId) {
  ASSERT_TRUE(import_all(0, {batch(0, "a", from(4, 0, 0)), batch(1, "b", from(4, 0, 1)),
                             batch(2, "c", from(3, 6, 0)), batch(3, "d", from(5, 0, 0))}));
  cut_over();
  EXPECT_EQ(write(batch(0, "d", from(5, 0, 0))).value().base_offset, Offset(3));
  EXPECT_EQ(write(batch(0, "x", from(4, 0, 0))).value().base_offset, Offset(4));
  EXPECT_EQ(write(batch(0, "y", from(4, 0, 1))).value().base_offset, Offset(5));
  EXPECT_EQ(write(batch(0, "y", from(4, 0, 1))).value().base_offset, Offset(5));
  EXPECT_EQ(write(batch(0, "z", from(3, 0, 0))).value().base_offset, Offset(6));
}

TEST_F(Importing, OldProducersExpireAtOnceButOldRecordsWaitForTheCutOver) {
  change(metadata::TopicConfigRecord{id.topic, "retention.ms", "1000"});
  tell({kA, kB, kC});
  ASSERT_TRUE(import_all(0, {batch(0, "a", from(7, 0, 0), 1), batch(1, "b", from(8, 0, 0))}));
  world.run_for(10s);
  for (const int broker : {kA, kB, kC}) {
    EXPECT_FALSE(replica(broker).log().knows_producer(ProducerId(7)));
    EXPECT_TRUE(replica(broker).log().knows_producer(ProducerId(8)));
    EXPECT_EQ(values(broker), "ab");
  }
  cut_over();
  EXPECT_TRUE(world.run_until([&] { return leader().start_offset() == Offset(2); }));
}

TEST_F(Importing, CompactionRestsUnlessItIsAskedFor) {
  change(metadata::TopicConfigRecord{id.topic, "cleanup.policy", "compact"});
  change(metadata::TopicConfigRecord{id.topic, "segment.ms", "1000"});
  tell({kA, kB, kC});
  ASSERT_TRUE(import_all(0, {batch(1, "a", {}, 1), batch(5, "b", {}, 2), batch(9, "c")}));
  world.run_for(1min);
  EXPECT_EQ(values(kA), "abc");
  import_state.compacts = true;
  change(metadata::ImportRecord{id.topic, import_state});
  tell({kA, kB, kC});
  world.run_for(1min);
  EXPECT_FALSE(values(kA).contains('a'));
  EXPECT_TRUE(values(kA).ends_with('c'));
}

TEST_F(Importing, NoEpochOfEitherClusterEndsBelowTheImportsEnd) {
  const auto fork_for = [&](int32_t epoch, int64_t offset) {
    return read(state.leader.value,
                {.items = {{id, Offset(offset), 1 << 20, {}, LeaderEpoch(epoch)}}, .max_bytes = 1 << 20})
        .diverged;
  };
  ASSERT_TRUE(import_all(0, {batch(0, "ab")}));
  elect(kB, {kA, kB, kC});
  ASSERT_TRUE(import_all(2, {batch(2, "cd")}));
  for (const int32_t epoch : {0, 3, 10, 11, 500}) {
    EXPECT_EQ(leader().end_of_readers_epoch(LeaderEpoch(epoch)).end_offset, Offset(4));
    EXPECT_FALSE(fork_for(epoch, 3));
  }
  cut_over();
  ASSERT_TRUE(write(batch(0, "e")));
  for (const int32_t epoch : {0, 3, 10, 11}) {
    EXPECT_EQ(leader().end_of_readers_epoch(LeaderEpoch(epoch)).end_offset, Offset(4));
    EXPECT_FALSE(fork_for(epoch, 4));
    // The source's offset 4 was never copied, and is another record here.
    EXPECT_TRUE(fork_for(epoch, 5));
  }
  EXPECT_EQ(leader().end_of_readers_epoch(state.leader_epoch).end_offset, Offset(5));
}

TEST_F(Importing, WhateverPassesValidationIsReplicatedAndRecovered) {
  constexpr std::array<uint8_t, 5> kFills{0, 1, 0x30, 0x7f, 0xff};
  int stored = 0;
  for (int round = 0; round < 400; ++round) {
    const int64_t end = leader().end_offset().value;
    const SharedBytes made =
        round % 3 == 0 ? marker(end, 7, round % 2 == 0) : batch(end, "abc", from(7, 0, 0, round % 2 == 0));
    for (uint64_t left = 1 + world.below(3); left > 0; --left)
      made.data()[records::field::kAttributes + world.below(made.size() - records::field::kAttributes)] =
          kFills.at(world.below(kFills.size()));
    records::stamp_crc(made.span());
    if (!records::validate_imported(records::BatchView(made.view()), 1 << 20)) continue;
    if (const Result<Imported> imported = import_all(end, {made}); imported) {
      ++stored;
    } else {
      ASSERT_EQ(imported.error().code, Errc::unknown_leader_epoch);
    }
  }
  EXPECT_GT(stored, 50);
  const Offset end = leader().end_offset();
  ASSERT_TRUE(world.wait(node(kB).replicas->close()));
  for (const int broker : {kB, kC}) {
    restart(broker);
    EXPECT_EQ(replica(broker).end_offset(), end);
    EXPECT_EQ(values(broker), values(kA));
  }
}

}  // namespace
}  // namespace millrace::replication
