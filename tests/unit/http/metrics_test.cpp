// Scrapes and probes of a simulated broker, at the moments that a real one cannot be held at.
#include "http/metrics.h"

#include <gtest/gtest.h>

#include "base/counters.h"
#include "broker/broker.h"
#include "config/load.h"
#include "http/health.h"
#include "sim/process.h"

namespace millrace::http {
namespace {

using namespace std::chrono_literals;

class Monitored : public testing::Test {
 protected:
  void TearDown() override {
    process.end([this] {
      tasks.cancel();
      metrics.reset();
      broker.reset();
    });
  }

  // Starts the task on the control loop, and does not wait for it.
  template <typename T>
  io::Future<T> begin(io::Task<T> task) {
    return io::ask<T>(process.runtime().control,
                      [this, task = std::move(task)](io::Promise<T> promise) mutable {
                        tasks.spawn(std::move(task), std::move(promise));
                      });
  }

  template <typename T>
  T run(io::Task<T> task) {
    return world.wait(begin(std::move(task)));
  }

  bool says(std::string_view line) {
    return exposition(*run(metrics->read())).contains(fmt::format("\n{}\n", line));
  }

  sim::SimWorld world;
  sim::Process process{world, "host", world.disk(), 2};
  std::unique_ptr<broker::Broker> broker = std::make_unique<broker::Broker>(
      process.runtime(),
      config::load({.overrides = {"log.dirs=/data", "listeners=PLAINTEXT://host:9092"}})->config);
  std::unique_ptr<Metrics> metrics = std::make_unique<Metrics>(*broker);
  io::Scope tasks;
};

TEST_F(Monitored, AnswersBeforeTheStartAndAtEachStepOfTheStop) {
  EXPECT_TRUE(says("millrace_ready 0"));
  EXPECT_TRUE(run(health_of(*broker)).ok);
  EXPECT_EQ(readiness_of(*broker).text, "starting");

  ASSERT_TRUE(run(broker->start()));
  EXPECT_TRUE(says("millrace_scrape_complete 1"));
  EXPECT_TRUE(readiness_of(*broker).ok);

  std::vector<io::Future<std::shared_ptr<const Readings>>> scrapes{begin(metrics->read())};
  const io::Future<bool> stopped = begin(broker->stop());
  ASSERT_TRUE(world.run_until([&] {
    if (scrapes.back().ready()) scrapes.push_back(begin(metrics->read()));
    return stopped.ready();
  }));
  for (const auto& scrape : scrapes) EXPECT_TRUE(exposition(*world.wait(scrape)).contains("millrace_info"));
  EXPECT_TRUE(says("millrace_ready 0"));
  EXPECT_EQ(readiness_of(*broker).text, "stopping");
}

TEST_F(Monitored, AStuckLoopDelaysNoScrapeForLongAndFailsTheProbe) {
  ASSERT_TRUE(run(broker->start()));
  process.stall_loop(1, 20s);
  const io::Instant stalled = world.now();
  const auto first = begin(metrics->read()), second = begin(metrics->read());
  const auto readings = world.wait(first);
  EXPECT_EQ(world.wait(second), readings);
  EXPECT_FALSE(exposition(*readings).contains("millrace_requests_total"));
  EXPECT_TRUE(says("millrace_scrape_complete 0"));
  EXPECT_LT(world.now() - stalled, 3s);
  const Verdict verdict = run(health_of(*broker));
  EXPECT_FALSE(verdict.ok);
  EXPECT_EQ(verdict.text, "loop 1 has not answered for 5 s");

  world.run_for(20s);
  EXPECT_TRUE(says("millrace_scrape_complete 1"));
  EXPECT_TRUE(run(health_of(*broker)).ok);
}

TEST(Histogram, ABoundBelongsToItsBucket) {
  Histogram histogram;
  for (const io::Duration duration :
       std::initializer_list<io::Duration>{0ns, 50us, 50us + 1ns, 30s, 30s + 1ns})
    histogram.add(duration);
  Histogram expected;
  expected.buckets[0] = 2;
  expected.buckets[1] = expected.buckets[Histogram::kBoundsUs.size() - 1] = expected.buckets.back() = 1;
  EXPECT_EQ(histogram.buckets, expected.buckets);
}

}  // namespace
}  // namespace millrace::http
