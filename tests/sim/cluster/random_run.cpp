#include "sim/cluster/random_run.h"

#include <ranges>

#include "protocol/move_kinds.h"
#include "protocol/plan_moves.h"
#include "sim/cluster/nemesis.h"
#include "sim/cluster/operator.h"

namespace millrace::sim {
namespace {

// Each returns what is still amiss, or nothing.
using Goal = std::function<std::optional<std::string>()>;

void reach(Cluster& cluster, const Goal& goal, std::string_view check = "no-progress") {
  const io::Instant deadline = cluster.world().now() + std::chrono::seconds(60);
  while (cluster.violations().empty()) {
    for (int32_t id = 1; id <= cluster.size(); ++id) {
      restart(cluster, id);
      remove_outdated_copies(cluster, id);
    }
    const std::optional<std::string> amiss = goal();
    if (!amiss) return;
    if (cluster.world().now() >= deadline) return cluster.violations().add(check, "{}", *amiss);
    cluster.run_for(io::Millis(100));
  }
}

std::optional<std::string> unfinished_client(const Workload& workload) {
  if (workload.unfinished().empty()) return std::nullopt;
  return fmt::format("stuck: {}", fmt::join(workload.unfinished(), ", "));
}

std::optional<std::string> unsettled_partition(Cluster& cluster) {
  if (const auto& duties = cluster.image().duties(); !duties.empty())
    return fmt::format("broker {} is still draining or awaiting its share", duties.begin()->first);
  for (const metadata::TopicPtr& topic : cluster.image().topics()) {
    for (int32_t index = 0; const metadata::Partition* state = topic->find_partition(index); ++index) {
      if (!state->leader.valid() || state->isr.size() != state->replicas.size() || state->reassigning())
        return fmt::format("{}-{} has {}", topic->name, index, describe(*state));
      const Offset end = cluster.committed(topic->name, index).end();
      for (const BrokerId broker : state->replicas) {
        const ReplicaState& replica = cluster.replica(broker.value, topic->name, index);
        if (replica.end != end || replica.high_watermark != end) {
          return fmt::format("{}-{} on broker {} ends at {} with high watermark {}, but {} is committed",
                             topic->name, index, broker, replica.end, replica.high_watermark, end);
        }
        if (!cluster.is_intact(broker.value, topic->name, index))
          return fmt::format("{}-{} on broker {} is still damaged", topic->name, index, broker);
      }
    }
  }
  return cluster.is_whole() ? std::nullopt : std::optional("a broker is fenced or not serving");
}

// Each broker has a rack of its own, so nothing stands in the way of even counts.
void balance(Cluster& cluster, const Goal& settled) {
  const protocol::PlanMovesRequest request{.action = std::to_underlying(protocol::MoveAction::start)};
  reach(cluster, [&]() -> std::optional<std::string> {
    const auto reply = cluster.wait(cluster.call(cluster.image().brokers().begin()->first.value, request, 0));
    if (reply && reply->body.error_code == protocol::ErrorCode::none) return std::nullopt;
    return "a balance is refused: " +
           (reply ? reply->body.error_message.value_or("") : reply.error().message);
  });
  reach(cluster, settled);
  if (!cluster.violations().empty()) return;
  std::map<BrokerId, int> held;
  for (const auto& [id, broker] : cluster.image().brokers()) held[id] = 0;
  for (const metadata::TopicPtr& topic : cluster.image().topics()) {
    for (const metadata::Partition& state : topic->partitions) {
      for (const BrokerId id : state.replicas) ++held[id];
    }
  }
  const auto [fewest, most] = std::ranges::minmax(held | std::views::values);
  if (most - fewest > 1)
    cluster.violations().add("unbalanced", "brokers hold from {} to {} replicas", fewest, most);
}

size_t count_elections(const metadata::Image& image) {
  size_t count = 0;
  for (const metadata::TopicPtr& topic : image.topics()) {
    for (const metadata::Partition& state : topic->partitions)
      count += static_cast<size_t>(state.leader_epoch.value);
  }
  return count;
}

void exercise(Cluster& cluster, const Plan& plan) {
  Workload workload(cluster, plan);
  if (!cluster.violations().empty()) return;
  {
    const Nemesis nemesis(workload);
    std::ignore = cluster.run_until([&] { return !cluster.violations().empty(); }, plan.chaos);
  }
  workload.finish();
  reach(cluster, [&] { return unfinished_client(workload); });
  const Goal settled = [&] { return unsettled_partition(cluster); };
  reach(cluster, settled);
  reach(cluster, [&] { return cluster.invariants().stuck_stable_offset(); }, "stuck-stable-offset");
  reach(cluster, settled);
  if (plan.cluster.spares > 0) balance(cluster, settled);
  workload.history.finish();
  if (cluster.violations().empty()) workload.transactions.finish();
}

}  // namespace

Outcome run_seed(uint64_t seed) { return run_plan(Plan::draw(seed)); }

Outcome run_plan(const Plan& plan) {
  Cluster cluster(plan.cluster);
  log::info("plan: {}", plan.to_string());
  cluster.world().network().latency = plan.latency;
  for (int32_t id = 1; id <= cluster.size(); ++id) {
    SimDisk& disk = cluster.broker(id).disk();
    disk.cached = !plan.cold_disks;
    disk.tears_writes = plan.tears_writes;
    for (const std::string& log_dir : cluster.broker(id).log_dirs())
      disk.volume(log_dir).capacity = plan.disk_bytes;
  }

  Outcome outcome;
  if (cluster.violations().empty()) exercise(cluster, plan);
  outcome.violations = cluster.violations().all();
  outcome.trace_hash = cluster.world().network().trace_hash() ^ cluster.world().next();
  outcome.counts = cluster.invariants().counts;
  outcome.counts[Event::election] = count_elections(cluster.image());
  for (int32_t id = 1; id <= cluster.size(); ++id) {
    const auto& met = cluster.broker(id).disk().met;
    outcome.counts[Event::torn_file] += met.torn_files;
    outcome.counts[Event::decayed_read] += met.decayed_reads;
    outcome.counts[Event::write_without_space] += met.writes_without_space;
  }
  return outcome;
}

}  // namespace millrace::sim
