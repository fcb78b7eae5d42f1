#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <random>
#include <vector>

#include "io/runtime.h"
#include "io/task.h"
#include "sim/disk.h"

namespace millrace::sim {

class SimNetwork;

// A whole io::Runtime in the calling thread, on simulated time. The same seed gives the same run.
// While it lives, the test's own code counts as running on loop(0). Declare it before what uses it.
class SimWorld final : public io::Clock, public io::Random {
 public:
  explicit SimWorld(uint64_t seed = 1, size_t loop_count = 1);
  ~SimWorld() override;

  io::Instant now() const override { return now_; }
  int64_t wall_ms() const override;
  uint64_t next() override { return generator_(); }

  io::Runtime& runtime() { return *runtime_; }
  io::Loop& loop(size_t index = 0) { return *runtime_->loops[index]; }
  io::Executor& pool() { return runtime_->pool; }
  SimDisk& disk() { return disk_; }
  SimNetwork& network() { return *network_; }

  // Runs everything that is due within `duration`, and leaves the clock at its end.
  void run_for(io::Duration duration);
  // Long enough for posted and pooled work to finish: 50 simulated milliseconds.
  void settle() { run_for(io::Millis(50)); }
  // False if `condition` still fails after `limit`.
  bool run_until(const std::function<bool()>& condition, io::Duration limit = std::chrono::minutes(10));

  template <typename T>
  T wait(io::Future<T> future) {
    MILLRACE_CHECK(run_until([&] { return future.ready(); }));
    return future.take();
  }

  template <typename T>
  T wait(io::Task<T> task) {
    io::Scope scope;
    if constexpr (std::is_void_v<T>) {
      scope.spawn(std::move(task));
      MILLRACE_CHECK(run_until([&] { return scope.empty(); }));
    } else {
      io::Promise<T> promise;
      io::Future<T> future = promise.future();
      scope.spawn(std::move(task), std::move(promise));
      return wait(future);
    }
  }

  // Forgets all queued work and timers, as the death of the process would. Destroy their owners first.
  void drop_pending();

 private:
  class SimLoop;
  class SimPool;

  struct Event {
    io::Loop* loop;
    io::Callback work;
  };

  io::Loop::TimerId enqueue(io::Duration delay, io::Loop* loop, io::Callback work);
  bool step(io::Instant limit);

  std::mt19937_64 generator_;
  io::Instant now_{};
  uint64_t sequence_ = 0;
  std::map<io::Loop::TimerId, Event> events_;
  std::vector<std::unique_ptr<SimLoop>> loops_;  // The last is the control loop.
  std::unique_ptr<SimPool> pool_;
  SimDisk disk_;
  std::unique_ptr<SimNetwork> network_;
  std::unique_ptr<io::Runtime> runtime_;
};

}  // namespace millrace::sim
