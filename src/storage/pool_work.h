#pragma once

#include <atomic>
#include <memory>
#include <type_traits>
#include <utility>

#include "base/result.h"
#include "io/future.h"

namespace millrace::storage {

template <typename T>
io::Future<Result<T>> ready(Result<T> value) {
  io::Promise<Result<T>> promise;
  io::Future<Result<T>> future = promise.future();
  promise.set(std::move(value));
  return future;
}

inline std::unexpected<Error> log_is_gone() {
  return fail(Errc::not_leader, "the partition's log was closed");
}

inline std::unexpected<Error> log_is_paused() {
  return fail(Errc::not_leader, "the partition's log is changing disks");
}

// One log's jobs on the pool. Once this is destroyed, no job starts and none reports back.
class PoolWork {
 public:
  explicit PoolWork(io::Executor& pool) : pool_(pool) {}
  PoolWork(const PoolWork&) = delete;
  PoolWork& operator=(const PoolWork&) = delete;
  ~PoolWork() { *abandoned_ = true; }

  // `work()` runs on the pool and owns all that it touches. `finish(its result)` runs on this loop,
  // only while the log lives, and gives the future's value.
  template <typename Work, typename Finish>
  auto run(Work work, Finish finish) {
    using Outcome = std::invoke_result_t<Work&>;
    using Answer = std::invoke_result_t<Finish&, Outcome>;
    io::Promise<Answer> promise;
    io::Future<Answer> future = promise.future();
    ++running_;
    pool_.post([this, abandoned = abandoned_, loop = io::Loop::current(), work = std::move(work),
                finish = std::move(finish), promise = std::move(promise)]() mutable {
      if (*abandoned) return promise.set(log_is_gone());
      loop->post([this, abandoned, outcome = work(), finish = std::move(finish),
                  promise = std::move(promise)]() mutable {
        if (*abandoned) return promise.set(log_is_gone());
        promise.set(finish(std::move(outcome)));
        release();
      });
    });
    return future;
  }

  // Between these two, work that is about to be tried again counts as running.
  void hold() { ++running_; }
  void release() {
    if (--running_ == 0 && on_idle_) std::exchange(on_idle_, nullptr)();
  }

  // Calls `then` as soon as no job is running, which may be now.
  void when_idle(io::Callback then) {
    if (running_ == 0) return then();
    on_idle_ = std::move(then);
  }

 private:
  io::Executor& pool_;
  std::shared_ptr<std::atomic<bool>> abandoned_ = std::make_shared<std::atomic<bool>>(false);
  size_t running_ = 0;
  io::Callback on_idle_;
};

}  // namespace millrace::storage
