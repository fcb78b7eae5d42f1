#pragma once

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>

#include <millrace/coroutines.h>

#include "client/outcome.h"
#include "io/loop.h"

// How the result of a call gets from the client's loop to the program, in each form.
namespace millrace::client {

// Runs work on the thread that waits in serve().
class Mailbox final : public io::Executor {
 public:
  void post(io::Callback work) override;
  // Runs work until one piece of it has set `done`.
  void serve(const bool& done);

 private:
  std::mutex mutex_;
  std::condition_variable filled_;
  std::deque<io::Callback> queue_;
};

// Runs work through the program's own function.
class Posted final : public io::Executor {
 public:
  explicit Posted(Awaiting form) : form_(std::move(form)) {}
  void post(io::Callback work) override;

 private:
  const Awaiting form_;
};

// Not from that loop.
void run_and_wait(io::Loop& loop, io::Callback work);

template <typename T>
T or_throw(Outcome<T> outcome) {
  if (!outcome) throw ClientError(outcome.error());
  if constexpr (!std::is_void_v<T>) return std::move(*outcome);
}

// Where the program's own code runs during one call. What that code throws goes in `thrown`, and the call
// throws it in place of its outcome.
class Program final : public io::Executor {
 public:
  explicit Program(std::shared_ptr<io::Executor> executor) : executor_(std::move(executor)) {}
  void post(io::Callback work) override { executor_->post(std::move(work)); }

  std::exception_ptr thrown;

 private:
  std::shared_ptr<io::Executor> executor_;
};

// The loop's end of a call. If it is dropped, the call fails with Kind::closed.
template <typename T>
class Answer {
 public:
  using Slot = millrace::detail::Slot<T>;

  Answer(std::shared_ptr<io::Executor> program, std::shared_ptr<Slot> slot)
      : program_(std::move(program)), slot_(std::move(slot)) {}
  Answer(Answer&&) noexcept = default;
  ~Answer() {
    if (slot_) give(failure(Kind::closed, "the client was closed"));
  }

  Program& program() { return program_; }

  void give(Outcome<T> outcome) {
    if (program_.thrown) {
      slot_->error = std::exchange(program_.thrown, nullptr);
    } else if (!outcome) {
      slot_->error = std::make_exception_ptr(outcome.error());
    } else if constexpr (!std::is_void_v<T>) {
      slot_->value = std::move(*outcome);
    }
    program_.post([slot = std::move(slot_)] {
      std::unique_lock lock(slot->mutex);
      slot->done = true;
      const std::coroutine_handle<> waiter = std::exchange(slot->waiter, {});
      lock.unlock();
      if (waiter) waiter.resume();
    });
  }

 private:
  Program program_;
  std::shared_ptr<Slot> slot_;
};

// The program's end.
template <typename T, typename Form>
class Call;

template <typename T>
class Call<T, Blocking> {
 public:
  explicit Call(Blocking) {}

  Answer<T> answer() { return {mailbox_, slot_}; }

  T result() {
    mailbox_->serve(slot_->done);
    return Awaitable<T>(slot_).await_resume();
  }

 private:
  std::shared_ptr<Mailbox> mailbox_ = std::make_shared<Mailbox>();
  std::shared_ptr<millrace::detail::Slot<T>> slot_ = std::make_shared<millrace::detail::Slot<T>>();
};

template <typename T>
class Call<T, Awaiting> {
 public:
  explicit Call(const Awaiting& form) : program_(std::make_shared<Posted>(form)) {}

  Answer<T> answer() { return {program_, slot_}; }
  Awaitable<T> result() { return Awaitable<T>(slot_); }

 private:
  std::shared_ptr<Posted> program_;
  std::shared_ptr<millrace::detail::Slot<T>> slot_ = std::make_shared<millrace::detail::Slot<T>>();
};

// What a call returns that gives nothing and did not have to wait.
inline void at_once(Blocking) {}
inline Awaitable<void> at_once(const Awaiting&) { return Awaitable<void>(nullptr); }

}  // namespace millrace::client
