#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>

#include "base/check.h"
#include "io/loop.h"

namespace millrace {

// A loop on real time that runs in the test's own thread, while the test waits.
class TestLoop final : public io::Loop {
 public:
  TestLoop() { current_ = this; }
  ~TestLoop() override { current_ = nullptr; }

  void post(io::Callback work) override { schedule({}, std::move(work)); }

  TimerId schedule(io::Duration delay, io::Callback work) override {
    const std::scoped_lock lock(mutex_);
    const TimerId id{now() + delay, ++sequence_};
    events_.emplace(id, std::move(work));
    wake_.notify_one();
    return id;
  }

  void cancel(TimerId timer) override {
    std::unique_lock lock(mutex_);
    const auto dropped = events_.extract(timer);
    lock.unlock();
  }

  void run_until(const std::function<bool()>& condition) {
    const io::Instant limit = now() + std::chrono::minutes(2);
    while (!condition()) {
      MILLRACE_CHECK(now() < limit);
      if (io::Callback work = next_due()) work();
    }
  }

 private:
  static io::Instant now() { return std::chrono::steady_clock::now(); }

  io::Callback next_due() {
    std::unique_lock lock(mutex_);
    const io::Instant due = events_.empty() ? io::Instant::max() : events_.begin()->first.deadline;
    if (due <= now()) return std::move(events_.extract(events_.begin()).mapped());
    wake_.wait_until(lock, std::min(due, now() + io::Millis(100)));
    return nullptr;
  }

  std::mutex mutex_;
  std::condition_variable wake_;
  uint64_t sequence_ = 0;
  std::map<TimerId, io::Callback> events_;
};

}  // namespace millrace
