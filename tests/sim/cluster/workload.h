#pragma once

#include <list>
#include <optional>
#include <set>
#include <string>

#include "sim/cluster.h"
#include "sim/cluster/history.h"
#include "sim/cluster/owners.h"
#include "sim/cluster/plan.h"
#include "sim/cluster/requests.h"
#include "sim/cluster/transactions.h"

namespace millrace::sim {

inline const std::string kLastingTopic = "lasting";
inline const std::string kShortLivedTopic = "short-lived";
// The members of a group divide it among them. Nothing is written to it.
inline const std::string kSharedTopic = "shared";
inline constexpr int32_t kSharedPartitions = 4;

// The clients of a random run, and what they share. They run on the world's own loop.
class Workload {
 public:
  // Makes the topics, which takes time, and starts the clients.
  Workload(Cluster& on, const Plan& drawn);

  // Wakes the clients that are between requests, so that a fault meets some in flight.
  void excite();
  // Each client now succeeds once more and ends.
  void finish();
  const std::multiset<std::string>& unfinished() const { return unfinished_; }

  // For the clients.
  bool finishing() const { return finishing_; }
  io::Task<> think(io::Duration most);
  io::Task<> back_off();
  // Once the faults are over, members stay until each partition of the shared topic has had an owner at once.
  bool members_may_end();
  int32_t any_broker() { return dice.between(1, cluster.size()); }
  io::Duration draw_timeout() { return io::Millis(dice.one_of({300, 1000, 1000, 4000})); }
  // Whether the store has committed nothing newer.
  bool is_newest(const PartitionId& partition, LeaderEpoch epoch) const;

  Cluster& cluster;
  const Plan& plan;
  Dice dice;
  History history;
  Transactions transactions;
  Owners owners;
  // Every replica of a partition is damaged, so nobody may end a broker: see Nemesis::rot_every_replica.
  bool sparing_processes = false;

 private:
  void create(const std::string& topic, int32_t partitions);
  void create_coordinator_topic(int8_t key_type, std::string_view topic);
  void add_coordinated_clients();
  void add_clients(const std::string& topic, int32_t index);
  io::Task<> run(std::string name, io::Task<> client);

  bool finishing_ = false;
  bool group_settled_ = false;
  std::multiset<std::string> unfinished_;
  std::list<io::Callback> thinkers_;
  io::Scope clients_;
};

// What one client believes of one partition. As in real clients, its leader epoch never goes back.
class Route {
 public:
  Route(Workload& workload, std::string topic, int32_t index);

  // Asks brokers until it knows of a leader, unless it still trusts the last one.
  io::Task<> find();
  // After a failure.
  io::Task<> distrust();

  Client client;
  const std::string topic;
  PartitionId partition;
  int32_t leader = -1;
  LeaderEpoch epoch;
  std::vector<int32_t> replicas;

 private:
  io::Task<bool> refresh();

  Workload& workload_;
  bool trusted_ = false;
};

io::Task<> produce_idempotently(Workload& workload, std::string topic, int32_t index);
io::Task<> produce_without_retries(Workload& workload, std::string topic, int32_t index);
io::Task<> consume(Workload& workload, std::string topic, int32_t index, bool only_committed = false);
io::Task<> poll_latest_offset(Workload& workload, int32_t index);
io::Task<> commit_offsets(Workload& workload);
io::Task<> transact(Workload& workload, int32_t number);
io::Task<> take_part_classically(Workload& workload, int32_t number);
io::Task<> take_part_by_heartbeats(Workload& workload, int32_t number);
io::Task<> administer(Workload& workload);
io::Task<> move_between_disks(Workload& workload);
// For a cluster with one spare.
io::Task<> resize(Workload& workload);

// Fills in the records of `spec`.
SharedBytes draw_batch(Workload& workload, BatchSpec& spec);
// Different brokers that take replicas, as many as there are at most.
std::vector<int32_t> draw_brokers(Workload& workload, int32_t count);
// With replicas on brokers that the dice choose.
std::vector<std::vector<int32_t>> draw_assignment(Workload& workload, int32_t partitions);

}  // namespace millrace::sim
