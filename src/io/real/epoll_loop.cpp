#include "io/real/epoll_loop.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <span>

#include <sys/eventfd.h>

#include "base/check.h"

namespace millrace::io {
namespace {

constexpr uint64_t kWakeUpEvent = UINT64_MAX;
constexpr Millis kSharedFor{50};

}  // namespace

EpollLoop::EpollLoop(Manner manner)
    : manner_(manner),
      epoll_(epoll_create1(EPOLL_CLOEXEC)),
      wake_up_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
      load_(std::chrono::steady_clock::now()) {
  // Every write to an eventfd is a new edge, so it need never be read.
  epoll_event event{.events = EPOLLIN | EPOLLET, .data = {.u64 = kWakeUpEvent}};
  MILLRACE_CHECK(epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, wake_up_.get(), &event) == 0);
}

void EpollLoop::run() {
  const std::lock_guard lock(running_mutex_);
  current_ = this;
  while (!stopping_) {
    poll();
    run_due_timers();
    run_posted();
    stand_in_for_sleepers();
  }
  current_ = volunteer_ = nullptr;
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
  if (volunteer_ == nullptr || manner_ != Manner::cooperative) return wake();
  std::vector<EpollLoop*>& sleepers = volunteer_->sleepers_;
  if (asleep_ && std::ranges::find(sleepers, this) == sleepers.end()) sleepers.push_back(this);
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
  const auto place = static_cast<uint32_t>(descriptor);
  if (place >= watches_.size()) watches_.resize(size_t{place} + 1);
  Watch& entry = watches_[place];
  epoll_event event{.events = EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET,
                    .data = {.u64 = uint64_t{entry.number + 1} << 32 | place}};
  if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, descriptor, &event) != 0)
    return system_error("watch", "a socket");
  entry = {&watcher, entry.number + 1};
  return {};
}

void EpollLoop::unwatch(int descriptor, Watcher& watcher) {
  const auto place = static_cast<uint32_t>(descriptor);
  if (place >= watches_.size() || watches_[place].watcher != &watcher) return;
  epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, descriptor, nullptr);
  watches_[place].watcher = nullptr;
}

int EpollLoop::timeout_ms(Instant now) const {
  if (!queued_.empty()) return 0;
  if (timers_.empty()) return -1;
  const Millis left = std::chrono::ceil<Millis>(timers_.begin()->first.deadline - now);
  return static_cast<int>(std::clamp<int64_t>(left.count(), 0, 60'000));
}

void EpollLoop::poll() {
  std::array<epoll_event, 128> events;
  const Instant began = std::chrono::steady_clock::now();
  const int timeout = timeout_ms(began);
  wakes_by_ = timers_.empty() ? Instant::max() : timers_.begin()->first.deadline;
  // Set before the inbox is read, as post() fills the inbox before it reads this.
  asleep_ = timeout != 0;
  running_mutex_.unlock();
  const int count = epoll_wait(epoll_.get(), events.data(), events.size(), inbox_filled_ ? 0 : timeout);
  asleep_.store(false, std::memory_order_relaxed);
  running_mutex_.lock();
  woke_at_ = std::chrono::steady_clock::now();
  load_.note_wait(began, woke_at_);
  volunteer_ = manner_ == Manner::cooperative && load_.has_time() ? this : nullptr;

  for (const epoll_event& event : std::span(events).first(static_cast<size_t>(std::max(count, 0))))
    dispatch(event);
}

void EpollLoop::dispatch(const epoll_event& event) {
  const uint64_t name = event.data.u64;
  if (name == kWakeUpEvent) return;
  if (std::exchange(last_event_, name) != name) shared_until_ = woke_at_ + kSharedFor;
  const Watch watch = watches_[static_cast<uint32_t>(name)];
  if (watch.watcher != nullptr && watch.number == name >> 32) watch.watcher->on_events(event.events);
}

void EpollLoop::run_due_timers() {
  while (!timers_.empty() && timers_.begin()->first.deadline < woke_at_)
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

void EpollLoop::stand_in_for_sleepers() {
  // Enough for a request and its answer, and for the fetch that the request completes.
  constexpr int kRounds = 4;
  for (int round = 0; round < kRounds && !sleepers_.empty(); ++round) {
    EpollLoop& chosen = *sleepers_.back();
    sleepers_.pop_back();
    // The others must not wait for its work, which may block.
    wake_sleepers();
    chosen.run_on_this_thread();
    run_posted();
  }
  wake_sleepers();
}

void EpollLoop::wake_sleepers() {
  for (EpollLoop* sleeper : sleepers_) sleeper->wake();
  sleepers_.clear();
}

void EpollLoop::run_on_this_thread() {
  std::unique_lock lock(running_mutex_, std::try_to_lock);
  if (lock && !stopping_) {
    Loop* const own = std::exchange(current_, this);
    run_posted();
    current_ = own;
    const bool timer_is_sooner = !timers_.empty() && timers_.begin()->first.deadline < wakes_by_;
    if (queued_.empty() && !timer_is_sooner && !stopping_ && !inbox_filled_) return;
  }
  if (lock) lock.unlock();
  wake();
}

void EpollLoop::wake() {
  if (asleep_ && asleep_.exchange(false)) eventfd_write(wake_up_.get(), 1);
}

}  // namespace millrace::io
