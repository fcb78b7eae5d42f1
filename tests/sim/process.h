#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "io/runtime.h"
#include "sim/network.h"
#include "sim/world.h"

namespace millrace::sim {

// The io::Runtime of one of several programs in a world. Its loops and its pool take turns with all others
// in an order that the seed decides, and can be held up or ended.
class Process {
 public:
  // Runs after each callback of a loop, with the loop's index. The control loop is the last.
  std::function<void(size_t)> after_callback;
  // How long a job on the pool may take.
  io::Duration slowest_job = io::Millis(1);
  // Whether a job that starts now may come to call block_while().
  std::function<bool()> may_block;

  Process(SimWorld& world, std::string host, io::Disk& disk, size_t loop_count);
  ~Process();

  // The host whose loop or pool is running the caller; empty outside any process.
  static std::string_view running_host();

  io::Runtime& runtime() { return runtime_; }

  // Nothing of the process runs until resume(). Its sockets still take bytes and connections.
  void pause() { paused_ = true; }
  void resume();
  // As a system call that blocks.
  void stall_loop(size_t index, io::Duration duration);
  void end_stalls();

  // From within the process. A job on the pool stops where it is; a loop, once its callback has returned.
  void block_while(const std::function<bool()>& condition);

  // Nothing more runs or is sent. It may be called from within the process.
  void freeze();
  bool frozen() const { return frozen_; }
  // Freezes it and drops its queued work. `destroy` then frees what the process owned, as if on its control
  // loop.
  void end(const std::function<void()>& destroy);

 private:
  class Loop;
  class Pool;
  class BlockingJob;

  std::vector<io::Loop*> data_loops() const;
  void drop_work();

  SimWorld& world_;
  const std::string host_;
  bool paused_ = false;
  bool frozen_ = false;
  BlockingJob* running_job_ = nullptr;
  SimNetwork::Port port_;
  std::vector<std::unique_ptr<Loop>> loops_;
  std::unique_ptr<Pool> pool_;
  io::Runtime runtime_;
};

}  // namespace millrace::sim
