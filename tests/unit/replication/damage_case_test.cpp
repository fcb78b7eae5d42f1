#include "replication/upkeep/damage_case.h"

#include <gtest/gtest.h>

namespace millrace::replication {
namespace {

using namespace std::chrono_literals;
using Outcome = DamageCase::Outcome;
using Leading = DamageCase::Leading;

constexpr Offset kNothing{INT64_MAX};

// Offsets 10 to 19 are damaged.
class DamageCaseTest : public testing::Test {
 protected:
  DamageCaseTest() { case_.on_damage({{Offset(10), Offset(20)}}); }

  static Leading with_follower_at(int64_t end, bool in_sync, int32_t epoch = 1) {
    return {LeaderEpoch(epoch), in_sync, in_sync ? Offset(end) : kNothing, {Offset(end)}};
  }

  // As the mender would, with every try ending in `outcome`.
  void run_for(io::Duration duration, const std::optional<Leading>& leading, Outcome outcome) {
    for (const io::Instant end = now_ + duration; now_ < end; now_ += 250ms) {
      if (case_.review(leading, now_)) ++hand_overs_;
      if (case_.next_try() > now_) continue;
      ++tries_;
      given_up_ = std::min(given_up_, case_.begin_try(leading ? leading->epoch : LeaderEpoch(9), now_));
      case_.end_try(outcome, now_);
    }
  }

  DamageCase case_;
  io::Instant now_{1h};
  int tries_ = 0;
  int hand_overs_ = 0;
  Offset given_up_ = kNothing;
};

TEST_F(DamageCaseTest, TriesBackOffUntilThereIsNews) {
  run_for(10min, {}, Outcome::nobody_has_it);
  EXPECT_GT(tries_, 10);
  EXPECT_LT(tries_, 20);
  EXPECT_TRUE(case_.on_damage({{Offset(12), Offset(20)}}).empty());
  EXPECT_FALSE(case_.is_urgent());
  EXPECT_EQ(case_.on_damage({{Offset(12), Offset(20)}, {Offset(30), Offset(31)}}).size(), 1U);
  EXPECT_TRUE(case_.is_urgent());
  EXPECT_LE(case_.next_try(), now_);
}

TEST_F(DamageCaseTest, AReplicaThatComesBackDuringATryIsAskedAtOnce) {
  case_.begin_try(LeaderEpoch(1), now_);
  case_.on_replica_back();
  case_.end_try(Outcome::some_unheard, now_);
  EXPECT_LE(case_.next_try(), now_);
}

TEST_F(DamageCaseTest, NothingIsGivenUpUnlessAFollowerIsStuckAtIt) {
  run_for(1h, {}, Outcome::nobody_has_it);
  run_for(1h, Leading{LeaderEpoch(1)}, Outcome::nobody_has_it);
  run_for(1h, with_follower_at(9, false), Outcome::nobody_has_it);
  run_for(1h, with_follower_at(20, true), Outcome::nobody_has_it);
  EXPECT_EQ(given_up_, kNothing);
  EXPECT_EQ(hand_overs_, 0);
}

TEST_F(DamageCaseTest, NothingIsGivenUpForAFailureOfItsOwn) {
  run_for(1h, with_follower_at(10, false), Outcome::failed_here);
  EXPECT_EQ(given_up_, kNothing);
}

TEST_F(DamageCaseTest, TheWaitBeginsAgainInEachEpoch) {
  run_for(29s, with_follower_at(10, false, 1), Outcome::nobody_has_it);
  run_for(29s, with_follower_at(10, false, 2), Outcome::nobody_has_it);
  EXPECT_EQ(given_up_, kNothing);
  run_for(2s, with_follower_at(10, false, 2), Outcome::nobody_has_it);
  EXPECT_EQ(given_up_, Offset(10));
}

TEST_F(DamageCaseTest, ALeaderThatIsElectedAgainGivesUpRatherThanGiveWayForEver) {
  run_for(1s, with_follower_at(10, true, 1), Outcome::nobody_has_it);
  EXPECT_EQ(hand_overs_, 1);
  run_for(1s, {}, Outcome::nobody_has_it);
  run_for(31s, with_follower_at(10, true, 3), Outcome::nobody_has_it);
  EXPECT_EQ(hand_overs_, 1);
  EXPECT_EQ(given_up_, Offset(10));
}

TEST_F(DamageCaseTest, ALeaderGivesWayForAFailureOfItsOwnOnlyIfItLasts) {
  run_for(2s, with_follower_at(50, true), Outcome::failed_here);
  EXPECT_EQ(hand_overs_, 0);
  run_for(2s, with_follower_at(50, true), Outcome::failed_here);
  EXPECT_EQ(hand_overs_, 1);
}

}  // namespace
}  // namespace millrace::replication
