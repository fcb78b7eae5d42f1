// Creates a topic, writes to it and reads it back, without blocking the one thread that runs the coroutine.

#include <chrono>
#include <condition_variable>
#include <deque>
#include <future>

#include <millrace/coroutines.h>

#include "program.h"

namespace {

// A stand-in for the program's own event loop.
class Loop {
 public:
  // Any thread.
  void post(std::function<void()> work) {
    const std::lock_guard lock(mutex_);
    queue_.push_back(std::move(work));
    filled_.notify_one();
  }

  void run_one() {
    std::unique_lock lock(mutex_);
    filled_.wait(lock, [this] { return !queue_.empty(); });
    const std::function<void()> work = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    work();
  }

 private:
  std::mutex mutex_;
  std::condition_variable filled_;
  std::deque<std::function<void()>> queue_;
};

// A stand-in for the program's own kind of coroutine.
struct Task {
  struct promise_type {
    std::promise<void> ending;

    Task get_return_object() { return {ending.get_future()}; }
    std::suspend_never initial_suspend() { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() { ending.set_value(); }
    void unhandled_exception() { ending.set_exception(std::current_exception()); }
  };

  bool done() const { return ended.wait_for(std::chrono::seconds(0)) == std::future_status::ready; }

  std::future<void> ended;
};

// Every argument of a call has a name, because GCC 12 destroys braced temporaries in a co_await twice.
Task round_trip(const example::Arguments& arguments, const millrace::Awaiting& form) {
  const millrace::Settings settings{{"bootstrap.servers", arguments[0]}};
  const millrace::NewTopic topic{.name = arguments[1], .partitions = 1};
  millrace::AsyncAdmin admin(settings, form);
  co_await admin.create_topic(topic);

  // A call starts when it is made, so these three are under way together.
  millrace::AsyncProducer producer(settings, form);
  const std::vector<std::string> words{"one", "two", "three"};
  std::vector<millrace::Awaitable<millrace::Delivery>> deliveries;
  deliveries.reserve(words.size());
  for (const std::string& word : words)
    deliveries.push_back(producer.deliver({.topic = topic.name, .value = word}));
  for (auto& delivery : deliveries) {
    const millrace::Delivery stored = co_await delivery;
    example::print_line("stored at " + std::to_string(stored.offset));
  }
  co_await producer.close();

  millrace::AsyncConsumer consumer(settings, form);
  const std::vector<millrace::TopicPartition> partitions{{topic.name, 0}};
  co_await consumer.assign(partitions);
  co_await consumer.seek_to_time(partitions, millrace::kBeginning);
  for (size_t read = 0; read < words.size();) {
    const millrace::Records records = co_await consumer.poll(std::chrono::seconds(1));
    for (const millrace::ConsumedRecord& record : records) example::print_line(record.value.value_or(""));
    read += records.size();
  }
  co_await consumer.close();
}

void run_loop(const example::Arguments& arguments) {
  Loop loop;
  const millrace::Awaiting form([&loop](std::function<void()> work) { loop.post(std::move(work)); });
  Task task = round_trip(arguments, form);
  while (!task.done()) loop.run_one();
  task.ended.get();  // Throws what the coroutine threw.
}

}  // namespace

int main(int argc, char** argv) { return example::run(argc, argv, "BROKERS NEW_TOPIC", run_loop); }
