#pragma once

#include <memory>
#include <vector>

#include "broker/shard.h"
#include "controller/host.h"
#include "controller/requests.h"
#include "metadata/store.h"

namespace millrace::broker {

class Connections;
class Entrance;
class FolderWatch;
class MemberFolder;
class PeerNetwork;
class SickList;

struct BrokerOptions {
  size_t max_open_files = 1024;         // For logs, over all loops.
  std::string host_name = "localhost";  // What a member that is bound to every interface advertises.
  // The metadata levels that it registers. Only tests narrow or widen them.
  int16_t oldest_level = metadata::kOldestLevel;
  int16_t newest_level = metadata::kNewestLevel;
  size_t max_connections = SIZE_MAX;  // What the descriptor limit leaves.
  size_t memory = size_t{4} << 30;    // What the process may use.
};

// What a broker counts on the control loop, since it started.
struct Events {
  // In partitions that it leads: replicas that left or joined the ISR, and times that it took the lead over.
  int64_t isr_shrinks = 0;
  int64_t isr_expands = 0;
  int64_t takeovers = 0;
  int64_t connections_accepted = 0;
  int64_t connections_refused = 0;  // At a limit on connections.
  int64_t handshakes_failed = 0;
};

// One broker: wires the store, the controller, the shards and the listeners together. It takes the whole
// outside world from `runtime`. Construct it anywhere; call it on runtime.control.
//
// A process destroys it after stop(). A simulator, whose loops share one thread, may also crash it between
// any two callbacks: cancel the tasks that await it, destroy it while the runtime's objects still exist
// (from any loop or none), then drop without running all that is queued on its loops and its pool,
// including what the destructors posted.
class Broker final : controller::Host {
 public:
  Broker(io::Runtime& runtime, config::BrokerConfig config, BrokerOptions options = {});
  ~Broker() override;

  // Returns once clients are being served: in a cluster, once registered and unfenced, however long
  // ZooKeeper and the controller take to appear.
  io::Task<Result<>> start();
  // Makes a start() that is waiting, or has yet to be called, fail with Errc::connection_closed.
  void interrupt();
  // After start(): returns if the broker must not go on, as when another process has taken its id.
  io::Task<Error> failure();
  // Call it once start() has returned, whether or not that succeeded. It hands over what it leads, in
  // bounded time. False if the next start will have to recover a log.
  io::Task<bool> stop();

  // The newest image that every loop serves; null before the first.
  metadata::ImagePtr image() const { return image_; }
  // For checkers. Its shards exist from early in start() until late in stop().
  const Node& node() const { return node_; }
  const replication::Replicas* replicas(size_t loop) const {
    return loop < shards_.size() && shards_[loop] ? &shards_[loop]->replicas() : nullptr;
  }

  enum class Stage { starting, serving, stopping };
  // While it is serving, node() has its shards and its controller, and work that is posted to a loop then
  // runs before that loop's shard is closed.
  Stage stage() const { return stage_; }
  const replication::DataFolders& folders() const { return *folders_; }
  Events events() const;
  // For how long a data folder has hung; zero if none does.
  io::Duration hung_for() const override;

  // Where each listener is bound, in the order of the setting.
  std::vector<io::Address> addresses() const;

 private:
  io::Task<Result<>> publish(metadata::View view) override;
  io::Task<std::vector<controller::LogPosition>> log_positions(std::vector<PartitionId> partitions) override;
  io::Task<bool> lost_data() override;
  controller::Ailments ailments() const override;
  void on_offline_replicas(const controller::OfflineReplicas& offline) override;

  Result<> load_certificates();
  Result<> claim_folder_and_ports();
  // Makes the store and the controller, and says who this broker is.
  Result<controller::Registration> open_metadata();
  std::vector<metadata::Endpoint> endpoints() const;
  io::Task<> make_shards();
  io::Task<> report_recovery();
  io::Task<> sweep_folders(metadata::ImagePtr image);

  // Runs `work(loop index)` on every loop at once.
  io::Task<> on_each_loop(std::function<void(size_t)> work);
  template <typename T, typename Work>
  io::Task<std::vector<T>> on_each_shard(Work work);

  const std::unique_ptr<PeerNetwork> peers_;
  Node node_;
  const BrokerOptions options_;
  const std::shared_ptr<replication::DataFolders> folders_;
  std::vector<std::shared_ptr<io::File>> folder_locks_;
  std::unique_ptr<MemberFolder> member_folder_;  // Null on a single node.
  std::unique_ptr<metadata::Store> store_;
  std::unique_ptr<controller::Controller> controller_;
  metadata::ImagePtr image_;
  std::vector<std::unique_ptr<Shard>> shards_;
  std::vector<std::unique_ptr<Connections>> connections_;
  std::unique_ptr<SickList> sick_list_;
  std::unique_ptr<FolderWatch> folder_watch_;
  std::unique_ptr<Entrance> entrance_;
  std::vector<std::unique_ptr<io::Listener>> listeners_;
  bool interrupted_ = false;
  Stage stage_ = Stage::starting;
  Events events_;
};

}  // namespace millrace::broker
