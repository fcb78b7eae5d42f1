#include "sim/cluster/plan.h"

#include <algorithm>
#include <random>

namespace millrace::sim {
namespace {

class Generator final : public io::Random {
 public:
  explicit Generator(uint64_t seed) : engine_(~seed) {}
  uint64_t next() override { return engine_(); }

 private:
  std::mt19937_64 engine_;
};

std::vector<std::string> draw_settings(const Plan& plan, Dice& dice) {
  const int64_t session_ms = plan.session_timeout / io::Millis(1);
  std::vector<std::string> settings{
      fmt::format("broker.session.timeout.ms={}", session_ms),
      fmt::format("replica.lag.time.max.ms={}", session_ms * dice.one_of({1, 1, 2, 10})),
      fmt::format("replica.fetch.max.bytes={}", dice.one_of({1, 400, 1 << 20})),
      fmt::format("leader.imbalance.check.interval.seconds={}", dice.one_of({1, 5, 300})),
      fmt::format("min.insync.replicas={}", plan.min_isr),
      fmt::format("offsets.topic.replication.factor={}", std::max(plan.replicas, 3)),
      "offsets.topic.num.partitions=1",
      "auto.create.topics.enable=false",
      "log.retention.check.interval.ms=1000"};
  if (plan.flushes) settings.emplace_back("log.flush.interval.messages=1");
  if (plan.reads_from_followers)
    settings.emplace_back("replica.selector.class=org.apache.kafka.common.replica.RackAwareReplicaSelector");
  return settings;
}

metadata::Configs draw_topic_configs(Dice& dice) {
  metadata::Configs configs;
  if (dice.one_in(2)) configs["index.interval.bytes"] = "200";
  if (dice.one_in(3)) return configs;
  configs["segment.ms"] = dice.one_of({"500", "3000"});
  if (dice.one_in(4)) configs["retention.ms"] = dice.one_of({"1000", "5000"});
  if (dice.one_in(8)) configs["retention.bytes"] = "2000";
  return configs;
}

}  // namespace

std::vector<int32_t> Dice::brokers(int32_t count, int32_t cluster_size) {
  std::vector<int32_t> chosen;
  while (std::ssize(chosen) < count) {
    const int32_t id = between(1, cluster_size);
    if (std::ranges::find(chosen, id) == chosen.end()) chosen.push_back(id);
  }
  return chosen;
}

Plan Plan::draw(uint64_t seed) {
  Generator generator(seed);
  Dice dice(generator);
  Plan plan{};
  plan.cluster = {
      .seed = seed, .brokers = dice.one_of({3, 3, 3, 4, 4, 5}), .loops = dice.one_of<size_t>({1, 2, 2, 3})};
  plan.latency = std::chrono::microseconds(dice.one_of({100, 1000, 10'000}));
  plan.session_timeout = io::Millis(dice.one_of({1000, 1000, 3000}));
  plan.chaos = std::chrono::seconds(8) + plan.session_timeout * dice.between(2, 6);
  plan.cold_disks = dice.one_in(4);
  plan.partitions = dice.one_of({1, 1, 2});
  plan.replicas = dice.one_in(4) ? dice.between(1, plan.cluster.brokers) : 3;
  plan.min_isr = std::min(plan.replicas, dice.one_of({1, 2, 2, 2, 2, 3}));
  plan.flushes = dice.one_in(4);
  plan.topic_configs = draw_topic_configs(dice);
  plan.has_short_lived_topic = dice.one_in(4);
  plan.has_group = dice.one_in(3);
  plan.reads_from_followers = dice.one_in(3);
  plan.cluster.settings = draw_settings(plan, dice);
  return plan;
}

std::string Plan::to_string() const {
  std::string text = fmt::format("{} brokers of {} loops, {} partitions of {} replicas; {}", cluster.brokers,
                                 cluster.loops, partitions, replicas, fmt::join(cluster.settings, " "));
  for (const auto& [key, value] : topic_configs) text += fmt::format(" {}={}", key, value);
  return text;
}

}  // namespace millrace::sim
