#include "io/task.h"

namespace millrace::io {

// The promise of the frame that drives a spawned task, and a node in its scope's list.
struct Scope::Root {
  struct Handle {
    using promise_type = Root;
  };

  static Handle run(Scope& /*owner*/, Task<> task) { co_await task; }

  Root(Scope& owner, Task<>& /*task*/) : older(owner.newest_), link(&owner.newest_) {
    if (older != nullptr) older->link = &older;
    *link = this;
  }

  ~Root() {
    *link = older;
    if (older != nullptr) older->link = link;
  }

  Handle get_return_object() { return {}; }
  std::suspend_never initial_suspend() noexcept { return {}; }
  std::suspend_never final_suspend() noexcept { return {}; }
  void return_void() {}
  void unhandled_exception() { std::terminate(); }

  Root* older;
  Root** link;  // The pointer that points here.
};

void Scope::spawn(Task<> task) { Root::run(*this, std::move(task)); }

void Scope::cancel() {
  while (newest_ != nullptr) std::coroutine_handle<Root>::from_promise(*newest_).destroy();
}

}  // namespace millrace::io
