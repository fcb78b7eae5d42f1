#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <span>
#include <vector>

#include <sys/epoll.h>

#include "io/loop.h"
#include "io/real/descriptor.h"

namespace millrace::io {

// A turn is: ready descriptors, due timers, then posted work. So work that a handler posts runs after
// every other connection has had its say, which is what merges appends and replies.
class EpollLoop final : public Loop {
 public:
  class Watcher {
   public:
    virtual ~Watcher() = default;
    virtual void on_events(uint32_t events) = 0;
  };

  EpollLoop();

  static EpollLoop& here() { return *static_cast<EpollLoop*>(current()); }

  void run();
  void stop();  // Any thread.
  // Destroys queued work and timers; false if there were none. Only once the loop has stopped.
  bool drop_pending();

  void post(Callback work) override;
  TimerId schedule(Duration delay, Callback work) override;
  void cancel(TimerId timer) override;

  // Edge-triggered, for reading and writing.
  Result<> watch(int descriptor, Watcher& watcher);
  void unwatch(int descriptor, Watcher& watcher);

 private:
  int timeout_ms() const;
  void poll();
  void run_due_timers();
  void run_posted();

  Descriptor epoll_;
  Descriptor wake_up_;
  bool stopping_ = false;
  std::span<epoll_event> unhandled_;
  std::map<TimerId, Callback> timers_;
  uint64_t timer_sequence_ = 0;
  std::vector<Callback> queued_, running_;

  // Shared with other threads. They write to `wake_up_` only when the loop is asleep.
  alignas(64) std::mutex inbox_mutex_;
  std::vector<Callback> inbox_;
  std::atomic<bool> inbox_filled_ = false;
  std::atomic<bool> asleep_ = false;
};

}  // namespace millrace::io
