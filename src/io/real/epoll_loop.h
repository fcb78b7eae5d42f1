#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <vector>

#include <sys/epoll.h>

#include "io/loop.h"
#include "io/real/descriptor.h"
#include "io/real/load_gauge.h"

namespace millrace::io {

// A turn is: ready descriptors, due timers, then posted work. So work that a handler posts runs after
// every other connection has had its say, which is what merges appends and replies.
//
// Waking a thread costs more than most work that is posted to it. So when one cooperative loop posts to
// another that is asleep, and has time to spare, its own thread stands in and runs that work at the end of
// the turn. A loop still runs one callback at a time, but not always on the same thread.
class EpollLoop final : public Loop {
 public:
  class Watcher {
   public:
    virtual ~Watcher() = default;
    virtual void on_events(uint32_t events) = 0;
  };

  enum class Manner : uint8_t { solitary, cooperative };

  explicit EpollLoop(Manner manner = Manner::solitary);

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
  // Whether more than one descriptor has had events lately.
  bool is_shared() const { return woke_at_ < shared_until_; }

 private:
  // An event names its watch by number, since the watch may end between the event and its handling.
  struct Watch {
    Watcher* watcher = nullptr;
    uint32_t number = 0;
  };

  int timeout_ms(Instant now) const;
  void poll();
  void dispatch(const epoll_event& event);
  void run_due_timers();
  void run_posted();
  void stand_in_for_sleepers();
  void wake_sleepers();
  void run_on_this_thread();
  void wake();

  // The loop that started the calling thread, if it is cooperative and has time to spare.
  static inline thread_local EpollLoop* volunteer_ = nullptr;

  const Manner manner_;
  Descriptor epoll_;
  Descriptor wake_up_;

  // For the loop's own thread.
  LoadGauge load_;
  std::vector<EpollLoop*> sleepers_;  // Those that it has posted to and not woken.

  // For whichever thread holds `running_mutex_`: the loop's own, except while that waits for events.
  std::mutex running_mutex_;
  bool stopping_ = false;
  Instant wakes_by_, woke_at_, shared_until_;
  uint64_t last_event_ = 0;
  std::vector<Watch> watches_;  // By descriptor.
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
