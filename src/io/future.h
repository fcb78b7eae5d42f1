#pragma once

#include <coroutine>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

#include "base/check.h"
#include "io/loop.h"

namespace millrace::io {

// The value of a future that only says "finished".
struct Done {};

namespace detail {

// Touched on `home` alone, which itself never changes.
template <typename T>
struct FutureState {
  Loop* home = Loop::current();
  std::optional<T> value;
  std::coroutine_handle<> waiter;

  void wake() {
    if (waiter) std::exchange(waiter, {}).resume();
  }
};

}  // namespace detail

// A value that arrives later. Await it once, on the loop that made its promise. Work that was
// started goes on whether or not its future is awaited, so several can run at once.
template <typename T>
class Future {
 public:
  explicit Future(std::shared_ptr<detail::FutureState<T>> state) : state_(std::move(state)) {}

  bool ready() const { return state_->value.has_value(); }
  T take() { return std::move(*state_->value); }

  // If the awaiting task is cancelled, the awaiter's destructor makes sure that nothing resumes it.
  struct Awaiter {
    std::shared_ptr<detail::FutureState<T>> state;

    ~Awaiter() { state->waiter = {}; }
    bool await_ready() const { return state->value.has_value(); }
    void await_suspend(std::coroutine_handle<> waiter) { state->waiter = waiter; }
    T await_resume() { return std::move(*state->value); }
  };

  Awaiter operator co_await() const { return {state_}; }

 private:
  std::shared_ptr<detail::FutureState<T>> state_;
};

// Made on a loop, then kept or set anywhere. If it is dropped unset, its waiter stays suspended until
// its scope ends: answer every promise, with an error if need be.
template <typename T>
class Promise {
 public:
  Promise() { MILLRACE_CHECK(state_->home != nullptr); }
  Promise(Promise&&) noexcept = default;
  Promise& operator=(Promise&&) noexcept = default;

  Future<T> future() const { return Future<T>(state_); }

  // Once only. The waiter never runs inside this call.
  void set(T value) {
    MILLRACE_CHECK(state_ != nullptr);
    auto state = std::move(state_);
    Loop* home = state->home;
    if (home != Loop::current()) {
      home->post([state = std::move(state), value = std::move(value)]() mutable {
        state->value.emplace(std::move(value));
        state->wake();
      });
      return;
    }
    state->value.emplace(std::move(value));
    if (state->waiter) home->post([state = std::move(state)] { state->wake(); });
  }

 private:
  std::shared_ptr<detail::FutureState<T>> state_ = std::make_shared<detail::FutureState<T>>();
};

template <typename T>
Future<T> ready(T value) {
  auto state = std::make_shared<detail::FutureState<T>>();
  state->value.emplace(std::move(value));
  return Future<T>(std::move(state));
}

// Calls `work(promise)` on `where`, at once if that is the current loop; `work` answers then or later.
// The caller may be cancelled meanwhile, so `work` must own what it reads: capture by value.
template <typename T, typename Work>
Future<T> ask(Executor& where, Work work) {
  Promise<T> promise;
  Future<T> future = promise.future();
  if (&where == Loop::current()) {
    work(std::move(promise));
  } else {
    where.post(
        [work = std::move(work), promise = std::move(promise)]() mutable { work(std::move(promise)); });
  }
  return future;
}

// As ask(), for work that returns its answer. A void answer is Done.
template <typename Work>
auto run_on(Executor& where, Work work) {
  using Returned = std::invoke_result_t<Work&>;
  using T = std::conditional_t<std::is_void_v<Returned>, Done, Returned>;
  return ask<T>(where, [work = std::move(work)](Promise<T> promise) mutable {
    if constexpr (std::is_void_v<Returned>) {
      work();
      promise.set({});
    } else {
      promise.set(work());
    }
  });
}

// `co_await sleep(delay)`. Cancelling the task cancels the timer.
inline auto sleep(Duration delay) {
  struct Awaiter {
    Duration delay;
    Timer timer;

    bool await_ready() const { return false; }
    void await_suspend(std::coroutine_handle<> waiter) {
      timer.start(delay, [waiter] { waiter.resume(); });
    }
    void await_resume() const {}
  };
  return Awaiter{delay};
}

}  // namespace millrace::io
