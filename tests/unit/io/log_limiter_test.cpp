#include "io/log_limiter.h"

#include <gtest/gtest.h>

#include "base/log_sink.h"
#include "sim/world.h"

namespace millrace::io {
namespace {

struct LimitedLog : testing::Test {
  LimitedLog() {
    log::set_level(log::Level::info);
    log::set_sink([this](log::Level, std::string_view line) { lines.emplace_back(line); });
  }
  ~LimitedLog() override { log::set_sink({}); }

  sim::SimWorld world;
  LogLimiter limiter{world};
  std::vector<std::string> lines;
};

TEST_F(LimitedLog, PassesABurstThenALineASecondAndCountsTheRest) {
  for (int i = 0; i < LogLimiter::kBurst + 7; ++i) limiter.warn("line {}", i);
  EXPECT_EQ(lines.size(), LogLimiter::kBurst);
  world.run_for(Millis(1000));
  limiter.warn("later");
  limiter.warn("too soon");
  EXPECT_EQ(lines.back(), "later (7 more like this were not logged)");
}

TEST_F(LimitedLog, CutsALongLine) {
  limiter.info("{}", std::string(40'000, 'x'));
  EXPECT_EQ(lines.at(0), std::string(LogLimiter::kLongestLine, 'x') + "...");
}

}  // namespace
}  // namespace millrace::io
