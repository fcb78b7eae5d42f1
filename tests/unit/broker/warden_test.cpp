#include "broker/warden.h"

#include <list>

#include <gtest/gtest.h>

#include "sim/world.h"

namespace millrace::broker {
namespace {

using namespace std::chrono_literals;

constexpr size_t kKiB = 1024;
constexpr size_t kMiB = 1024 * kKiB;
constexpr size_t kBudget = 16 * kMiB;
constexpr size_t kLargest = kBudget / 2;

// One frame, of which `sent` bytes have come.
struct Upload final : io::Stream {
  Result<size_t> read(MutableBytes into) override {
    const size_t count = std::min(into.size(), std::min(sent, size + 4) - taken);
    if (taken == 0 && count > 0) store_big_endian(into.data(), static_cast<int32_t>(size));
    taken += count;
    return count;
  }

  void watch(io::Callback) override {}
  void unwatch() override {}
  Result<size_t> write(std::span<const ByteView>, bool) override { return 0; }
  Result<size_t> send_file(const io::FileRange&) override { return 0; }
  io::Address local_address() const override { return {}; }
  io::Address peer_address() const override { return {}; }

  size_t size = 0;
  size_t sent = 0;
  size_t taken = 0;
};

// Reads as a connection does.
class Peer final : public Tenant {
 public:
  Peer(Warden& warden, const RequestMemory& memory, size_t size)
      : buffer_(warden.receive_buffer()), reader_(memory.frame_limits()) {
    upload_.size = size;
    move_in(warden);
  }

  void send(size_t bytes) {
    upload_.sent += bytes;
    resume();
  }

  bool served = false;
  std::string evicted;

 private:
  size_t buffer_size() const override { return reader_.held(); }

  void resume() override {
    if (served || !evicted.empty()) return;
    const uint64_t before = reader_.received();
    served = reader_.next(upload_, buffer_, this).value().size() == upload_.size;
    note_moved(reader_.received() - before);
    if (served) note_whole_request();
    report(reader_.held(), reader_.held() > 0 ? Phase::receiving : Phase::working);
  }

  void evict(const std::string& why) override {
    evicted = why;
    reader_.clear();
    move_out();
  }

  protocol::ReceiveBuffer& buffer_;
  protocol::FrameReader reader_;
  Upload upload_;
};

config::BrokerConfig with_budget(int64_t bytes) {
  config::BrokerConfig config;
  config.queued_max_request_bytes = bytes;
  return config;
}

struct Rig {
  explicit Rig(uint64_t seed = 1) : world(seed) {}

  // Two wardens stand for two loops.
  Peer& announce(size_t size, size_t sent) {
    Peer& peer = peers.emplace_back(peers.size() % 2 == 0 ? one : other, memory, size);
    peer.send(4 + sent);
    return peer;
  }

  size_t used() const { return memory.budget()->used(); }
  size_t evictions() const {
    return std::ranges::count_if(peers, [](const Peer& peer) { return !peer.evicted.empty(); });
  }

  sim::SimWorld world;
  RequestMemory memory{with_budget(kBudget), 0, 2};
  Warden one{memory, 30s};
  Warden other{memory, 30s};
  std::list<Peer> peers;
};

struct Wardens : testing::Test, Rig {};

TEST(RequestMemory, IsAQuarterOfWhatThereIsAndHoldsTheLargestRequest) {
  EXPECT_EQ(RequestMemory(with_budget(-1), 8192 * kMiB, 2).budget()->limit(), 2048 * kMiB);
  const RequestMemory small(with_budget(-1), 512 * kMiB, 2);
  EXPECT_EQ(small.budget()->limit(), 200 * kMiB);
  EXPECT_EQ(small.frame_limits().max_size, 100 * kMiB);
  EXPECT_EQ(RequestMemory(with_budget(64 * kMiB), 8192 * kMiB, 2).frame_limits().max_size, 32 * kMiB);
}

TEST(RequestMemory, ManyLoopsLeaveRoomForAWideRequest) {
  EXPECT_EQ(RequestMemory(with_budget(-1), 2048 * kMiB, 32).largest_job(), 64 * kMiB);
}

TEST_F(Wardens, AnnouncingTakesNextToNothing) {
  for (int i = 0; i < 200; ++i) announce(kLargest, 10);
  EXPECT_LT(used(), kMiB);
  EXPECT_TRUE(announce(kLargest, kLargest).served);
}

TEST_F(Wardens, AStalledOrTricklingRequestIsClosedInTimeAndASlowOneIsNot) {
  Peer& stalled = announce(kMiB, 100);
  Peer& trickling = announce(kMiB, 100);
  Peer& slow = announce(kMiB, 100);
  for (int second = 1; second <= 31; ++second) {
    EXPECT_EQ(evictions(), 0U) << second;
    world.run_for(1s);
    trickling.send(100);
    slow.send(10 * kKiB);
  }
  EXPECT_TRUE(stalled.evicted.contains("connections.max.stall.ms is 30000")) << stalled.evicted;
  EXPECT_EQ(trickling.evicted, stalled.evicted);
  slow.send(kMiB);
  EXPECT_TRUE(slow.served);
  world.run_for(1s);
  EXPECT_EQ(used(), 0U);
}

TEST_F(Wardens, SmallerRequestsPassStalledLargeOnesAtOnce) {
  for (int i = 0; i < 50; ++i) announce(kLargest, kLargest - 1);
  EXPECT_LE(used(), kBudget);
  EXPECT_TRUE(announce(100, 100).served);
  EXPECT_TRUE(announce(kMiB, kMiB).served);
  EXPECT_EQ(evictions(), 0U);
}

TEST_F(Wardens, StalledRequestsGiveWayToOneThatWaits) {
  for (int i = 0; i < 20; ++i) announce(kMiB, kMiB - 1);
  const Peer& honest = announce(kMiB, kMiB);
  EXPECT_FALSE(honest.served);
  EXPECT_TRUE(world.run_until([&] { return honest.served; }, 3s));
  EXPECT_TRUE(peers.front().evicted.contains("others wait for room")) << peers.front().evicted;
}

TEST_F(Wardens, ABrokerNeverWaits) {
  for (int i = 0; i < 20; ++i) announce(kMiB, kMiB - 1);
  Peer& broker = announce(kMiB, 0);
  broker.exempt();
  broker.send(kMiB);
  EXPECT_TRUE(broker.served);
}

TEST_F(Wardens, ManySmallHoldersCannotOverrunTheBudget) {
  for (int i = 0; i < 2000; ++i) {
    announce(30 * kKiB, 29 * kKiB);
    ASSERT_LE(used(), kBudget + 256 * kKiB);
  }
  EXPECT_GT(evictions(), 0U);
}

TEST(WardenProperty, SendersOfManyTimesTheBudgetAreAllServedWithinIt) {
  for (uint64_t seed = 1; seed <= 10; ++seed) {
    Rig rig(seed);
    for (int i = 0; i < 60; ++i) rig.announce(4 + rig.world.below(kLargest >> rig.world.below(5)), 0);
    const auto all_served = [&] { return std::ranges::all_of(rig.peers, &Peer::served); };
    for (int round = 0; round < 1000 && !all_served(); ++round) {
      for (Peer& peer : rig.peers) peer.send(rig.world.below(200 * kKiB));
      ASSERT_LE(rig.used(), kBudget) << "seed " << seed;
      rig.world.run_for(10ms);
    }
    EXPECT_TRUE(all_served()) << "seed " << seed;
  }
}

}  // namespace
}  // namespace millrace::broker
