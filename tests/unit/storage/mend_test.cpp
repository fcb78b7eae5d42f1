#include <random>
#include <set>

#include "fixture.h"
#include "records/control.h"

namespace millrace::storage {
namespace {

constexpr int kRecords = 3;
constexpr int kBatchesInSegment = 40;
constexpr int kBatches = 100;

size_t batch_size() { return make_batch({.records = kRecords}).size(); }
Damage batches(int64_t from, int64_t to, bool given_up = false) {
  return {Offset(from * kRecords), Offset(to * kRecords), given_up};
}

// The rig's log, and another replica of it on the same disk.
struct Pair : Rig {
  explicit Pair(uint64_t seed = 1) : Rig(seed) {
    config.segment_bytes = static_cast<int32_t>(kBatchesInSegment * batch_size());
    MILLRACE_CHECK(open().has_value());
    append_many(kBatches / 2, {.records = kRecords});
    epoch = LeaderEpoch(2);
    append_many(kBatches / 2, {.records = kRecords});
    open_peer();
    MILLRACE_CHECK(peer->append_replicated(SharedBytes::copy_of(appended)).has_value());
    MILLRACE_CHECK(world.wait(peer->close()).has_value());
    close();
    restart();
  }

  ~Pair() { peer.reset(); }

  void open_peer() {
    peer = std::make_unique<Log>(storage, open_log(disk(), world, {peer_folder, kTopic, config}).value(),
                                 config);
  }

  void restart(bool power_lost = false) {
    peer.reset();
    power_lost ? lose_power() : kill();
    open_peer();
    MILLRACE_CHECK(open().has_value());
  }

  void damage(const std::string& in, size_t batch, size_t byte, int bit = 0) {
    const auto base = static_cast<int64_t>(batch / kBatchesInSegment * kBatchesInSegment * kRecords);
    disk().flip_bit(segment_path(in, Offset(base), kLogSuffix),
                    batch % kBatchesInSegment * batch_size() + byte, bit);
  }

  std::vector<Damage> scrub(Log& which) {
    for (Offset from(0); from < which.end_offset();) from = world.wait(which.scrub(from, 3000)).value().next;
    return which.damage();
  }

  static io::Task<Copy> copy_from(Log& donor, CopyRequest request) {
    co_return (co_await donor.copy(request)).value_or(Copy{SharedBytes(), request.to, true});
  }

  CopySource from(Log& donor) {
    return [this, &donor](CopyRequest request) {
      io::Promise<Copy> promise;
      auto future = promise.future();
      scope.spawn(copy_from(donor, request), std::move(promise));
      return future;
    };
  }

  static io::Future<Copy> nobody(CopyRequest request) {
    return io::ready(Copy{SharedBytes(), request.to, true});
  }

  bool readable(int64_t batch) {
    return read({Offset(batch * kRecords), log->end_offset(), 0, true}).has_value();
  }

  const std::string peer_folder = "/data/peer-0";
  std::unique_ptr<Log> peer;
  io::Scope scope;
};

class Mend : public testing::Test, public Pair {};

TEST(Scrub, FindsAFlipInEveryByteOfAHeaderAndBlamesOnlyThatBatch) {
  // First of the log, plain, indexed, last of a segment, first of the next, first of an epoch, last of all.
  const std::array<int, 7> victims{0, 5, static_cast<int>(4096 / batch_size()) + 1, 39, 40, 50, 99};
  for (size_t byte = 0; byte <= records::kBatchHeaderSize; ++byte) {
    Pair rig;
    const int batch = victims[byte % victims.size()];
    rig.damage(rig.folder, batch, byte, static_cast<int>(byte % 8));
    EXPECT_EQ(rig.scrub(*rig.log), std::vector{batches(batch, batch + 1)}) << "byte " << byte;
  }
  for (const int batch : victims) {
    Pair rig;
    rig.damage(rig.folder, batch, records::field::kBaseOffset + 7, 3);
    EXPECT_FALSE(rig.readable(batch)) << batch;
    EXPECT_EQ(rig.log->damage(), std::vector{batches(batch, batch + 1)});
  }
}

TEST_F(Mend, AReadGetsPastDamageThatNobodyHasFoundYet) {
  damage(folder, 4, records::field::kLength + 3);
  EXPECT_TRUE(readable(5));
  EXPECT_EQ(log->damage(), std::vector{batches(4, 5)});
  EXPECT_EQ(read({Offset(0), log->end_offset(), SIZE_MAX})->next_offset, batches(4, 5).from);
  EXPECT_FALSE(readable(4));
}

TEST(Rule32, ReplicasDamagedInDifferentPlacesBothEndWhole) {
  for (uint64_t seed = 1; seed <= 8; ++seed) {
    Pair rig(seed);
    std::mt19937_64 random(seed);
    std::set<size_t> victims;
    while (victims.size() < 12) victims.insert(random() % kBatches);
    for (const size_t batch : victims)
      rig.damage(random() % 2 == 0 ? rig.folder : rig.peer_folder, batch, random() % batch_size());
    rig.scrub(*rig.log);
    rig.scrub(*rig.peer);
    ASSERT_TRUE(rig.world.wait(rig.log->mend(rig.from(*rig.peer))));
    ASSERT_TRUE(rig.world.wait(rig.peer->mend(rig.from(*rig.log))));
    rig.restart(true);
    EXPECT_TRUE(rig.scrub(*rig.log).empty() && rig.scrub(*rig.peer).empty()) << "seed " << seed;
    EXPECT_EQ(rig.read_all().value(), rig.appended);
  }
}

TEST_F(Mend, AMissingSegmentComesBackButForTheBatchThatNobodyHas) {
  ASSERT_TRUE(disk().remove(path(int64_t{kBatchesInSegment} * kRecords)));
  damage(peer_folder, 60, 100);
  restart();
  ASSERT_TRUE(world.wait(log->mend(from(*peer))));
  EXPECT_EQ(log->damage(), std::vector{batches(60, 61)});
  restart(true);
  EXPECT_EQ(scrub(*log), std::vector{batches(60, 61)});
  EXPECT_TRUE(readable(59) && readable(61));
}

TEST_F(Mend, DamageBelowTheStartDoesNotHoldUpTheRestOfItsSegment) {
  ASSERT_TRUE(world.wait(log->delete_before(batches(30, 31).from)));
  for (const size_t batch : {0, 35}) damage(folder, batch, records::kBatchHeaderSize);
  EXPECT_EQ(scrub(*log), std::vector{batches(35, 36)});
  ASSERT_TRUE(world.wait(log->mend(from(*peer))));
  EXPECT_EQ(scrub(*log), std::vector<Damage>());
  EXPECT_TRUE(readable(35));
}

TEST_F(Mend, AReplicaWhoseStartIsInsideABatchGivesAllOfIt) {
  ASSERT_TRUE(world.wait(peer->delete_before(batches(30, 31).from + 1)));
  for (const size_t batch : {29, 30, 31}) damage(folder, batch, records::kBatchHeaderSize);
  EXPECT_EQ(scrub(*log), std::vector{batches(29, 32)});
  ASSERT_TRUE(world.wait(log->mend(from(*peer))));
  EXPECT_EQ(scrub(*log), std::vector{batches(29, 30)});
}

TEST_F(Mend, ALogThatBeginsWithAGapGetsItsFirstBatchBack) {
  const ByteView sent = ByteView(appended).subspan(5 * batch_size(), 3 * batch_size());
  ASSERT_TRUE(world.wait(log->restart_at(Offset(0), log->state_at_start())));
  ASSERT_TRUE(log->append_replicated(SharedBytes::copy_of(sent), peer->end_offset()));
  damage(folder, 0, records::kBatchHeaderSize);
  EXPECT_EQ(scrub(*log), std::vector{batches(0, 6)});
  ASSERT_TRUE(world.wait(log->mend(from(*peer))));
  EXPECT_EQ(read_all().value(), to_bytes(sent));
}

// In both replicas the last segment has the batches 88, 89, 91 and so on.
class MendBesideAGap : public Mend {
 protected:
  void SetUp() override {
    const ByteView before = ByteView(appended).subspan(88 * batch_size(), 2 * batch_size());
    const ByteView after = ByteView(appended).subspan(91 * batch_size());
    for (Log* replica : {log.get(), peer.get()}) {
      ASSERT_TRUE(world.wait(replica->truncate(base)));
      ASSERT_TRUE(replica->append_replicated(SharedBytes::copy_of(before)));
      ASSERT_TRUE(replica->append_replicated(SharedBytes::copy_of(after), gap.to));
      ASSERT_TRUE(world.wait(replica->sync()));
    }
  }

  void damage_nth(const std::string& in, size_t nth) {
    disk().flip_bit(segment_path(in, base, kLogSuffix), nth * batch_size() + 100, 0);
  }

  const Offset base = batches(88, 89).from;
  const Damage gap = batches(90, 91);
};

TEST_F(MendBesideAGap, ASoundBatchBetweenTheDamageAndTheGapIsDoubtedAndPatchedToo) {
  damage_nth(folder, 0);
  EXPECT_EQ(scrub(*log), std::vector{batches(88, 91)});
  ASSERT_TRUE(world.wait(log->mend(from(*peer))));
  EXPECT_EQ(scrub(*log), std::vector<Damage>());
  EXPECT_TRUE(readable(88) && readable(89));
}

TEST_F(MendBesideAGap, ABatchWhoseDamagedOffsetFillsTheGapIsNotBelieved) {
  damage_nth(folder, 0);
  // 267 becomes 270.
  for (const int bit : {0, 2})
    disk().flip_bit(segment_path(folder, base, kLogSuffix), batch_size() + records::field::kBaseOffset + 7,
                    bit);
  EXPECT_EQ(scrub(*log), std::vector{batches(88, 91)});
}

// Neither can tell that the gap held no batch, and to guess so could skip records.
TEST_F(MendBesideAGap, AGapThatBothReplicasDoubtStaysAnErrorUntilAThirdVouchesForIt) {
  damage_nth(folder, 1);
  damage_nth(peer_folder, 2);
  EXPECT_EQ(scrub(*log), std::vector{batches(89, 91)});
  EXPECT_EQ(scrub(*peer), std::vector{batches(90, 92)});

  ASSERT_TRUE(world.wait(log->mend(from(*peer))));
  ASSERT_TRUE(world.wait(peer->mend(from(*log))));
  EXPECT_EQ(log->damage(), std::vector{gap});
  EXPECT_EQ(peer->damage(), std::vector{gap});
  EXPECT_TRUE(readable(89) && readable(91));
  EXPECT_FALSE(readable(90));

  ASSERT_TRUE(
      world.wait(log->mend([](CopyRequest asked) { return io::ready(Copy{SharedBytes(), asked.to}); })));
  EXPECT_EQ(scrub(*log), std::vector<Damage>());
}

TEST_F(Mend, RecoveryKeepsNoEpochThatTheNextBatchDenies) {
  // The first case is inside a segment, and the second at its end.
  for (const int damaged : {kBatches + 5, 3 * kBatchesInSegment - 1}) {
    append_many(25, {.records = kRecords});
    damage(folder, damaged, records::field::kLeaderEpoch + 3, 2);
    restart();
    EXPECT_EQ(log->end_offset(), batches(0, damaged).to);
    EXPECT_EQ(log->latest_epoch(), epoch);
  }
}

TEST_F(Mend, AFollowerMayEndAmongOffsetsThatTheDonorHadCompactedAway) {
  for (const size_t batch : {38, 39}) damage(folder, batch, 100);
  scrub(*log);
  ASSERT_TRUE(
      world.wait(log->mend([](CopyRequest asked) { return io::ready(Copy{SharedBytes(), asked.to}); })));
  const Offset follower_end = batches(39, 40).from;
  ASSERT_TRUE(world.wait(peer->truncate(follower_end)));
  const Bytes sent = bytes_of(read({follower_end, log->end_offset(), SIZE_MAX, true, true})->batches);
  ASSERT_TRUE(peer->append_replicated(SharedBytes::copy_of(sent), log->end_offset()));
  EXPECT_EQ(peer->end_offset(), batches(39, 40).to);
}

TEST(Rule30, AFailedSyncOfThePartitionsFolderDuringAMendStopsTheLog) {
  for (int skipped = 0, met = 1; met > 0; ++skipped) {
    Pair rig;
    rig.damage(rig.folder, 7, 100);
    rig.scrub(*rig.log);
    met = 0;
    rig.fault = [&, left = skipped](Operation operation, const std::string& name) mutable {
      const bool fails = operation == Operation::sync_folder && name == rig.folder && left-- == 0;
      met += fails ? 1 : 0;
      return fails ? std::optional(Errc::io_failure) : std::nullopt;
    };
    std::ignore = rig.world.wait(rig.log->mend(Pair::nobody, Offset(0)));
    rig.world.settle();
    EXPECT_EQ(rig.log->failure() != nullptr, met > 0) << "sync " << skipped;
    EXPECT_TRUE(skipped > 0 || met > 0);
  }
}

TEST_F(Mend, WithoutACopyNothingIsWritten) {
  damage(folder, 7, 100);
  scrub(*log);
  counts.clear();
  ASSERT_TRUE(world.wait(log->mend(nobody)));
  EXPECT_EQ(counts[Operation::write], 0);
  EXPECT_EQ(log->damage(), std::vector{batches(7, 8)});
}

TEST_F(Mend, OffsetsThatWereGivenUpStayAnErrorUntilACopyTurnsUp) {
  damage(folder, 7, 100);
  scrub(*log);
  ASSERT_TRUE(world.wait(log->mend(nobody, Offset(0))));
  restart(true);
  EXPECT_EQ(log->damage(), std::vector{batches(7, 8, true)});
  EXPECT_EQ(contents(folder + "/set-aside/" + disk().names_in(folder + "/set-aside").at(0)).size(),
            batch_size());
  EXPECT_FALSE(readable(7));
  const Bytes lost = bytes_of(read({batches(7, 8).from, log->end_offset(), SIZE_MAX, true, true})->batches);
  EXPECT_TRUE(records::is_lost(records::BatchView(lost)));
  ASSERT_TRUE(world.wait(log->mend(from(*peer))));
  EXPECT_EQ(read_all().value(), appended);
}

TEST_F(Mend, ACopyOfAnotherEpochOrWithAFlipIsRefused) {
  EXPECT_TRUE(world.wait(peer->copy({Offset(0), Offset(3), LeaderEpoch(2)}))->missing);
  damage(folder, 0, 100);
  scrub(*log);
  const SharedBytes flipped = SharedBytes::copy_of(ByteView(appended).first(batch_size()));
  flipped.data()[80] ^= 1;
  ASSERT_TRUE(world.wait(log->mend([&](CopyRequest asked) { return io::ready(Copy{flipped, asked.to}); })));
  EXPECT_EQ(log->damage(), std::vector{batches(0, 1)});
}

TEST_F(Mend, AReadErrorThatPassesHealsWithoutACopy) {
  fault = [&](Operation operation, const std::string& name) {
    return operation == Operation::read && name == path(0) ? std::optional(Errc::io_failure) : std::nullopt;
  };
  EXPECT_EQ(scrub(*log), std::vector{batches(0, kBatchesInSegment)});
  fault = nullptr;
  ASSERT_TRUE(world.wait(log->mend(nobody)));
  EXPECT_EQ(read_all().value(), appended);
}

TEST_F(Mend, ACutKeepsDamageBelowItAndDropsDamageAboveIt) {
  for (const size_t batch : {84, 85, 90}) damage(folder, batch, 100);
  scrub(*log);
  ASSERT_TRUE(world.wait(log->truncate(batches(85, 86).from)));
  EXPECT_EQ(log->end_offset(), batches(85, 86).from);
  EXPECT_EQ(log->damage(), std::vector{batches(84, 85)});
  ASSERT_TRUE(world.wait(log->mend(from(*peer))));
  EXPECT_EQ(read_all().value(), to_bytes(ByteView(appended).first(85 * batch_size())));
}

// The last segment begins with batch 80. Only its batches 100 and 101 are younger than the retention.
class RetentionBesideDamage : public Mend {
 protected:
  static constexpr std::chrono::milliseconds kRetention = std::chrono::hours(1);

  void SetUp() override {
    config.retention_ms = kRetention.count();
    restart();
    world.run_for(2 * kRetention);
    append_many(2, {.records = kRecords, .timestamp = world.wall_ms()});
    ASSERT_TRUE(world.wait(log->sync()));
  }

  void expect_kept_until_it_expires(int64_t batch) {
    for (int start = 0; start < 2; ++start, restart()) {
      maintain();
      EXPECT_LE(log->start_offset(), batches(batch, batch + 1).from);
    }
    world.run_for(2 * kRetention);
    maintain();
    EXPECT_EQ(log->start_offset(), log->end_offset());
  }
};

TEST_F(RetentionBesideDamage, ACutDoesNotAgeASegmentWhoseNewestBatchIsDamaged) {
  damage(folder, 100, 100);
  ASSERT_TRUE(world.wait(log->truncate(batches(101, 102).from)));
  expect_kept_until_it_expires(100);
}

TEST_F(RetentionBesideDamage, ACutDoesNotAgeASegmentOfWhichOnlyDamageIsLeft) {
  append_many(20, {.records = kRecords, .timestamp = world.wall_ms()});
  damage(folder, 120, 100);
  ASSERT_TRUE(world.wait(log->truncate(batches(121, 122).from)));
  ASSERT_TRUE(world.wait(log->delete_before(batches(120, 121).from)));
  expect_kept_until_it_expires(120);
}

using TimeSearchBesideDamage = RetentionBesideDamage;

TEST_F(TimeSearchBesideDamage, ItDoesNotPassOverOffsetsThatAreStillDamagedOrLost) {
  const int64_t written_ms = world.wall_ms() - 1000;
  const auto search = [&] { return world.wait(log->offset_for_time(written_ms, log->end_offset())); };
  for (const size_t batch : {90, 100, 101}) damage(folder, batch, 100);
  scrub(*log);
  ASSERT_TRUE(world.wait(log->mend(from(*peer))));
  EXPECT_FALSE(search());
  ASSERT_TRUE(world.wait(log->mend(nobody, Offset(0))));
  EXPECT_FALSE(search());

  const int64_t later_ms = world.wall_ms() + 1000;
  for (const int64_t ms : {later_ms, later_ms + 1000}) append_many(1, {.records = kRecords, .timestamp = ms});
  EXPECT_FALSE(search());
  EXPECT_EQ(world.wait(log->offset_for_time(later_ms + 1000, log->end_offset())).value().value().offset,
            batches(103, 104).from);
}

TEST_F(TimeSearchBesideDamage, ItDoesNotBelieveAFlippedTimestamp) {
  const int64_t written_ms = world.wall_ms() - 1000;
  // Its sign.
  damage(folder, 100, records::field::kMaxTimestamp, 7);
  EXPECT_FALSE(world.wait(log->offset_for_time(written_ms, log->end_offset())));
}

TEST_F(RetentionBesideDamage, AMendInPartDoesNotAgeTheSegment) {
  for (const size_t batch : {90, 100, 101}) damage(folder, batch, 100);
  scrub(*log);
  ASSERT_TRUE(world.wait(log->mend(from(*peer))));
  ASSERT_EQ(log->damage(), std::vector{batches(100, 102)});
  expect_kept_until_it_expires(100);
}

TEST(Rule31, APowerLossAtAnyStepOfAMendLeavesTheOldFileOrTheNew) {
  for (int steps = 0, met = 1; met > 0; ++steps) {
    Pair rig(steps + 1);
    rig.damage(rig.folder, 99, 100);
    rig.scrub(*rig.log);
    int left = steps;
    met = 0;
    rig.fault = [&](Operation operation, const std::string&) -> std::optional<Errc> {
      if (operation == Operation::read || left-- > 0) return std::nullopt;
      ++met;
      return Errc::io_failure;
    };
    std::ignore = rig.world.wait(rig.log->mend(rig.from(*rig.peer)));
    rig.world.settle();
    rig.fault = nullptr;
    rig.restart(true);
    const std::vector<Damage> damage = rig.scrub(*rig.log);
    ASSERT_TRUE(damage.empty() || (met > 0 && damage == std::vector{batches(99, 100)})) << "step " << steps;
    ASSERT_TRUE(rig.world.wait(rig.log->mend(rig.from(*rig.peer))));
    ASSERT_EQ(rig.read_all().value(), rig.appended) << "step " << steps;
  }
}

using Gaps = LogTest;

TEST_F(Gaps, AFollowerKeepsThemThroughAPowerLossOnceItHasSynced) {
  ASSERT_TRUE(open());
  const SharedBytes sent = as_sent({make_batch(), make_batch()}, Offset(10), epoch);
  EXPECT_EQ(error_of(log->append_replicated(sent, Offset(9))), Errc::corrupt_batch);
  ASSERT_TRUE(log->append_replicated(sent, Offset(10)));
  EXPECT_TRUE(log->has_unsaved_gap());
  ASSERT_TRUE(world.wait(log->sync()));
  EXPECT_FALSE(log->has_unsaved_gap());
  lose_power();
  ASSERT_TRUE(open());
  EXPECT_EQ(read_all().value(), to_bytes(sent.view()));
  // As leader, it could not pass on a gap above its high watermark.
  EXPECT_EQ(log->stored_high_watermark(), Offset(10));

  // The remedy for a damaged checkpoint, and a crash right after it.
  kill();
  ASSERT_TRUE(disk().remove(checkpoint_path(folder)));
  for (int start = 0; start < 2; ++start, lose_power()) {
    ASSERT_TRUE(open());
    EXPECT_EQ(read_all().value(), to_bytes(sent.view()));
    EXPECT_EQ(log->stored_high_watermark(), Offset(10));
  }
}

}  // namespace
}  // namespace millrace::storage
