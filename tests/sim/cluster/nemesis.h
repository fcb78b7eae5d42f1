#pragma once

#include <map>
#include <set>
#include <tuple>
#include <vector>

#include "sim/cluster/replica_files.h"
#include "sim/cluster/workload.h"

namespace millrace::sim {

// Injects a run's faults, each of which heals by itself: some at random times, and some aimed at the moments
// when leadership or an ISR is changing.
class Nemesis {
 public:
  explicit Nemesis(Workload& workload);
  // Heals all but the brokers that are down.
  ~Nemesis();

 private:
  using Fault = io::Task<> (Nemesis::*)(int32_t victim);

  struct Replica {
    int32_t broker;
    std::string topic;
    int32_t index;
  };

  void count(Event event) { ++cluster_.invariants().counts[event]; }
  void draw_mix();
  io::Task<> strike_at_random();
  io::Task<> supervise();
  void on_committed(const metadata::Image& before, const metadata::Image& after);
  void on_request(const SimNetwork::Link& link);
  void aim_at(int32_t victim);
  io::Task<> strike(int32_t victim, io::Duration delay);
  int32_t draw_victim();
  int32_t draw_other(int32_t victim);
  io::Duration draw_duration();
  bool may_lose_data(int32_t victim);

  io::Task<> kill(int32_t victim);
  io::Task<> stop(int32_t victim);
  io::Task<> cut_power(int32_t victim);
  io::Task<> wipe(int32_t victim);
  io::Task<> crash_in_disk_work(int32_t victim);
  io::Task<> crash_all(int32_t victim);
  io::Task<> keep_down(int32_t victim);
  io::Task<> pause(int32_t victim);
  io::Task<> slow_disk(int32_t victim);
  io::Task<> stall_loop(int32_t victim);
  io::Task<> isolate(int32_t victim);
  io::Task<> cut_link(int32_t victim);
  io::Task<> delay_one_api(int32_t victim);
  io::Task<> fail_over_unevenly(int32_t victim);
  io::Task<> reset_connections(int32_t victim);
  io::Task<> hold(std::vector<std::pair<int32_t, int32_t>> links, std::optional<protocol::ApiKey> api = {});
  io::Task<> stop_zookeeper(int32_t victim);
  io::Task<> cut_zookeeper(int32_t victim);
  io::Task<> break_zookeeper_writes(int32_t victim);
  io::Task<> expire_session(int32_t victim);

  io::Task<> rot_log(int32_t victim);
  io::Task<> rot_every_replica(int32_t victim);
  io::Task<> rot_index(int32_t victim);
  io::Task<> fill_disk(int32_t victim);
  io::Task<> fail_sync(int32_t victim);
  io::Task<> fail_directory(int32_t victim);
  io::Task<> hang_directory(int32_t victim);
  std::vector<Replica> replicas_on(int32_t broker);
  std::vector<PlacedBatch> committed_batches(const Replica& replica);
  bool all_are_intact();
  void flip_bit_of(int32_t broker, const PlacedBatch& batch, Offset committed_end);
  Volume& sicken(int32_t victim, std::string_view how);
  void end_sickness(int32_t victim);
  io::Task<> shut_down(int32_t victim);
  void start_despite_disk(int32_t victim);
  void heal_disks();

  Workload& workload_;
  Cluster& cluster_;
  Dice& dice_;
  const Plan& plan_;
  std::vector<Fault> mix_;  // A fault is here as often as its weight.
  uint64_t aims_one_in_ = 1;
  size_t active_ = 0;
  size_t most_active_ = 1;
  std::multiset<int32_t> kept_down_;
  std::set<int32_t> lossy_;  // May have lost data since the cluster was last whole.
  std::set<std::tuple<int32_t, std::string, uint64_t>> witnesses_;  // By broker, path and position.
  std::map<int32_t, std::string> sick_;                             // The log directory that fails or hangs.
  std::shared_ptr<bool> alive_ = std::make_shared<bool>();
  io::Scope tasks_;
};

// Starts the broker if it is down and wanted. Only being unregistered excuses one that ended by itself.
void restart(Cluster& cluster, int32_t id);

}  // namespace millrace::sim
