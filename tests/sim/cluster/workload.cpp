#include "sim/cluster/workload.h"

#include "protocol/find_coordinator.h"
#include "protocol/metadata.h"
#include "sim/cluster/requests.h"

namespace millrace::sim {

std::vector<int32_t> draw_brokers(Workload& workload, int32_t count) {
  const metadata::Image& image = workload.cluster.image();
  std::vector<int32_t> staying;
  for (const auto& [id, broker] : image.brokers()) {
    if (!image.is_draining(id)) staying.push_back(id.value);
  }
  const auto choices = static_cast<int32_t>(staying.size());
  std::vector<int32_t> chosen = workload.dice.brokers(std::min(count, choices), choices);
  for (int32_t& each : chosen) each = staying[static_cast<size_t>(each - 1)];
  return chosen;
}

std::vector<std::vector<int32_t>> draw_assignment(Workload& workload, int32_t partitions) {
  std::vector<std::vector<int32_t>> assignment;
  while (std::ssize(assignment) < partitions) {
    assignment.push_back(draw_brokers(workload, workload.plan.replicas));
  }
  return assignment;
}

Workload::Workload(Cluster& on, const Plan& drawn)
    : cluster(on),
      plan(drawn),
      dice(on.world()),
      history(on.invariants(), on.violations()),
      transactions(on.invariants(), on.violations()),
      owners(on.world(), on.violations()) {
  const bool has_members = plan.classic_members + plan.consumer_members > 0;
  create(kLastingTopic, plan.partitions);
  if (plan.has_short_lived_topic) create(kShortLivedTopic, 1);
  if (has_members) create(kSharedTopic, kSharedPartitions);
  if (plan.has_group || has_members || plan.transactional_producers > 0)
    create_coordinator_topic(kGroupKey, metadata::kOffsetsTopic);
  if (plan.transactional_producers > 0)
    create_coordinator_topic(kTransactionKey, metadata::kTransactionsTopic);
  if (!cluster.violations().empty()) return;
  add_coordinated_clients();
  for (int32_t index = 0; index < plan.partitions; ++index) add_clients(kLastingTopic, index);
  if (plan.has_short_lived_topic) add_clients(kShortLivedTopic, 0);
  clients_.spawn(run("admin", administer(*this)));
  if (plan.cluster.spares > 0) clients_.spawn(run("resizer", resize(*this)));
  if (plan.moves_between_disks) clients_.spawn(run("disk mover", move_between_disks(*this)));
}

void Workload::create(const std::string& topic, int32_t partitions) {
  const auto request = create_topic_request(topic, draw_assignment(*this, partitions), plan.topic_configs);
  const auto reply =
      cluster.wait(cluster.call(dice.between(1, plan.cluster.brokers), request, kCreateTopicsVersion));
  if (!reply || reply->body.topics.at(0).error_code != protocol::ErrorCode::none) {
    cluster.violations().add(
        "no-progress", "a healthy cluster did not make a topic: {}",
        reply ? reply->body.topics.at(0).error_message.value_or("") : reply.error().message);
  }
}

// Now, since one that is made during faults may get fewer replicas than the plan needs.
void Workload::create_coordinator_topic(int8_t key_type, std::string_view topic) {
  for (int attempts = 0; cluster.broker(1).image()->find_topic(topic) == nullptr; ++attempts) {
    if (attempts == 100)
      return cluster.violations().add("no-progress", "a healthy cluster did not make {}", topic);
    std::ignore = cluster.wait(cluster.call(1, protocol::FindCoordinatorRequest{"any", key_type}, 3));
    cluster.run_for(io::Millis(100));
  }
  if (plan.coordinator_topic_configs.empty()) return;
  const auto reply = cluster.wait(
      cluster.call(1, alter_topic_request(std::string(topic), plan.coordinator_topic_configs), 1));
  if (!reply || reply->body.responses.at(0).error_code != protocol::ErrorCode::none)
    cluster.violations().add("bad-settings", "the settings of {} were refused", topic);
}

void Workload::add_coordinated_clients() {
  if (plan.has_group) clients_.spawn(run("group", commit_offsets(*this)));
  for (int32_t number = 0; number < plan.transactional_producers; ++number)
    clients_.spawn(run("transactional producer", transact(*this, number)));
  for (int32_t number = 0; number < plan.classic_members; ++number)
    clients_.spawn(run("classic member", take_part_classically(*this, number)));
  for (int32_t number = 0; number < plan.consumer_members; ++number)
    clients_.spawn(run("consumer member", take_part_by_heartbeats(*this, plan.classic_members + number)));
}

void Workload::add_clients(const std::string& topic, int32_t index) {
  const auto add = [&](std::string_view role, io::Task<> client) {
    clients_.spawn(run(fmt::format("{} of {}-{}", role, topic, index), std::move(client)));
  };
  add("idempotent producer", produce_idempotently(*this, topic, index));
  if (!dice.one_in(3)) add("producer", produce_without_retries(*this, topic, index));
  if (dice.one_in(2)) add("consumer", consume(*this, topic, index));
  if (topic == kLastingTopic && plan.transactional_producers > 0)
    add("reader of committed transactions", consume(*this, topic, index, true));
  // ListOffsets knows topics by name alone.
  if (topic == kLastingTopic && dice.one_in(2)) add("offset poller", poll_latest_offset(*this, index));
}

io::Task<> Workload::run(std::string name, io::Task<> client) {
  const auto entry = unfinished_.insert(std::move(name));
  co_await client;
  unfinished_.erase(entry);
}

void Workload::excite() {
  for (io::Callback& wake : thinkers_) wake();
}

void Workload::finish() {
  finishing_ = true;
  excite();
}

io::Task<> Workload::think(io::Duration most) {
  io::Promise<io::Done> promise;
  io::Timer timer;
  const auto wake_within = [&](io::Duration delay) {
    timer.start(dice.up_to(delay), [&] { promise.set({}); });
  };
  const auto future = promise.future();
  wake_within(most);
  const auto entry = thinkers_.insert(thinkers_.end(), [&] {
    if (timer.pending()) wake_within(2 * plan.latency);
  });
  co_await future;
  thinkers_.erase(entry);
}

io::Task<> Workload::back_off() { return think(io::Millis(600)); }

bool Workload::members_may_end() {
  group_settled_ |= finishing_ && owners.owned_partitions() == kSharedPartitions;
  return group_settled_;
}

bool Workload::is_newest(const PartitionId& partition, LeaderEpoch epoch) const {
  const metadata::Topic* topic = cluster.image().find_topic(partition.topic);
  return topic != nullptr && topic->find_partition(partition.index)->leader_epoch == epoch;
}

Route::Route(Workload& workload, std::string name, int32_t index)
    : client(workload.cluster.client_network(), workload.draw_timeout()),
      topic(std::move(name)),
      partition{.index = index},
      workload_(workload) {}

io::Task<> Route::find() {
  while (!trusted_) {
    trusted_ = co_await refresh();
    if (!trusted_) co_await workload_.back_off();
  }
}

io::Task<> Route::distrust() {
  trusted_ = false;
  return workload_.back_off();
}

io::Task<bool> Route::refresh() {
  protocol::MetadataRequest request{.allow_auto_topic_creation = false};
  request.topics = {{.name = topic}};
  const auto reply = co_await client.call(workload_.any_broker(), request, 12);
  if (!reply) co_return leader >= 0;
  const auto& found = reply->body.topics.at(0);
  for (const auto& state : found.partitions) {
    if (state.partition_index != partition.index) continue;
    if (found.topic_id == partition.topic && LeaderEpoch(state.leader_epoch) < epoch) break;
    partition.topic = found.topic_id;
    leader = state.leader_id;
    epoch = LeaderEpoch(state.leader_epoch);
    replicas = state.replica_nodes;
  }
  co_return leader >= 0;
}

}  // namespace millrace::sim
