#include "broker/admission.h"

#include <gtest/gtest.h>

#include "base/log_sink.h"
#include "sim/world.h"

namespace millrace::broker {
namespace {

struct Caller final : io::Stream {
  explicit Caller(std::string from) : host(std::move(from)) {}

  void watch(io::Callback) override {}
  void unwatch() override {}
  Result<size_t> read(MutableBytes) override { return 0; }
  Result<size_t> write(std::span<const ByteView>, bool) override { return 0; }
  Result<size_t> send_file(const io::FileRange&) override { return 0; }
  io::Address local_address() const override { return {}; }
  io::Address peer_address() const override { return {host, 1}; }

  std::string host;
};

struct AdmissionTest : testing::Test {
  AdmissionTest() {
    config.zookeeper_connect = "zookeeper";
    config.listeners = {{.name = "CLIENTS"}, {.name = "BROKERS"}};
    config.inter_broker_listener_name = "BROKERS";
    log::set_level(log::Level::warn);
    log::set_sink([this](log::Level, std::string_view line) { logged = line; });
  }
  ~AdmissionTest() override { log::set_sink({}); }

  // How many get in before one is refused.
  size_t fill(size_t listener, const std::string& host = "10.0.0.1") {
    if (!admission) admission.emplace(config, world, 80);
    const size_t before = open.size();
    while (auto stream = admission->admit(std::make_unique<Caller>(host), config.listeners[listener]))
      open.push_back(std::move(stream));
    return open.size() - before;
  }

  static constexpr size_t kClients = 0;
  static constexpr size_t kBrokers = 1;
  sim::SimWorld world;
  config::BrokerConfig config;
  std::vector<std::unique_ptr<io::Stream>> open;  // Outlive it.
  std::optional<Admission> admission;
  std::string logged;
};

TEST_F(AdmissionTest, ClientsLeaveDescriptorsForBrokers) {
  EXPECT_EQ(fill(kClients), 70U);
  EXPECT_TRUE(logged.contains("ulimit -n")) << logged;
  EXPECT_EQ(fill(kBrokers), 10U);
}

TEST_F(AdmissionTest, TheBrokersLimitSparesTheInterBrokerListenerButItsOwnDoesNot) {
  config.max_connections = 5;
  config.listeners[kBrokers].max_connections = 7;
  EXPECT_EQ(fill(kBrokers), 7U);
  EXPECT_TRUE(logged.contains("max.connections of listener BROKERS is 7")) << logged;
  EXPECT_EQ(fill(kClients), 5U);
  EXPECT_TRUE(logged.contains("max.connections is 5")) << logged;
  open.pop_back();
  EXPECT_EQ(fill(kClients), 1U);
}

TEST_F(AdmissionTest, TheOnlyListenerIsNotSpared) {
  config.listeners.erase(config.listeners.begin());
  config.max_connections = 5;
  EXPECT_EQ(fill(0), 5U);
}

TEST_F(AdmissionTest, EachAddressHasItsOwnLimit) {
  config.max_connections_per_ip = 3;
  config.max_connections_per_ip_overrides = {{"10.0.0.2", 6}, {"::1", 0}};
  EXPECT_EQ(fill(kClients), 3U);
  EXPECT_EQ(fill(kBrokers), 3U);
  EXPECT_EQ(fill(kClients, "10.0.0.2"), 6U);
  EXPECT_EQ(fill(kClients, "::1"), 0U);
  EXPECT_TRUE(logged.contains("max.connections.per.ip.overrides")) << logged;
}

}  // namespace
}  // namespace millrace::broker
