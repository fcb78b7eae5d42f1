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
      fmt::format("transaction.state.log.replication.factor={}", std::max(plan.replicas, 3)),
      fmt::format("transaction.state.log.min.isr={}", plan.min_isr),
      "transaction.state.log.num.partitions=1",
      fmt::format("group.min.session.timeout.ms={}", kMemberSession.count()),
      fmt::format("group.consumer.min.session.timeout.ms={}", kMemberSession.count()),
      fmt::format("group.consumer.session.timeout.ms={}", kMemberSession.count()),
      "group.consumer.min.heartbeat.interval.ms=500",
      "group.consumer.heartbeat.interval.ms=500",
      fmt::format("group.consumer.assignment.interval.ms={}", dice.one_of({0, 1000})),
      "auto.create.topics.enable=false",
      "log.retention.check.interval.ms=1000",
      fmt::format("log.cleaner.backoff.ms={}", dice.one_of({200, 1000})),
      fmt::format("log.cleaner.dedupe.buffer.size={}", dice.one_of({1, 1 << 16})),
      fmt::format("log.scrub.interval.ms={}", dice.one_of({1000, 1000, 10'000})),
      fmt::format("log.dir.failure.timeout.ms={}", session_ms * dice.one_of({1, 10}))};
  if (plan.flushes) settings.emplace_back("log.flush.interval.messages=1");
  if (plan.reads_from_followers)
    settings.emplace_back("replica.selector.class=org.apache.kafka.common.replica.RackAwareReplicaSelector");
  return settings;
}

metadata::Configs draw_compaction(Dice& dice) {
  return {{"segment.ms", dice.one_of({"500", "3000"})},
          {"delete.retention.ms", dice.one_of({"0", "500", "3000"})},
          {"max.compaction.lag.ms", dice.one_of({"1000", "60000"})},
          {"min.cleanable.dirty.ratio", dice.one_of({"0.01", "0.5"})}};
}

metadata::Configs draw_topic_configs(const Plan& plan, Dice& dice) {
  metadata::Configs configs;
  if (plan.compacts) {
    configs = draw_compaction(dice);
    configs["cleanup.policy"] = dice.one_of({"compact", "compact", "compact,delete"});
  }
  if (dice.one_in(2)) configs["index.interval.bytes"] = "200";
  if (dice.one_in(3)) return configs;
  configs["segment.ms"] = dice.one_of({"500", "3000"});
  if (dice.one_in(3)) configs["retention.ms"] = dice.one_of({"1000", "5000"});
  if (dice.one_in(4) && !plan.compacts) configs["retention.bytes"] = "2000";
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
  plan.cluster.log_dirs = dice.one_of<size_t>({1, 1, 2});
  plan.cold_disks = dice.one_in(4);
  plan.tears_writes = !dice.one_in(3);
  plan.picks_on_disks = dice.one_in(6);
  plan.disk_bytes = dice.one_of({-1, -1, 16 << 20});
  plan.partitions = dice.one_of({1, 1, 2});
  plan.replicas = dice.one_in(4) ? dice.between(1, plan.cluster.brokers) : 3;
  plan.min_isr = std::min(plan.replicas, dice.one_of({1, 2, 2, 2, 2, 3}));
  plan.flushes = dice.one_in(4);
  plan.compacts = dice.one_in(3);
  plan.topic_configs = draw_topic_configs(plan, dice);
  if (dice.one_in(2)) plan.coordinator_topic_configs = draw_compaction(dice);
  plan.has_short_lived_topic = dice.one_in(4);
  plan.has_group = dice.one_in(3);
  if (dice.one_in(3)) {
    plan.classic_members = dice.between(0, 3);
    plan.consumer_members = 3 - plan.classic_members;
  }
  plan.transactional_producers = dice.one_of({0, 0, 0, 1, 2});
  if (plan.transactional_producers > 0) plan.partitions = 2;
  plan.reads_from_followers = dice.one_in(3);
  plan.cluster.settings = draw_settings(plan, dice);
  if (dice.one_in(3)) {
    plan.cluster.spares = 1;
    plan.partitions = 2;
    plan.cluster.settings.push_back(fmt::format("replica.balance.delay.ms={}", dice.one_of({0, 0, 1000})));
    plan.cluster.settings.push_back(fmt::format("replica.balance.max.moves={}", dice.one_of({1, 8})));
  }
  plan.moves_between_disks = plan.cluster.log_dirs > 1 && dice.one_in(2);
  for (const char* rate :
       {"replica.move.max.bytes.per.second", "replica.alter.log.dirs.io.max.bytes.per.second"}) {
    if (dice.one_in(2)) plan.cluster.settings.push_back(fmt::format("{}=50000", rate));
  }
  return plan;
}

std::string Plan::to_string() const {
  std::string text =
      fmt::format("{}+{} brokers of {} loops and {} directories, {} partitions of {} replicas; {}",
                  cluster.brokers, cluster.spares, cluster.loops, cluster.log_dirs, partitions, replicas,
                  fmt::join(cluster.settings, " "));
  for (const auto& [key, value] : topic_configs) text += fmt::format(" {}={}", key, value);
  return text;
}

}  // namespace millrace::sim
