#include "io/signal.h"

namespace millrace::io {

io::Task<bool> Signal::wait_in(std::shared_ptr<Waiters> waiters, std::optional<Duration> timeout) {
  struct Place {
    Waiters& waiters;
    uint64_t number;

    ~Place() { waiters.promises.erase(number); }
  };
  const Place place{*waiters, waiters->next++};
  const Future<bool> woken = waiters->promises[place.number].future();
  Timer timer;
  if (timeout) {
    timer.start(*timeout, [&place] {
      if (auto waiter = place.waiters.promises.extract(place.number)) waiter.mapped().set(false);
    });
  }
  co_return co_await woken;
}

void Signal::notify() {
  for (auto& [number, promise] : std::exchange(waiters_->promises, {})) promise.set(true);
}

}  // namespace millrace::io
