#include "io/task.h"

#include <gtest/gtest.h>

#include "sim/world.h"

namespace millrace::io {
namespace {

Task<int> add(Future<int> left, Future<int> right) { co_return co_await left + co_await right; }

Task<> hold_until(Future<Done> signal, std::shared_ptr<int> resumed) {
  co_await signal;
  ++*resumed;
}

Task<> nap(std::shared_ptr<int> resumed) {
  co_await sleep(Millis(10));
  ++*resumed;
}

TEST(Task, GathersAnswersFromOtherLoopsAndThePool) {
  sim::SimWorld world(1, 2);
  auto on_loop = run_on(world.loop(1), [&] { return Loop::current() == &world.loop(1) ? 1 : 0; });
  auto on_pool = run_on(world.pool(), [] { return Loop::current() == nullptr ? 10 : 0; });
  EXPECT_EQ(world.wait(add(on_loop, on_pool)), 11);
}

TEST(Task, MakesNoHopToItsOwnLoop) {
  sim::SimWorld world;
  EXPECT_TRUE(run_on(world.loop(), [] { return 1; }).ready());
}

TEST(Promise, NeverRunsTheWaiterInsideSet) {
  sim::SimWorld world;
  Scope scope;
  Promise<Done> signal;
  const auto resumed = std::make_shared<int>(0);
  scope.spawn(hold_until(signal.future(), resumed));
  signal.set({});
  EXPECT_EQ(*resumed, 0);
  world.settle();
  EXPECT_EQ(*resumed, 1);
  EXPECT_TRUE(scope.empty());
}

TEST(Scope, CancelsItsTasksEvenWithAWakeUpOnItsWay) {
  sim::SimWorld world;
  Promise<Done> early, late;
  const auto resumed = std::make_shared<int>(0);
  {
    Scope scope;
    scope.spawn(hold_until(early.future(), resumed));
    scope.spawn(nap(resumed));
    scope.spawn(hold_until(late.future(), resumed));
    early.set({});
  }
  EXPECT_EQ(resumed.use_count(), 1);
  late.set({});
  world.settle();
  EXPECT_EQ(*resumed, 0);
}

}  // namespace
}  // namespace millrace::io
