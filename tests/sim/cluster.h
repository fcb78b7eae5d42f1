#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "metadata/image.h"
#include "protocol/api_key.h"
#include "protocol/errors.h"
#include "sim/cluster/client.h"
#include "sim/cluster/invariants.h"
#include "sim/cluster/machine.h"
#include "sim/world.h"
#include "sim/zookeeper.h"

namespace millrace::sim {

class MetadataTap;

struct ClusterOptions {
  uint64_t seed = 1;
  int32_t brokers = 3;  // Numbered from 1. Broker n is in rack "r<n>".
  size_t loops = 2;
  std::vector<std::string> settings;  // "key=value", for every broker.
  size_t log_dirs = 1;                // Each is a volume: /data, /data2, /data3 and so on.
  int32_t spares = 0;                 // Further machines, numbered on, which begin shelved.
};

struct ProduceOptions {
  int16_t acks = -1;
  io::Millis timeout{30'000};
  int32_t records = 1;
  ProducerId producer;  // With `sequence`, makes the write idempotent.
  int32_t sequence = -1;
};

struct Produced {
  protocol::ErrorCode error;  // network_exception if the connection failed.
  Offset offset;
};

// Real brokers and a ZooKeeper in one thread, on simulated time, with the invariants checked after every
// callback. The caller runs on world().loop(), and time passes only in the calls that say so.
class Cluster {
 public:
  static constexpr int32_t kClients = 0;  // In place of a broker's id: the host of all clients.

  // Told of each image that the store commits, inside some broker's callback.
  std::function<void(const metadata::Image& before, const metadata::Image& after)> on_committed;

  // Starts the brokers and runs until all of them serve.
  explicit Cluster(const ClusterOptions& options = {});
  ~Cluster();

  // Time.

  SimWorld& world() { return world_; }
  void run_for(io::Duration duration) { world_.run_for(duration); }
  // False if `condition` still fails after `limit`.
  [[nodiscard]] bool run_until(const std::function<bool()>& condition,
                               io::Duration limit = std::chrono::minutes(1));
  template <typename Awaitable>
  auto wait(Awaitable awaitable) {
    return world_.wait(std::move(awaitable));
  }

  // Faults. None takes any time.

  int32_t size() const { return static_cast<int32_t>(machines_.size()); }
  // To start, stop, kill, pause, wipe or cut the power of.
  Machine& broker(int32_t id) { return *machines_.at(static_cast<size_t>(id - 1)); }
  // Knows brokers by their ids.
  SimZooKeeper& zookeeper() { return zookeeper_; }

  // Holds back what `from` sends to `to`, requests and replies alike, until release() or heal(). With `api`,
  // only on connections whose latest request was of that kind.
  void hold(int32_t from, int32_t to, std::optional<protocol::ApiKey> api = {});
  void release(int32_t from, int32_t to, std::optional<protocol::ApiKey> api = {});
  // Resets those connections, and so loses what was held.
  void drop(int32_t from, int32_t to, std::optional<protocol::ApiKey> api = {});
  void cut(int32_t one, int32_t other);  // Holds both directions.
  void isolate(int32_t id);              // From the other brokers and ZooKeeper, but not from clients.
  void heal();                           // Every link, to ZooKeeper too.

  // Looking inside.

  // The newest metadata that the store has committed.
  const metadata::Image& image() const { return *invariants_.image(); }
  PartitionId id_of(const std::string& topic, int32_t index = 0) const;
  metadata::Partition state(const std::string& topic, int32_t index = 0) const;
  int32_t leader(const std::string& topic, int32_t index = 0) const {
    return state(topic, index).leader.value;
  }
  // The broker that wrote the newest metadata.
  int32_t controller() const;
  // Whether it should be running: it is neither shelved nor unregistered.
  bool is_wanted(int32_t id) const;
  bool was_ever_unregistered(int32_t id) const { return unregistered_.contains(BrokerId(id)); }
  // Every broker that is wanted serves, and every partition has a leader and all its replicas in sync.
  bool is_whole() const;
  // As its files hold it; for a broker that is down, as they did. `.tags()` lists what was produced.
  const ReplicaState& replica(int32_t broker, const std::string& topic, int32_t index = 0);
  const Ledger& committed(const std::string& topic, int32_t index = 0) {
    return invariants_.ledger(id_of(topic, index));
  }
  Invariants& invariants() { return invariants_; }
  // Every scenario should end by expecting none.
  Violations& violations() { return violations_; }

  // Where the broker keeps the replica, and the paths of its `.log` files, oldest first. Empty if nowhere.
  std::string folder(int32_t broker, const std::string& topic, int32_t index = 0);
  std::vector<std::string> segments(int32_t broker, const std::string& topic, int32_t index = 0);

  // Call it before changing the partition's files by hand, or leaving no good copy: from then on the
  // invariants check only its offsets. They see through flip_bit() and failed syncs without it.
  void expect_damage(const std::string& topic, int32_t index = 0) {
    invariants_.expect_damage(id_of(topic, index));
  }
  // Its files, read afresh, hold all that is committed and should be kept, and none of it has decayed.
  bool is_intact(int32_t broker, const std::string& topic, int32_t index = 0);
  // How many lines of the brokers' log, from level warn up, hold this text.
  size_t logged(std::string_view text) const;

  // As a client.

  io::Network& client_network() { return client_port_; }
  // Sends any request on a connection of its own: `wait(call(1, request, version))->body`.
  template <typename Request>
  io::Future<Result<client::Reply<typename Request::Response>>> call(int32_t broker, Request request,
                                                                     int16_t version) {
    return begin(call_alone(broker, std::move(request), version));
  }
  // One partition with these replicas, the first of which leads. Runs until they all serve it.
  void create_topic(const std::string& name, const std::vector<int32_t>& replicas,
                    const metadata::Configs& configs = {});
  // One attempt, to partition 0 on this broker. `tag` is not 0.
  io::Future<Produced> produce(int32_t broker, const std::string& topic, Tag tag,
                               ProduceOptions options = {});

 private:
  template <typename T>
  io::Future<T> begin(io::Task<T> task) {
    io::Promise<T> promise;
    io::Future<T> future = promise.future();
    calls_.spawn(std::move(task), std::move(promise));
    return future;
  }

  template <typename Request>
  io::Task<Result<client::Reply<typename Request::Response>>> call_alone(int32_t broker, Request request,
                                                                         int16_t version) {
    Client client(client_port_, std::chrono::minutes(2));
    co_return co_await client.call(broker, request, version);
  }

  io::Task<Produced> produce_alone(int32_t broker, PartitionId partition, Tag tag, ProduceOptions options);
  void commit(const metadata::ImagePtr& image);
  void check_moves(const metadata::Image& before, const metadata::Image& after);

  std::vector<std::string> warnings_;
  std::vector<std::unique_ptr<SimDisk>> disks_;  // They outlive the file ranges that the network holds.
  SimWorld world_;
  Violations violations_;
  Invariants invariants_{world_, violations_};
  SimZooKeeper zookeeper_{world_, world_, world_.loop()};
  const std::unique_ptr<MetadataTap> tap_;
  SimNetwork::Port client_port_;
  std::vector<std::unique_ptr<Machine>> machines_;
  std::set<BrokerId> unregistered_;
  io::Scope calls_;
};

// Until it is destroyed, the log goes to standard error with the simulated time and the host on each line.
// Without one, a cluster is silent.
class ShowLog {
 public:
  ShowLog();
  ~ShowLog();
};

}  // namespace millrace::sim
