#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>

#include "io/task.h"

namespace millrace::io {

// Wakes the tasks of one loop that wait for something to change. They must look again at what they wait for.
// Copies are the same signal.
class Signal {
 public:
  // False if the time ran out first.
  Task<bool> wait(std::optional<Duration> timeout = std::nullopt) { return wait_in(waiters_, timeout); }
  void notify();

 private:
  struct Waiters {
    std::map<uint64_t, Promise<bool>> promises;
    uint64_t next = 0;
  };

  // Shares the list, so that a task may be cancelled after the signal has gone.
  static Task<bool> wait_in(std::shared_ptr<Waiters> waiters, std::optional<Duration> timeout);

  std::shared_ptr<Waiters> waiters_ = std::make_shared<Waiters>();
};

namespace detail {

template <typename T>
io::Task<> keep_and_notify(Future<T> future, std::optional<T>& kept, Signal& done) {
  kept.emplace(co_await future);
  done.notify();
}

}  // namespace detail

// The future's value, or nothing if it takes longer than `timeout`. The work behind it goes on.
template <typename T>
io::Task<std::optional<T>> within(Duration timeout, Future<T> future) {
  std::optional<T> value;
  Signal done;
  Scope waiting;
  waiting.spawn(detail::keep_and_notify(std::move(future), value, done));
  if (!value) co_await done.wait(timeout);
  co_return value;
}

}  // namespace millrace::io
