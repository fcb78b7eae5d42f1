#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "sim/cluster/invariants.h"
#include "sim/process.h"
#include "sim/zookeeper.h"

namespace millrace::broker {
class Broker;
}

namespace millrace::sim {

// One broker's host: its disk, and the process that runs there, if one does. No call takes any time, or may
// be made from within a broker; one that makes no sense in the present state does nothing.
class Machine {
 public:
  struct Surroundings {
    SimWorld& world;
    SimDisk& disk;
    SimZooKeeper& zookeeper;
    io::ZooKeeperConnector& connector;
    Invariants& invariants;
    Violations& violations;
  };

  enum class Crash : uint8_t { kill, power_loss };

  static constexpr std::string_view kDataFolder = "/data";

  std::vector<std::string> settings;  // "key=value"; read at each start.
  bool shelved = false;               // Then start() does nothing.
  // As SimDisk::fault, which the machine itself uses; asked only about the broker's own work.
  std::function<std::optional<Errc>(SimDisk::Operation, const std::string& path)> fault;

  Machine(Surroundings surroundings, int32_t id, size_t loops, size_t log_dirs,
          std::vector<std::string> common_settings);
  ~Machine();

  void start();
  void stop();        // As SIGTERM: it is still running when this returns.
  void kill();        // As kill -9: what was written survives.
  void lose_power();  // What was not synced may be lost, and the host is silent until start().
  void wipe();        // Kills it and empties its disk.
  void wipe(const std::string& log_dir);  // Kills it and puts a new, working volume there.
  // Crashes in the midst of a change to the disk, after this many more.
  void crash_in_disk_work(Crash crash, uint64_t changes);
  void cancel_crash() { fuse_.reset(); }

  BrokerId id() const { return id_; }
  bool is_running() const { return life_ != nullptr; }
  bool is_serving() const;
  // Why it last refused to start or gave up, until it is started again.
  const std::optional<Error>& exit_error() const { return exit_error_; }

  SimDisk& disk() { return around_.disk; }
  const std::vector<std::string>& log_dirs() const { return log_dirs_; }
  // To pause or slow down. Null unless it is running, as are the next two.
  Process* process();
  const broker::Broker* broker() const;
  metadata::ImagePtr image() const;

 private:
  struct Life;
  struct Fuse {
    Crash crash;
    uint64_t changes;
  };

  io::Task<> live(Life& life);
  io::Task<> exit_on_failure(Life& life);
  std::optional<Errc> on_disk_operation(SimDisk::Operation operation);
  void end();

  const Surroundings around_;
  const BrokerId id_;
  const size_t loops_;
  std::vector<std::string> log_dirs_;
  std::unique_ptr<Life> life_;
  std::vector<std::unique_ptr<Process>>
      processes_;  // The dead are kept, since others may still post to them.
  std::optional<Fuse> fuse_;
  std::optional<Error> exit_error_;
};

}  // namespace millrace::sim
