#include "client/caller.h"

namespace millrace::client {

void Mailbox::post(io::Callback work) {
  {
    const std::lock_guard lock(mutex_);
    queue_.push_back(std::move(work));
  }
  filled_.notify_one();
}

void Mailbox::serve(const bool& done) {
  while (!done) {
    std::unique_lock lock(mutex_);
    filled_.wait(lock, [this] { return !queue_.empty(); });
    io::Callback work = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    work();
  }
}

// The program's function takes work that can be copied.
void Posted::post(io::Callback work) {
  form_.post([shared = std::make_shared<io::Callback>(std::move(work))] { (*shared)(); });
}

void run_and_wait(io::Loop& loop, io::Callback work) {
  const auto mailbox = std::make_shared<Mailbox>();
  bool done = false;
  loop.post([mailbox, &done, &work] {
    work();
    mailbox->post([&done] { done = true; });
  });
  mailbox->serve(done);
}

}  // namespace millrace::client
