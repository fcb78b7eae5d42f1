#include "protocol/alter_partition_reassignments.h"
#include "protocol/alter_replica_log_dirs.h"
#include "protocol/delete_records.h"
#include "protocol/delete_topics.h"
#include "protocol/elect_leaders.h"
#include "sim/cluster/requests.h"
#include "sim/cluster/workload.h"

namespace millrace::sim {
namespace {

// It looks at the cluster's state directly, as an operator with a good console would. Replies mostly do not
// matter: the invariants must hold whether or not a request took effect.
class Admin {
 public:
  explicit Admin(Workload& workload)
      : workload_(workload),
        cluster_(workload.cluster),
        dice_(workload.dice),
        plan_(workload.plan),
        client_(cluster_.client_network(), std::chrono::seconds(2)) {}

  io::Task<> run() {
    const std::vector<Action> actions = draw_actions();
    while (!actions.empty() && !workload_.finishing()) {
      co_await (this->*dice_.one_of(actions))();
      co_await io::sleep(dice_.up_to(plan_.chaos / 4));
    }
    // Its clients cannot finish without it, and a deletion that was held up may still arrive.
    while (plan_.has_short_lived_topic && workload_.unfinished().size() > 1) {
      if (cluster_.image().find_topic(kShortLivedTopic) == nullptr) co_await create_topic();
      co_await workload_.back_off();
    }
  }

 private:
  using Action = io::Task<> (Admin::*)();

  std::vector<Action> draw_actions() {
    std::vector<Action> actions;
    for (const Action action :
         {&Admin::reassign, &Admin::elect, &Admin::change_min_isr, &Admin::delete_records}) {
      if (dice_.one_in(2)) actions.push_back(action);
    }
    if (dice_.one_in(12)) actions.push_back(&Admin::swell_metadata);
    if (plan_.has_short_lived_topic) actions.push_back(&Admin::recreate_topic);
    return actions;
  }

  int32_t any_partition() { return dice_.between(0, plan_.partitions - 1); }

  io::Task<> reassign() {
    protocol::AlterPartitionReassignmentsRequest::Partition move{any_partition()};
    if (!dice_.one_in(6)) {
      const int32_t count =
          dice_.one_in(2) ? plan_.replicas : dice_.between(plan_.min_isr, plan_.cluster.brokers);
      move.replicas = draw_brokers(workload_, count);
    }
    log::info("admin: move partition {} to [{}]", move.partition_index,
              fmt::join(move.replicas.value_or(std::vector<int32_t>()), " "));
    const protocol::AlterPartitionReassignmentsRequest request{.topics = {{kLastingTopic, {move}}}};
    co_await client_.call(workload_.any_broker(), request, 0);
  }

  io::Task<> elect() {
    log::info("admin: elect preferred leaders");
    const protocol::ElectLeadersRequest request{.topic_partitions = std::nullopt};
    co_await client_.call(workload_.any_broker(), request, 2);
  }

  io::Task<> change_min_isr() {
    const std::string value = std::to_string(dice_.between(plan_.min_isr, plan_.replicas));
    log::info("admin: min.insync.replicas={}", value);
    return set_config("min.insync.replicas", value);
  }

  // Enough for the controller to take a snapshot and trim its log, which a broker that is away then misses.
  io::Task<> swell_metadata() {
    log::info("admin: swell the metadata log");
    const std::string name = "leader.replication.throttled.replicas";
    std::vector<std::string> filler;
    while (filler.size() < 1500) filler.push_back(fmt::format("{0}:{0}", 100'000'000 + filler.size()));
    for (int round = 0; round < 10 && !workload_.finishing(); ++round) {
      co_await set_config(name, fmt::format("{}:1,{}", round, fmt::join(filler, ",")));
    }
    co_await set_config(name, "");
  }

  io::Task<> set_config(std::string name, std::string value) {
    const auto request = alter_topic_request(kLastingTopic, {{std::move(name), std::move(value)}});
    const auto reply = co_await client_.call(workload_.any_broker(), request, 1);
    if (reply && reply->body.responses.at(0).error_code == protocol::ErrorCode::invalid_config) {
      cluster_.violations().add("bad-settings", "{}", reply->body.responses[0].error_message.value_or(""));
    }
  }

  io::Task<> delete_records() {
    const int32_t index = any_partition();
    const int32_t leader = cluster_.leader(kLastingTopic, index);
    if (leader < 0) co_return;
    const auto end = static_cast<int32_t>(cluster_.committed(kLastingTopic, index).end().value);
    const Offset below(dice_.one_in(3) ? end + dice_.between(0, 2) : dice_.between(0, end));
    log::info("admin: delete records of partition {} below {}", index, below);
    cluster_.invariants().allow_deletion(cluster_.id_of(kLastingTopic, index), below);
    const protocol::DeleteRecordsRequest request{.topics = {{kLastingTopic, {{index, below.value}}}},
                                                 .timeout_ms = 1000};
    co_await client_.call(leader, request, 2);
  }

  io::Task<> recreate_topic() {
    if (const metadata::Topic* topic = cluster_.image().find_topic(kShortLivedTopic)) {
      log::info("admin: delete the topic");
      const protocol::DeleteTopicsRequest request{.topics = {{.topic_id = topic->id}}, .timeout_ms = 1000};
      co_await client_.call(workload_.any_broker(), request, 6);
    }
    co_await create_topic();
  }

  io::Task<> create_topic() {
    log::info("admin: create the topic");
    const auto request =
        create_topic_request(kShortLivedTopic, draw_assignment(workload_, 1), plan_.topic_configs);
    co_await client_.call(workload_.any_broker(), request, kCreateTopicsVersion);
    workload_.excite();
  }

  Workload& workload_;
  Cluster& cluster_;
  Dice& dice_;
  const Plan& plan_;
  Client client_;
};

}  // namespace

io::Task<> administer(Workload& workload) {
  Admin admin(workload);
  co_await admin.run();
}

// Also of partitions that the broker does not hold, which it may get later.
io::Task<> move_between_disks(Workload& workload) {
  Client client(workload.cluster.client_network(), std::chrono::seconds(2));
  while (!workload.finishing()) {
    const int32_t broker = workload.any_broker();
    protocol::AlterReplicaLogDirsRequest request;
    auto& folder = request.dirs.emplace_back();
    folder.path = workload.dice.one_of(workload.cluster.broker(broker).log_dirs());
    for (const metadata::TopicPtr& topic : workload.cluster.image().topics()) {
      auto& listed = folder.topics.emplace_back();
      listed.name = topic->name;
      for (int32_t index = 0; index < std::ssize(topic->partitions); ++index) {
        if (!workload.dice.one_in(3)) listed.partitions.push_back(index);
      }
    }
    log::info("admin: move replicas of broker {} to {}", broker, folder.path);
    co_await client.call(broker, request, 2);
    co_await workload.think(workload.plan.chaos / 20);
  }
}

}  // namespace millrace::sim
