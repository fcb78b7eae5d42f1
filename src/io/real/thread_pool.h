#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>

#include "io/loop.h"

namespace millrace::io {

// Starts threads as work needs them, up to a limit.
class ThreadPool final : public Executor {
 public:
  explicit ThreadPool(size_t max_threads) : max_threads_(max_threads) {}
  ~ThreadPool() override { stop(); }

  void post(Callback work) override;

  // Waits for the work that is running, and starts no more.
  void stop();
  // Destroys queued work; false if there was none. Only once stopped.
  bool drop_pending() { return !std::exchange(queue_, {}).empty(); }

 private:
  void serve();

  const size_t max_threads_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Callback> queue_;
  std::vector<std::thread> threads_;
  size_t idle_ = 0;
  bool stopping_ = false;
};

}  // namespace millrace::io
