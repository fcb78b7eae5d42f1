#pragma once

#include <coroutine>
#include <exception>
#include <optional>
#include <utility>

#include "io/future.h"

namespace millrace::io {

namespace detail {

template <typename T>
struct TaskValue {
  std::optional<T> value;

  void return_value(T returned) { value.emplace(std::move(returned)); }
  T take() { return std::move(*value); }
};

template <>
struct TaskValue<void> {
  void return_void() {}
  void take() {}
};

}  // namespace detail

// A coroutine that starts when it is awaited or spawned, and stays on that loop. Destroying a
// suspended task cancels it: its locals are destroyed and it never resumes.
// Do not write one as a capturing lambda: the captures die with the lambda.
template <typename T = void>
class [[nodiscard]] Task {
 public:
  struct promise_type : detail::TaskValue<T> {
    std::coroutine_handle<> caller;

    struct ResumeCaller : std::suspend_always {
      std::coroutine_handle<> await_suspend(std::coroutine_handle<promise_type> self) const noexcept {
        return self.promise().caller;
      }
    };

    Task get_return_object() { return Task(std::coroutine_handle<promise_type>::from_promise(*this)); }
    std::suspend_always initial_suspend() noexcept { return {}; }
    ResumeCaller final_suspend() noexcept { return {}; }
    void unhandled_exception() { std::terminate(); }
  };

  Task(Task&& other) noexcept : frame_(std::exchange(other.frame_, {})) {}
  Task& operator=(Task&&) = delete;
  ~Task() {
    if (frame_) frame_.destroy();
  }

  bool await_ready() const { return false; }
  std::coroutine_handle<> await_suspend(std::coroutine_handle<> caller) {
    frame_.promise().caller = caller;
    return frame_;
  }
  T await_resume() { return frame_.promise().take(); }

 private:
  explicit Task(std::coroutine_handle<promise_type> frame) : frame_(frame) {}

  std::coroutine_handle<promise_type> frame_;
};

// Owns running tasks, and cancels those that are left when it ends. Declare it after the members that
// its tasks use. One loop only; a task must not end its own scope.
class Scope {
 public:
  Scope() = default;
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope() { cancel(); }

  // Runs `task` up to its first suspension before returning.
  void spawn(Task<> task);

  // As spawn(), and hands the result to `promise`.
  template <typename T>
  void spawn(Task<T> task, Promise<T> promise) {
    spawn(forward(std::move(task), std::move(promise)));
  }

  void cancel();
  bool empty() const { return newest_ == nullptr; }

 private:
  struct Root;

  template <typename T>
  static Task<> forward(Task<T> task, Promise<T> promise) {
    promise.set(co_await task);
  }

  Root* newest_ = nullptr;
};

}  // namespace millrace::io
