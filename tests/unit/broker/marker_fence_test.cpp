#include "broker/transactions/marker_fence.h"

#include <gtest/gtest.h>

namespace millrace::broker {
namespace {

const ProducerId kOne(1), kOther(2);

TEST(MarkerFence, RefusesOnlyEarlierAttemptsOfTheSameProducer) {
  MarkerFence fence;
  EXPECT_TRUE(fence.admit(kOne, {3, 7, 10}, {}));
  EXPECT_TRUE(fence.admit(kOne, {3, 7, 10}, {}));
  EXPECT_FALSE(fence.admit(kOne, {3, 7, 9}, {}));
  EXPECT_TRUE(fence.admit(kOther, {3, 7, 9}, {}));
}

TEST(MarkerFence, LetsARestartedOrNewCoordinatorCountAfresh) {
  MarkerFence fence;
  EXPECT_TRUE(fence.admit(kOne, {3, 7, 10}, {}));
  EXPECT_TRUE(fence.admit(kOne, {3, 8, 1}, {}));
  EXPECT_FALSE(fence.admit(kOne, {3, 7, 11}, {}));
  EXPECT_TRUE(fence.admit(kOne, {4, 2, 1}, {}));
}

TEST(MarkerFence, ForgetsAProducerOnlyAfterALongSilence) {
  MarkerFence fence;
  io::Instant now;
  const auto wait = [&] {
    now += MarkerFence::kMemory + std::chrono::seconds(1);
    EXPECT_TRUE(fence.admit(kOther, {1, 1, 1}, now));
  };
  EXPECT_TRUE(fence.admit(kOne, {1, 1, 2}, now));
  wait();
  EXPECT_FALSE(fence.admit(kOne, {1, 1, 1}, now));
  wait();
  wait();
  EXPECT_TRUE(fence.admit(kOne, {1, 1, 1}, now));
}

}  // namespace
}  // namespace millrace::broker
