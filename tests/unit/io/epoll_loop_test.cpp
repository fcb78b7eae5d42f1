#include "io/real/epoll_loop.h"

#include <array>
#include <future>
#include <thread>

#include <gtest/gtest.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "io/real/load_gauge.h"
#include "io/real/real_runtime.h"
#include "io/task.h"

namespace millrace::io {
namespace {

using std::chrono::milliseconds;

std::thread::id this_thread() { return std::this_thread::get_id(); }

// Asks again until `other` was asleep and this loop had time, and so stood in. Then calls `work` there.
Task<> when_standing_in(Loop& other, std::function<void()> work) {
  const std::thread::id own = this_thread();
  while (!co_await run_on(other, [&] {
    if (this_thread() == own) work();
    return this_thread() == own;
  })) {
    co_await sleep(milliseconds(1));
  }
}

struct TwoLoops : testing::Test {
  void run(Task<> task) { real.block_on(first, std::move(task)); }

  RealRuntime real{2};
  Loop& first = *real.get().loops[0];
  Loop& second = *real.get().loops[1];
};

TEST_F(TwoLoops, WorkRunsAsItsOwnLoopOnTheThreadThatPostedIt) {
  Loop* seen = nullptr;
  run(when_standing_in(second, [&] { seen = Loop::current(); }));
  EXPECT_EQ(seen, &second);
}

TEST_F(TwoLoops, ATimerSetByAStandInWakesTheSleeper) {
  std::promise<Loop*> fired;
  run(when_standing_in(second,
                       [&] { second.schedule(milliseconds(1), [&] { fired.set_value(Loop::current()); }); }));
  EXPECT_EQ(fired.get_future().get(), &second);
}

TEST_F(TwoLoops, WorkThatOutlastsAStandInGoesOn) {
  std::promise<void> finished;
  int left = 1000;
  std::function<void()> step = [&] { --left == 0 ? finished.set_value() : second.post(step); };
  run(when_standing_in(second, step));
  finished.get_future().wait();
  EXPECT_EQ(left, 0);
}

Task<> count_turns_elsewhere(Loop& other, int& elsewhere) {
  const std::thread::id own = this_thread();
  for (int turn = 0; turn < 20; ++turn) {
    co_await sleep(milliseconds(1));
    elsewhere += co_await run_on(other, this_thread) != own;
  }
}

// An append may block a loop, and must never hold up heartbeats.
TEST_F(TwoLoops, ControlNeitherStandsInNorIsStoodInFor) {
  int elsewhere = 0;
  run(count_turns_elsewhere(real.get().control, elsewhere));
  real.block_on(real.get().control, count_turns_elsewhere(first, elsewhere));
  EXPECT_EQ(elsewhere, 40);
}

// The sleeper's own thread has the event in hand by the time that the watch ends.
TEST_F(TwoLoops, AWatchEndedByAStandInGetsNoMoreEvents) {
  struct Counter : EpollLoop::Watcher {
    void on_events(uint32_t /*events*/) override { ++calls; }
    int calls = 0;
  };
  std::array<Counter, 200> counters;
  for (Counter& counter : counters) {
    run(when_standing_in(second, [&] {
      const Descriptor ready(eventfd(1, EFD_CLOEXEC));
      EXPECT_TRUE(EpollLoop::here().watch(ready.get(), counter));
      std::this_thread::yield();
      EpollLoop::here().unwatch(ready.get(), counter);
    }));
  }
  run(when_standing_in(second, [] {}));
  for (const Counter& counter : counters) EXPECT_EQ(counter.calls, 0);
}

// Sends a file to a peer on the same loop, and notes the most that went in one call of its watcher.
Task<> send_file_beside_its_reader(Runtime& runtime, size_t size, size_t& most_at_once) {
  const std::string path = fmt::format("{}millrace-turns-{}", testing::TempDir(), getpid());
  FileRange range{runtime.disk.open(path, OpenMode::replace).value(), 0, size};
  EXPECT_TRUE(runtime.disk.remove(path));
  Bytes bytes(size);
  EXPECT_TRUE(range.file->write_at(0, bytes));
  const auto listener = runtime.network.listen({"127.0.0.1", 0}).value();
  Promise<std::unique_ptr<Stream>> accepted;
  const auto arrival = accepted.future();
  listener->accept([&](std::unique_ptr<Stream> stream) { accepted.set(std::move(stream)); });
  const auto reader =
      (co_await runtime.network.connect(listener->address(), std::chrono::seconds(30))).value();
  const auto sender = co_await arrival;

  Promise<Done> received;
  const auto all_received = received.future();
  reader->watch([&] {
    while (const size_t count = reader->read(bytes).value()) {
      size -= count;
      if (size == 0) received.set({});
    }
  });
  sender->watch([&] {
    const bool shared = EpollLoop::here().is_shared();
    const uint64_t before = range.position;
    while (const size_t count = range.size > 0 ? sender->send_file(range).value() : 0) {
      range.position += count;
      range.size -= count;
    }
    if (shared) most_at_once = std::max<size_t>(most_at_once, range.position - before);
  });
  co_await all_received;
}

TEST_F(TwoLoops, ALongFileLeavesASharedLoopInTurns) {
  size_t most_at_once = 0;
  run(send_file_beside_its_reader(real.get(), 16 << 20, most_at_once));
  EXPECT_GT(most_at_once, 0U);
  EXPECT_LT(most_at_once, 512U << 10);
}

struct Ledger {
  std::atomic<bool> in_use = false;
  std::array<int, 4> next{};
};

Task<> write_in_order(Runtime& runtime, std::span<Ledger> ledgers, size_t writer) {
  for (int number = 0; number < 2000; ++number) {
    std::vector<Future<Done>> written;
    written.reserve(ledgers.size());
    for (size_t loop = 0; loop < ledgers.size(); ++loop) {
      written.push_back(run_on(*runtime.loops[loop], [&ledger = ledgers[loop], writer, number] {
        EXPECT_FALSE(ledger.in_use.exchange(true));
        EXPECT_EQ(ledger.next[writer]++, number);
        ledger.in_use = false;
      }));
    }
    if (number % 3 == 1) co_await written[(writer + 1) % written.size()];
    if (number % 50 == 0) co_await sleep(milliseconds(1));
  }
  for (Loop* loop : runtime.loops) co_await run_on(*loop, [] {});
}

TEST(ManyLoops, EachRunsOneCallbackAtATimeAndInOrder) {
  std::array<Ledger, 4> ledgers;
  RealRuntime real(ledgers.size());
  {
    std::vector<std::jthread> drivers;
    drivers.reserve(ledgers.size());
    for (size_t writer = 0; writer < ledgers.size(); ++writer) {
      drivers.emplace_back([&, writer] {
        real.block_on(*real.get().loops[writer], write_in_order(real.get(), ledgers, writer));
      });
    }
  }
  for (const Ledger& ledger : ledgers) EXPECT_EQ(ledger.next, (std::array{2000, 2000, 2000, 2000}));
}

TEST(LoadGauge, LosesItsSpareTimeWhenBusyAndRegainsItOnlyWellBelow) {
  Instant now;
  LoadGauge gauge(now);
  const auto has_time_after_busy = [&](int percent) {
    const Instant waits_from = now + LoadGauge::kPeriod * percent / 100;
    now += LoadGauge::kPeriod;
    gauge.note_wait(waits_from, now);
    return gauge.has_time();
  };
  EXPECT_TRUE(has_time_after_busy(70));
  EXPECT_FALSE(has_time_after_busy(80));
  EXPECT_FALSE(has_time_after_busy(45));
  EXPECT_TRUE(has_time_after_busy(35));
}

}  // namespace
}  // namespace millrace::io
