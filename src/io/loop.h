#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <utility>

#include "io/clock.h"

namespace millrace::io {

using Callback = std::move_only_function<void()>;

class Executor {
 public:
  virtual ~Executor() = default;

  // Any thread. Never runs `work` before returning. Work still queued at shutdown is dropped.
  virtual void post(Callback work) = 0;
};

// Runs callbacks one at a time, on one thread; those posted by one thread run in order. Nothing on
// a loop may block for long: that work goes to the pool.
class Loop : public Executor {
 public:
  struct TimerId {
    Instant deadline;
    uint64_t sequence;

    auto operator<=>(const TimerId&) const = default;
  };

  // The loop that is running the caller; null on the pool.
  static Loop* current() { return current_; }

  // These are for the loop's own thread. Prefer Timer.
  virtual TimerId schedule(Duration delay, Callback work) = 0;
  virtual void cancel(TimerId timer) = 0;

 protected:
  static inline thread_local Loop* current_ = nullptr;
};

// One pending callback on the current loop, cancelled when the timer is destroyed or started again.
class Timer {
 public:
  Timer() = default;
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;
  ~Timer() { cancel(); }

  // `work` may destroy or restart the timer.
  void start(Duration delay, Callback work) {
    cancel();
    loop_ = Loop::current();
    id_ = loop_->schedule(delay, [this, work = std::move(work)]() mutable {
      loop_ = nullptr;
      work();
    });
  }

  void cancel() {
    if (loop_ != nullptr) std::exchange(loop_, nullptr)->cancel(id_);
  }

  bool pending() const { return loop_ != nullptr; }

 private:
  Loop* loop_ = nullptr;
  Loop::TimerId id_{};
};

}  // namespace millrace::io
