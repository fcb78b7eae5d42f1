#include <array>

#include "metadata/zookeeper/address.h"
#include "metadata/zookeeper/format.h"
#include "zookeeper_rig.h"

namespace millrace::metadata {
namespace {

using namespace std::chrono_literals;

std::unique_ptr<StoreRig> make_rig() { return std::make_unique<ZooKeeperRig>(); }

INSTANTIATE_TEST_SUITE_P(FakeZooKeeper, StoreContract, testing::Values(make_rig));
INSTANTIATE_TEST_SUITE_P(FakeZooKeeper, SharedStoreContract, testing::Values(make_rig));

class ZooKeeperStore : public testing::Test {
 protected:
  void SetUp() override {
    user_.claim();
    ASSERT_TRUE(user_.append("a"));
  }

  // The append commits, and the writer's node is cut off before it hears so.
  Result<> append_unheard(std::string_view text) {
    const int64_t before = zookeeper_.now();
    auto outcome = user_.store->append(user_.next(text));
    rig_.run_until([&] { return zookeeper_.now() > before; });
    zookeeper_.set_cut(0, true);
    return rig_.wait(outcome);
  }

  void tamper(io::ZooKeeper::Operation operation) {
    const auto client = zookeeper_.connector(99).open({"", 6s, 2s}, [] {});
    rig_.run_until([&] { return client->connected(); });
    operation.path.insert(0, kRoot);
    ASSERT_EQ(rig_.wait(client->multi({operation})).value(), std::nullopt);
    rig_.world.settle();
  }

  static constexpr const char* kRoot = "/apps/events/millrace";

  ZooKeeperRig rig_;
  sim::SimZooKeeper& zookeeper_ = rig_.zookeeper;
  StoreUser user_{rig_};
  StoreUser other_{rig_};
};

TEST_F(ZooKeeperStore, WhileItIsDownEveryCallFailsRetriablyInBoundedTime) {
  zookeeper_.set_down(true);
  const io::Instant start = rig_.world.now();
  std::vector<io::Future<Result<>>> calls;
  calls.reserve(10);
  for (int call = 0; call < 10; ++call) calls.push_back(user_.store->append(user_.next("b")));
  EXPECT_EQ(user_.try_tail().error().code, Errc::timed_out);
  for (auto& call : calls) EXPECT_EQ(call.take().error().code, Errc::timed_out);
  EXPECT_LT(rig_.world.now() - start, rig_.settings.patience * 2);
  EXPECT_FALSE(user_.store->reachable());

  rig_.world.run_for(1min);
  zookeeper_.set_down(false);
  ASSERT_TRUE(user_.append("c"));
  EXPECT_EQ(user_.text(), "ac");
  EXPECT_TRUE(user_.store->reachable() && user_.tail().claimant_present);
}

TEST_F(ZooKeeperStore, SettingTheAclCoversOldNodesAndNewThroughLostConnections) {
  for (int entry = 0; entry < 200; ++entry) ASSERT_TRUE(user_.append("b"));
  ASSERT_TRUE(user_.snapshot(user_.last, "state"));
  rig_.settings.digest = "brokers:secret";
  rig_.settings.set_acl = true;
  other_.reopen();
  const int64_t before = zookeeper_.now();
  auto first = other_.store->tail({});
  rig_.run_until([&] { return zookeeper_.now() > before + 50; });
  zookeeper_.expire_session(2);
  ASSERT_TRUE(rig_.wait(first));
  other_.claim(2);
  ASSERT_TRUE(other_.append("c"));

  const auto stranger = zookeeper_.connector(99).open({"", 6s, 2s}, [] {});
  const auto member = zookeeper_.connector(98).open({"", 6s, 2s, "brokers:secret"}, [] {});
  rig_.run_until([&] { return stranger->connected() && member->connected(); });
  std::vector<std::string> paths{kRoot};
  for (size_t i = 0; i < paths.size(); ++i) {
    const std::string path = paths[i];
    EXPECT_FALSE(rig_.wait(stranger->get(path, io::ZooKeeper::Watch::no))) << path;
    const auto names = rig_.wait(member->children(path)).value();
    for (const std::string& name : names) paths.push_back(fmt::format("{}/{}", path, name));
  }
  EXPECT_EQ(paths.size(), zookeeper_.count_nodes(kRoot));
  EXPECT_TRUE(rig_.wait(stranger->get("/apps/events", io::ZooKeeper::Watch::no)));
  EXPECT_TRUE(user_.try_tail().error().message.contains("does not log in: set zookeeper.digest"));

  rig_.settings.digest = "brokers:hunter2";
  user_.reopen();
  const std::string refusal = user_.try_tail().error().message;
  EXPECT_TRUE(refusal.contains("to user brokers") && !refusal.contains("hunter2")) << refusal;
}

TEST_F(ZooKeeperStore, AnAppendThatLandedUnheardIsNotOverwrittenByTheNext) {
  EXPECT_EQ(append_unheard("b").error().code, Errc::timed_out);
  zookeeper_.set_cut(0, false);
  EXPECT_EQ(user_.append("c").error().code, Errc::invalid_request);
  EXPECT_TRUE(user_.append("b"));
  EXPECT_EQ(user_.text(), "ab");
}

TEST_F(ZooKeeperStore, ATailSettlesAnAppendThatCouldStillLand) {
  zookeeper_.set_cut(0, true);
  EXPECT_EQ(user_.append("b").error().code, Errc::timed_out);
  zookeeper_.set_cut(0, false);
  EXPECT_EQ(user_.text(), "ab");
}

TEST_F(ZooKeeperStore, AnAppendThatLandedBeforeTheFenceIsNotReportedAsRefused) {
  EXPECT_FALSE(append_unheard("b"));
  other_.claim(2);
  ASSERT_TRUE(other_.append("c"));
  zookeeper_.set_cut(0, false);
  const Entry landed = user_.next("b");
  EXPECT_TRUE(user_.append(landed));
  for (int round = 0; round < 2; ++round)
    ASSERT_TRUE(other_.append("x") && other_.snapshot(other_.last, "s"));
  EXPECT_EQ(user_.append(landed).error().code, Errc::connection_closed);
}

TEST_F(ZooKeeperStore, AClaimThatLandedUnheardLeavesTheRoleOpen) {
  rig_.world.settle();
  const int64_t before = zookeeper_.now();
  auto claimed = other_.store->claim(BrokerId(2), user_.epoch);
  rig_.run_until([&] { return zookeeper_.now() > before; });
  zookeeper_.set_cut(1, true);
  EXPECT_EQ(rig_.wait(claimed).error().code, Errc::timed_out);
  zookeeper_.set_cut(1, false);
  user_.await_tail(
      [](const Tail& tail) { return tail.claim.controller == BrokerId(2) && !tail.claimant_present; });
}

TEST_F(ZooKeeperStore, AControllerOutlivesItsSession) {
  zookeeper_.expire_session(0);
  EXPECT_EQ(zookeeper_.count_nodes(std::string(kRoot) + "/present-"), 0U);
  rig_.world.run_for(1s);
  EXPECT_TRUE(other_.tail().claimant_present);
  EXPECT_TRUE(user_.append("b"));
}

TEST_F(ZooKeeperStore, ACrashedControllerIsPresentUntilItsSessionExpires) {
  zookeeper_.crash(0);
  user_.store.reset();
  rig_.world.run_for(rig_.settings.session_timeout - 1s);
  EXPECT_TRUE(other_.tail().claimant_present);
  rig_.world.run_for(2s);
  EXPECT_FALSE(other_.tail().claimant_present);
}

TEST_F(ZooKeeperStore, AWatchReportsAChangeLongBeforeThePoll) {
  rig_.world.settle();
  other_.tail();
  auto change = other_.store->changed();
  rig_.world.run_for(100ms);
  ASSERT_FALSE(change.ready());
  ASSERT_TRUE(user_.append("b"));
  rig_.world.settle();
  EXPECT_TRUE(change.ready());
}

TEST_F(ZooKeeperStore, AWipeStopsTheControllerAndEveryReader) {
  zookeeper_.wipe();
  EXPECT_EQ(user_.append("b").error().code, Errc::not_controller);
  EXPECT_EQ(other_.try_tail(user_.last).error().code, kDiverged);
  EXPECT_EQ(rig_.wait(other_.store->claim(BrokerId(2), user_.epoch)).error().code, Errc::not_controller);
  EXPECT_EQ(zookeeper_.count_nodes("/"), 0U);
}

TEST_F(ZooKeeperStore, AControllerLeavesNoGapAfterARollbackWithinItsTerm) {
  const int64_t point = zookeeper_.now();
  ASSERT_TRUE(user_.append("b"));
  zookeeper_.roll_back(point);
  EXPECT_FALSE(user_.append("c"));
  EXPECT_EQ(user_.try_tail(user_.last).error().code, kDiverged);
  EXPECT_EQ(other_.text(), "a");
}

TEST_F(ZooKeeperStore, AnEpochThatARollbackGivesOutAgainStillFencesItsFirstHolder) {
  const int64_t point = zookeeper_.now();
  user_.claim();
  ASSERT_TRUE(user_.append("b"));
  zookeeper_.roll_back(point);
  other_.claim(2);
  ASSERT_EQ(other_.epoch, user_.epoch);
  ASSERT_TRUE(other_.append("x"));
  EXPECT_EQ(user_.append("c").error().code, Errc::not_controller);
  ASSERT_TRUE(other_.append("y"));
  EXPECT_EQ(user_.try_tail(user_.last).error().code, kDiverged);
  EXPECT_EQ(other_.text(), "axy");
}

TEST_F(ZooKeeperStore, TheNumberOfNodesStaysBounded) {
  const std::string large(zookeeper::kPartBytes + 1, 'x');
  for (int round = 0; round < 4; ++round) {
    user_.claim();
    for (int count = 0; count < (round == 0 ? 600 : 3); ++count) ASSERT_TRUE(user_.append("x"));
    ASSERT_TRUE(user_.append(large) && user_.snapshot(user_.last, "s"));
  }
  EXPECT_EQ(zookeeper_.count_nodes(std::string(kRoot) + "/log/"), 4U);
  // Two snapshots with their trails, and one large entry.
  EXPECT_EQ(zookeeper_.count_nodes(std::string(kRoot) + "/parts/"), 6U);
  EXPECT_EQ(zookeeper_.count_nodes(std::string(kRoot) + "/fence-"), 1U);
  EXPECT_EQ(zookeeper_.count_nodes(std::string(kRoot) + "/present-"), 1U);
}

TEST_F(ZooKeeperStore, TheOlderSnapshotStandsInForADamagedOne) {
  ASSERT_TRUE(user_.snapshot(user_.last, "A") && user_.append("b") && user_.snapshot(user_.last, "AB"));
  const Snapshot newest = user_.tail().snapshot.value_or(Snapshot());
  tamper({io::ZooKeeper::Operation::Kind::set,
          zookeeper::Parts::of(zookeeper::Parts::Kind::snapshot, newest).path(0)});
  EXPECT_EQ(other_.text(), "Ab");
}

TEST_F(ZooKeeperStore, ADamagedOrMissingNodeIsNamed) {
  tamper({io::ZooKeeper::Operation::Kind::set, "/log/0", {1, 2, 3, 4, 5, 6, 7}});
  EXPECT_TRUE(other_.try_tail().error().message.contains("/log/0 is damaged"));
  tamper({io::ZooKeeper::Operation::Kind::remove, "/log/0"});
  EXPECT_TRUE(other_.try_tail().error().message.contains("/log/0 is missing"));
  tamper({io::ZooKeeper::Operation::Kind::set, "/head"});
  EXPECT_EQ(other_.try_tail().error().code, Errc::corrupt_file);
}

// Takes the role whenever it is refused, and writes as fast as it can.
struct Rival {
  std::unique_ptr<Store> store;
  Position last;
  std::string text;
  std::vector<std::string> acknowledged;
  std::vector<std::string> refused;
  Claim claim;

  io::Task<bool> catch_up() {
    const auto tail = co_await store->tail(last);
    if (!tail) {
      EXPECT_EQ(tail.error().code, Errc::timed_out) << tail.error().message;
      co_return false;
    }
    if (const auto& snapshot = tail->snapshot) {
      EXPECT_TRUE(as_text(snapshot->records).starts_with(text));
      text = as_text(snapshot->records);
      last = snapshot->position();
    }
    for (const Entry& entry : tail->entries) apply(entry);
    claim = tail->claim;
    co_return true;
  }

  void apply(const Entry& entry) {
    EXPECT_TRUE(follows(last, entry));
    text += as_text(entry.records);
    last = entry.position();
  }

  io::Task<> run(int32_t id, io::Random& random) {
    for (int serial = 0;;) {
      co_await io::sleep(io::Millis(random.below(1500)));
      if (!co_await catch_up()) continue;
      const auto epoch = co_await store->claim(BrokerId(id), claim.epoch);
      if (!epoch || !co_await catch_up()) continue;
      for (int count = 0; count < 10; ++count) {
        const std::string word = fmt::format("<{}.{}>", id, ++serial);
        const Entry entry = next_entry(last, *epoch, to_bytes(as_bytes(word)));
        const Result<> outcome = co_await store->append(entry);
        if (!outcome && outcome.error().code == Errc::not_controller) refused.push_back(word);
        if (!outcome) break;
        acknowledged.push_back(word);
        apply(entry);
        if (random.below(5) == 0)
          co_await store->save_snapshot({last.index, *epoch, to_bytes(as_bytes(text)), last.chain});
      }
    }
  }
};

TEST(ZooKeeperStoreUnderFaults, RivalsAgreeOnOneLogThatHoldsExactlyWhatTheyWereTold) {
  size_t refusals = 0;
  for (uint64_t seed = 0; seed < 12; ++seed) {
    SCOPED_TRACE(seed);
    ZooKeeperRig rig(seed);
    rig.zookeeper.behaviour() = {
        .max_latency = 10ms, .max_staleness = 200ms, .broken_writes_per_thousand = 100};
    std::array<Rival, 3> rivals;
    io::Scope scope;
    for (int32_t id = 0; Rival & rival : rivals) {
      rival.store = rig.open();
      scope.spawn(rival.run(id++, rig.world));
    }
    for (int round = 0; round < 20; ++round) {
      const auto node = static_cast<int32_t>(rig.world.below(3));
      rig.zookeeper.set_cut(node, rig.world.below(3) == 0);
      rig.zookeeper.set_down(rig.world.below(8) == 0);
      if (rig.world.below(4) == 0) rig.zookeeper.expire_session(node);
      rig.world.run_for(io::Millis(rig.world.below(3000)));
    }
    scope.cancel();
    for (Rival& rival : rivals) rival.store.reset();
    rig.zookeeper.set_down(false);
    rig.world.run_for(1s);

    const std::string text = StoreUser(rig).text();
    EXPECT_FALSE(text.empty());
    for (const Rival& rival : rivals) {
      EXPECT_TRUE(text.starts_with(rival.text));
      for (const std::string& word : rival.acknowledged) {
        EXPECT_TRUE(text.contains(word) && text.find(word) == text.rfind(word)) << word;
      }
      for (const std::string& word : rival.refused) EXPECT_FALSE(text.contains(word)) << word;
      refusals += rival.refused.size();
    }
  }
  EXPECT_GT(refusals, 0U);
}

TEST(ZooKeeperAddress, TakesSeveralHostsAndAChroot) {
  const auto address = zookeeper::parse_address("a:1, b,[::1]:3/x/y/").value();
  EXPECT_EQ(address.hosts, "a:1,b:2181,::1:3");
  EXPECT_EQ(address.root, "/x/y/millrace");
  EXPECT_EQ(zookeeper::parse_address("a:1/").value().root, "/millrace");
  for (const char* bad : {"", "/x", "a:", "a:0", "a:65536", "a:1x", "a:1,", "[::1", "[::1]3", "a b:1",
                          "a:1//x", "a:1/..", "a:1/x\n", "a:1/zookeeper"}) {
    EXPECT_FALSE(zookeeper::parse_address(bad)) << bad;
  }
}

}  // namespace
}  // namespace millrace::metadata
