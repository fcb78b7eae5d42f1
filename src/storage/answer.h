#pragma once

#include <optional>
#include <utility>

#include "io/task.h"
#include "storage/pool_work.h"

namespace millrace::storage {

// A promise that is kept even if the task that holds it is cancelled.
template <typename T>
class Answer {
 public:
  Answer() = default;
  Answer(Answer&& other) noexcept : promise_(std::exchange(other.promise_, std::nullopt)) {}
  Answer& operator=(Answer&&) = delete;
  ~Answer() {
    if (promise_) promise_->set(fail(Errc::not_leader, "the work on the partition's log was called off"));
  }

  io::Future<Result<T>> future() const { return promise_->future(); }
  void set(Result<T> value) { std::exchange(promise_, std::nullopt)->set(std::move(value)); }

  static io::Task<> of(io::Task<Result<T>> task, Answer answer) { answer.set(co_await task); }

 private:
  std::optional<io::Promise<Result<T>>> promise_{std::in_place};
};

// Runs `task` in `scope`.
template <typename T>
io::Future<Result<T>> launch(io::Scope& scope, io::Task<Result<T>> task) {
  Answer<T> answer;
  io::Future<Result<T>> future = answer.future();
  scope.spawn(Answer<T>::of(std::move(task), std::move(answer)));
  return future;
}

}  // namespace millrace::storage
