#include "broker/batch_checker.h"

#include <gtest/gtest.h>

#include "broker/request_memory.h"
#include "records/builder.h"
#include "sim/world.h"

namespace millrace::broker {
namespace {

SharedBytes zeros(size_t size) {
  return records::BatchBuilder({.codec = records::Codec::zstd})
      .add(0, std::nullopt, ByteView(Bytes(size)))
      .build();
}

struct BatchChecks : testing::Test {
  BatchChecks() { node.memory = std::make_shared<RequestMemory>(node.config, 0, 1); }

  io::Task<> check(char* sender, SharedBytes batch) {
    BatchChecker::Bill bill;
    const Result<SharedBytes> checked = co_await checker.check_on_pool(sender, std::move(batch), {}, bill);
    finished += checked ? *sender : '!';
  }

  void send(char& sender, const SharedBytes& batch, int count) {
    for (int i = 0; i < count; ++i) requests.spawn(check(&sender, batch));
  }

  void finish() {
    ASSERT_TRUE(world.run_until([this] { return requests.empty(); }));
  }

  sim::SimWorld world;
  Node node{world.runtime(), {}};
  BatchChecker checker{node};
  const SharedBytes bomb = zeros(BatchChecker::kQuickExpansion + 1);
  char a = 'a';
  char b = 'b';
  std::string finished;
  io::Scope requests;
};

TEST_F(BatchChecks, ALoopDoesOnlySoMuchForOneRequest) {
  const SharedBytes light = zeros(128 << 10);
  size_t work = 0;
  size_t checked = 0;
  while (checker.check_here(light, {}, work)) ++checked;
  EXPECT_EQ(checked, 64U);
}

TEST_F(BatchChecks, ConnectionsTakeTurnsOnThePool) {
  const SharedBytes heavy = zeros(1 << 20);
  send(a, heavy, 60);
  send(b, heavy, 1);
  finish();
  EXPECT_LT(finished.find('b'), 20U) << finished;
}

TEST_F(BatchChecks, OnlyWhileMemoryIsTightIsTheSlowLaneKeptShort) {
  send(a, bomb, 20);
  finish();
  EXPECT_EQ(std::exchange(finished, {}), std::string(20, 'a'));
  const io::MemoryLease others(node.memory->budget(), node.memory->budget()->limit());
  send(a, bomb, 20);
  finish();
  EXPECT_TRUE(finished.contains('!') && finished.contains('a')) << finished;
}

TEST_F(BatchChecks, ClosedConnectionsLeaveNothingBehind) {
  send(a, bomb, 20);
  requests.cancel();
  EXPECT_TRUE(world.run_until([this] { return bomb.unique() && node.memory->budget()->used() == 0; }));
}

}  // namespace
}  // namespace millrace::broker
