#include "controller/member/liveness.h"

#include <sstream>

#include <gtest/gtest.h>

#include "controller/member/controller_watch.h"

// A transcript has a line "<millisecond> <event> [<broker>]" for each event. Time passes in steps of 250 ms,
// and what comes back says when the answer changed.
namespace millrace::controller {
namespace {

constexpr Timing kTiming{io::Millis(250), io::Millis(3000)};

using Lines = std::vector<std::string>;

io::Instant at(int ms) { return io::Instant(io::Millis(ms)); }

// `step(now)` is the answer. The events `pause` and `resume` stop the steps, and `end` stops all.
template <typename OnEvent, typename Step>
Lines play(const Lines& transcript, OnEvent on_event, Step step) {
  Lines changes;
  std::string answer;
  bool paused = false;
  int now = 0;
  for (const std::string& line : transcript) {
    int due = 0, broker = 0;
    std::string event;
    std::istringstream(line) >> due >> event >> broker;
    for (; now < due; now += 250) {
      if (paused) continue;
      if (const std::string next = step(at(now)); next != std::exchange(answer, next)) {
        changes.push_back(fmt::format("{}{}", now, next.empty() ? " calm" : next));
      }
    }
    if (event == "pause" || event == "resume") paused = event == "pause";
    on_event(event, BrokerId(broker), at(due));
  }
  return changes;
}

// Broker 1 is the controller. All beat until they are `silent`.
Lines as_controller(int brokers, const Lines& transcript) {
  Liveness liveness(kTiming, at(0));
  std::vector<BrokerId> all;
  for (int id = 1; id <= brokers; ++id) all.emplace_back(id);
  liveness.watch(all, at(0));
  std::set<BrokerId> beating(all.begin(), all.end());
  std::map<BrokerId, io::Instant> stuck_since;
  const auto on_event = [&](const std::string& event, BrokerId broker, io::Instant now) {
    if (event == "silent") beating.erase(broker);
    if (event == "beats") beating.insert(broker);
    if (event == "stuck") stuck_since[broker] = now;
    if (event == "refused") liveness.refused(broker, now);
    if (event == "refused-long-ago") liveness.refused(broker, now - io::Millis(1000));
    if (event.starts_with("store")) liveness.set_store_reachable(event == "store-back", now);
  };
  return play(transcript, on_event, [&](io::Instant now) {
    std::string answer;
    for (const auto& [broker, cause] : liveness.tick(now)) answer += fmt::format(" fence {}", broker);
    for (const BrokerId broker : beating) {
      liveness.heard(broker, stuck_since.contains(broker) ? now - stuck_since[broker] : io::Duration(), now);
    }
    return liveness.invites_takeover(now) ? answer + " invite" : answer;
  });
}

TEST(Liveness, ASilentBrokerIsFencedOneSessionAfterItsLastHeartbeat) {
  EXPECT_EQ(as_controller(3, {"1250 silent 2", "9000 end"}), Lines{"4000 fence 2"});
  EXPECT_EQ(as_controller(2, {"1250 silent 2", "9000 end"}), Lines{"4000 fence 2"});
  EXPECT_EQ(as_controller(3, {"1250 silent 2", "3750 beats 2", "9000 end"}), Lines{});
}

TEST(Liveness, ARefusedConnectionFencesAtOnceUnlessAHeartbeatCameSince) {
  EXPECT_EQ(as_controller(3, {"1000 silent 2", "1000 refused 2", "2000 end"}), Lines{"1000 fence 2"});
  EXPECT_EQ(as_controller(3, {"2000 refused-long-ago 2", "9000 end"}), Lines{});
}

TEST(Liveness, TwoDeadBrokersOfThreeAreBothFencedAtOnce) {
  EXPECT_EQ(
      as_controller(3, {"1000 silent 2", "1000 silent 3", "1000 refused 2", "1000 refused 3", "9000 end"}),
      Lines{"1000 fence 2 fence 3"});
}

TEST(Liveness, AControllerThatHasLostMostBrokersInvitesTakeoverBeforeItFencesThem) {
  EXPECT_EQ(as_controller(3, {"1250 silent 2", "1500 silent 3", "9000 end"}),
            (Lines{"3000 invite", "7000 fence 2 invite", "7250 fence 2 fence 3 invite"}));
}

TEST(Liveness, AControllerThatStalledRestartsItsTimers) {
  EXPECT_EQ(as_controller(3, {"1000 pause", "1000 silent 2", "6000 resume", "9500 end"}),
            Lines{"9000 fence 2"});
}

TEST(Liveness, NobodyIsFencedWithoutZooKeeperAndTimersRestartWhenItReturns) {
  EXPECT_EQ(as_controller(3, {"1000 store-lost", "1000 silent 2", "8000 store-back", "12000 end"}),
            (Lines{"1000 invite", "8000 calm", "11000 fence 2"}));
}

TEST(Liveness, ABrokerThatBeatsWithAStuckLoopIsFencedAfterTwoSessions) {
  EXPECT_EQ(as_controller(3, {"1000 stuck 2", "9000 end"}), Lines{"7250 fence 2"});
}

// Broker 1 is the controller, and answers until it is `silent`.
Lines as_broker(int self, const Lines& transcript) {
  ControllerWatch watch(BrokerId(self), kTiming, at(0));
  ControllerWatch::View view{BrokerId(1), {BrokerId(2), BrokerId(3)}};
  bool answers = true, invites = false;
  const auto on_event = [&](const std::string& event, BrokerId /*broker*/, io::Instant now) {
    if (event == "silent" || event == "refused" || event == "disowned") answers = false;
    if (event == "refused") watch.refused();
    if (event == "disowned") watch.disowned(now);
    if (event == "invites" || event == "recovers") invites = event == "invites";
    if (event == "new-claim") watch.new_claim(now);
    if (event == "session-ends") view.controller_present = false;
    if (event == "own-claim") view.own_claim = true;
    if (event.starts_with("store")) view.store_reachable = event == "store-back";
  };
  return play(transcript, on_event, [&](io::Instant now) -> std::string {
    if (answers) watch.answered(invites, now);
    const ControllerWatch::Move move = watch.next_move(view, now);
    if (move == ControllerWatch::Move::wait) return "";
    return fmt::format(" {}{}", move == ControllerWatch::Move::poll ? "poll" : "claim",
                       watch.suspicion(now) == Suspicion::unreachable ? " and fence" : "");
  });
}

TEST(ControllerWatch, WitnessesChallengeASilentControllerInTurn) {
  EXPECT_EQ(as_broker(2, {"1250 silent", "9000 end"}), Lines{"4000 poll and fence"});
  EXPECT_EQ(as_broker(3, {"1250 silent", "9000 end"}), Lines{"4250 poll and fence"});
}

TEST(ControllerWatch, ARefusalIsChallengedAtOnceButANewControllerMayFirstRegisterItsAddress) {
  EXPECT_EQ(as_broker(2, {"1000 refused", "2000 new-claim", "2000 refused", "4000 end"}),
            (Lines{"1000 poll and fence", "2000 calm", "2500 poll and fence"}));
}

TEST(ControllerWatch, AControllerThatStandsDownIsReplacedButNotFenced) {
  EXPECT_EQ(as_broker(2, {"1000 disowned", "2000 end"}), Lines{"1000 poll"});
  EXPECT_EQ(as_broker(2, {"1000 invites", "2000 recovers", "3000 end"}), (Lines{"1000 poll", "2000 calm"}));
}

TEST(ControllerWatch, AFencedBrokerClaimsOnlyOnceTheControllersSessionHasEnded) {
  EXPECT_EQ(as_broker(4, {"1000 refused", "7000 session-ends", "9000 end"}), Lines{"7000 claim and fence"});
}

TEST(ControllerWatch, AControllerThatAnswersKeepsItsRoleWithoutASession) {
  EXPECT_EQ(as_broker(2, {"1000 session-ends", "9000 end"}), Lines{});
}

TEST(ControllerWatch, ARestartedControllerTakesItsRoleBackAtOnce) {
  EXPECT_EQ(as_broker(1, {"0 silent", "0 own-claim", "1000 end"}), Lines{"0 claim"});
}

TEST(ControllerWatch, TimersRestartAfterAStallAndAfterAnOutage) {
  EXPECT_EQ(as_broker(2, {"1000 pause", "1000 silent", "6000 resume", "9500 end"}),
            Lines{"9000 poll and fence"});
  EXPECT_EQ(as_broker(2, {"1000 store-lost", "1000 silent", "8000 store-back", "12000 end"}),
            Lines{"11000 poll and fence"});
}

TEST(ControllerWatch, TheControllerMayFindZooKeeperALittleLaterThanTheOthers) {
  EXPECT_EQ(
      as_broker(2, {"1000 store-lost", "1000 invites", "8000 store-back", "9000 recovers", "12000 end"}),
      Lines{});
}

TEST(ControllerWatch, AMajorityIsMoreThanHalfOfTheWitnesses) {
  EXPECT_TRUE(ControllerWatch::is_majority(1, 1) && ControllerWatch::is_majority(2, 3));
  EXPECT_FALSE(ControllerWatch::is_majority(1, 2) || ControllerWatch::is_majority(2, 4));
}

}  // namespace
}  // namespace millrace::controller
