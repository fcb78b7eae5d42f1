#pragma once

// The clients for C++20 coroutines: the same calls, each to be awaited.

#include <coroutine>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <type_traits>
#include <utility>

#include <millrace/admin.h>
#include <millrace/consumer.h>
#include <millrace/producer.h>

namespace millrace {

// Not part of the interface.
namespace detail {

template <typename T>
struct Slot {
  std::mutex mutex;
  bool done = false;
  std::coroutine_handle<> waiter;
  std::optional<std::conditional_t<std::is_void_v<T>, bool, T>> value;
  std::exception_ptr error;
};

}  // namespace detail

// A call that has started, and goes on whether or not it is awaited. Await it once, in any kind of coroutine.
template <typename T>
class [[nodiscard]] Awaitable {
 public:
  // A call that gives nothing and did not have to wait has no slot.
  explicit Awaitable(std::shared_ptr<detail::Slot<T>> slot) : slot_(std::move(slot)) {}
  Awaitable(Awaitable&&) noexcept = default;
  ~Awaitable() {
    if (!slot_) return;
    const std::lock_guard lock(slot_->mutex);
    slot_->waiter = {};
  }

  bool await_ready() const { return !slot_; }

  bool await_suspend(std::coroutine_handle<> waiter) {
    const std::lock_guard lock(slot_->mutex);
    if (slot_->done) return false;
    slot_->waiter = waiter;
    return true;
  }

  T await_resume() {
    if (slot_ && slot_->error) std::rethrow_exception(slot_->error);
    if constexpr (!std::is_void_v<T>) return std::move(*slot_->value);
  }

 private:
  std::shared_ptr<detail::Slot<T>> slot_;
};

// The form whose calls are awaited. Coroutines resume, and rebalance callbacks run, in work that is given to
// `post`. That is called on the client's own thread, and must queue the work for a thread of the program's.
struct Awaiting {
  template <typename T>
  using Returns = Awaitable<T>;

  explicit Awaiting(std::function<void(std::function<void()>)> post) : post(std::move(post)) {}

  std::function<void(std::function<void()>)> post;
};

using AsyncProducer = BasicProducer<Awaiting>;
using AsyncConsumer = BasicConsumer<Awaiting>;
using AsyncAdmin = BasicAdmin<Awaiting>;

}  // namespace millrace
