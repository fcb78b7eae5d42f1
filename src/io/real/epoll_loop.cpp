#include "io/real/epoll_loop.h"

#include <algorithm>
#include <array>
#include <iterator>

#include <sys/eventfd.h>

#include "base/check.h"

namespace millrace::io {

EpollLoop::EpollLoop()
    : epoll_(epoll_create1(EPOLL_CLOEXEC)), wake_up_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  // Every write to an eventfd is a new edge, so it need never be read.
  epoll_event event{.events = EPOLLIN | EPOLLET, .data = {.ptr = nullptr}};
  MILLRACE_CHECK(epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, wake_up_.get(), &event) == 0);
}

void EpollLoop::run() {
  current_ = this;
  while (!stopping_) {
    poll();
    run_due_timers();
    run_posted();
  }
  current_ = nullptr;
}

void EpollLoop::stop() {
  post([this] { stopping_ = true; });
}

bool EpollLoop::drop_pending() {
  const auto inbox = std::exchange(inbox_, {});
  const auto queued = std::exchange(queued_, {});
  const auto timers = std::exchange(timers_, {});
  return !inbox.empty() || !queued.empty() || !timers.empty();
}

void EpollLoop::post(Callback work) {
  if (current_ == this) {
    queued_.push_back(std::move(work));
    return;
  }
  {
    const std::lock_guard lock(inbox_mutex_);
    inbox_.push_back(std::move(work));
    inbox_filled_ = true;
  }
  if (asleep_ && asleep_.exchange(false)) eventfd_write(wake_up_.get(), 1);
}

Loop::TimerId EpollLoop::schedule(Duration delay, Callback work) {
  const TimerId id{std::chrono::steady_clock::now() + delay, ++timer_sequence_};
  timers_.emplace(id, std::move(work));
  return id;
}

void EpollLoop::cancel(TimerId timer) {
  // Destroyed once the map is whole again: the callback may own other timers.
  const auto dropped = timers_.extract(timer);
}

Result<> EpollLoop::watch(int descriptor, Watcher& watcher) {
  epoll_event event{.events = EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET, .data = {.ptr = &watcher}};
  if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, descriptor, &event) != 0)
    return system_error("watch", "a socket");
  return {};
}

void EpollLoop::unwatch(int descriptor, Watcher& watcher) {
  epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, descriptor, nullptr);
  for (epoll_event& event : unhandled_) {
    if (event.data.ptr == &watcher) event.data.ptr = nullptr;
  }
}

int EpollLoop::timeout_ms() const {
  if (!queued_.empty()) return 0;
  if (timers_.empty()) return -1;
  const Millis left =
      std::chrono::ceil<Millis>(timers_.begin()->first.deadline - std::chrono::steady_clock::now());
  return static_cast<int>(std::clamp<int64_t>(left.count(), 0, 60'000));
}

void EpollLoop::poll() {
  std::array<epoll_event, 128> events;
  const int timeout = timeout_ms();
  // Set before the inbox is read, as post() fills the inbox before it reads this.
  asleep_ = timeout != 0;
  const int count = epoll_wait(epoll_.get(), events.data(), events.size(), inbox_filled_ ? 0 : timeout);
  asleep_.store(false, std::memory_order_relaxed);
  unhandled_ = std::span(events).first(static_cast<size_t>(std::max(count, 0)));
  while (!unhandled_.empty()) {
    const epoll_event event = unhandled_.front();
    unhandled_ = unhandled_.subspan(1);
    if (event.data.ptr != nullptr) static_cast<Watcher*>(event.data.ptr)->on_events(event.events);
  }
}

void EpollLoop::run_due_timers() {
  if (timers_.empty()) return;
  const Instant now = std::chrono::steady_clock::now();
  while (!timers_.empty() && timers_.begin()->first.deadline < now)
    timers_.extract(timers_.begin()).mapped()();
}

void EpollLoop::run_posted() {
  // Enough rounds for a request to go from append to reply, and few enough to starve no socket.
  constexpr int kRounds = 8;
  for (int round = 0; round < kRounds; ++round) {
    running_.swap(queued_);
    if (inbox_filled_.load(std::memory_order_relaxed)) {
      const std::lock_guard lock(inbox_mutex_);
      std::move(inbox_.begin(), inbox_.end(), std::back_inserter(running_));
      inbox_.clear();
      inbox_filled_ = false;
    }
    if (running_.empty()) return;
    for (Callback& work : running_) std::exchange(work, nullptr)();
    running_.clear();
  }
}

}  // namespace millrace::io
