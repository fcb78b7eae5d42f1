#pragma once

#include <condition_variable>
#include <deque>
#include <future>
#include <mutex>
#include <numeric>

#include <millrace/coroutines.h>

#include "rig.h"

// What the tests of the consumer and of its groups share.
namespace millrace::testing {

inline constexpr std::chrono::milliseconds kMoment(20);

using Numbers = std::vector<int64_t>;

inline Numbers numbers(int64_t from, int64_t to) {
  Numbers all(static_cast<size_t>(to - from));
  std::iota(all.begin(), all.end(), from);
  return all;
}

// Writes the numbers from `from` up to `to` as values.
inline void write(const std::string& topic, int partition, int64_t from, int64_t to, Settings extra = {}) {
  Producer producer(settings(std::move(extra)));
  for (const int64_t number : numbers(from, to)) {
    producer.send({.topic = topic, .value = std::to_string(number), .partition = partition});
  }
  producer.close();
}

inline int64_t number_in(const ConsumedRecord& record) {
  return std::stoll(std::string(record.value.value()));
}

// Polls until it has at least `count` values.
inline Numbers read(Consumer& consumer, size_t count) {
  Numbers values;
  until([&] {
    for (const ConsumedRecord& record : consumer.poll(kMoment)) values.push_back(number_in(record));
    return values.size() >= count;
  });
  return values;
}

inline ClientError error_from_polling(Consumer& consumer) {
  std::optional<ClientError> thrown;
  until([&] {
    try {
      consumer.poll(kMoment);
    } catch (const ClientError& error) {
      thrown = error;
    }
    return thrown.has_value();
  });
  return *thrown;
}

// A program's own event loop, on the test's thread.
class ProgramLoop {
 public:
  struct Coroutine {
    struct promise_type {
      std::promise<void> ending;

      Coroutine get_return_object() { return {ending.get_future()}; }
      std::suspend_never initial_suspend() { return {}; }
      std::suspend_never final_suspend() noexcept { return {}; }
      void return_void() { ending.set_value(); }
      void unhandled_exception() { ending.set_exception(std::current_exception()); }
    };

    std::future<void> ended;
  };

  Awaiting form() {
    return Awaiting([this](std::function<void()> work) {
      const std::lock_guard lock(mutex_);
      queue_.push_back(std::move(work));
      filled_.notify_one();
    });
  }

  // Throws what the coroutine throws.
  void run(Coroutine coroutine) {
    until([&] {
      if (const auto work = next()) work();
      return coroutine.ended.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    });
    coroutine.ended.get();
  }

  // Nothing if none comes in a moment.
  std::function<void()> next() {
    std::unique_lock lock(mutex_);
    if (!filled_.wait_for(lock, kMoment, [this] { return !queue_.empty(); })) return {};
    std::function<void()> work = std::move(queue_.front());
    queue_.pop_front();
    return work;
  }

 private:
  std::mutex mutex_;
  std::condition_variable filled_;
  std::deque<std::function<void()>> queue_;
};

}  // namespace millrace::testing
