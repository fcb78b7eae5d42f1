#include "base/spare.h"

#include <thread>

#include <gtest/gtest.h>

namespace millrace {
namespace {

struct Counted final : Spare {
  explicit Counted(std::atomic<int>& count) : alive(count) { ++alive; }
  ~Counted() override { --alive; }

  std::atomic<int>& alive;
};

TEST(Spares, AreReleasedUnlessInUse) {
  std::atomic<int> alive = 0;
  SpareSlot idle, busy;
  idle.put(std::make_unique<Counted>(alive));
  busy.put(std::make_unique<Counted>(alive));
  const std::unique_ptr<Spare> in_use = busy.take();

  release_spares();
  EXPECT_EQ(alive, 1);
  EXPECT_EQ(idle.take(), nullptr);
}

TEST(Spares, AreFreedOnceWhileTheirThreadUsesThemAndEnds) {
  std::atomic<int> alive = 0;
  std::atomic<bool> ended = false;
  std::jthread user([&] {
    thread_local SpareSlot slot;
    for (int use = 0; use < 10'000; ++use) {
      std::unique_ptr<Spare> spare = slot.take();
      slot.put(spare ? std::move(spare) : std::make_unique<Counted>(alive));
    }
    ended = true;
  });
  while (!ended) release_spares();
  user.join();
  EXPECT_EQ(alive, 0);
}

}  // namespace
}  // namespace millrace
