#include "replication/isr_keeper.h"

#include "base/log.h"

namespace millrace::replication {
namespace {

constexpr io::Millis kTick{250};
constexpr size_t kChangesPerRequest = 1000;

// Lets the fetch that brings many followers level finish, and spaces out requests that are refused.
constexpr io::Millis kSoon{10};

}  // namespace

void IsrKeeper::add(const std::shared_ptr<Partition>& partition) {
  led_[partition->id()] = partition;
  if (!tick_.pending()) tick_.start(kTick, [this] { tick(); });
}

void IsrKeeper::stop() {
  led_.clear();
  unsent_.clear();
  sending_.cancel();
}

void IsrKeeper::tick() {
  follower_clocks_.keep_running_until(led_.empty() ? io::Instant::max() : clock_.now() + 2 * kTick);
  if (led_.empty()) return;
  const bool silent = controller_silent();
  for (const auto& [id, partition] : led_) review(*partition, silent);
  send();
  tick_.start(kTick, [this] { tick(); });
}

void IsrKeeper::review_soon(const PartitionId& id) {
  urgent_.insert(id);
  if (soon_.pending()) return;
  soon_.start(kSoon, [this] {
    for (const PartitionId& urgent : std::exchange(urgent_, {})) {
      if (const auto found = led_.find(urgent); found != led_.end())
        review(*found->second, controller_silent());
    }
    send();
  });
}

void IsrKeeper::review(Partition& partition, bool controller_silent) {
  if (auto change = partition.review(controller_silent))
    unsent_.insert_or_assign(partition.id(), std::move(*change));
}

void IsrKeeper::send() {
  if (sending_.empty() && !unsent_.empty()) sending_.spawn(send_all());
}

io::Task<> IsrKeeper::send_all() {
  while (!unsent_.empty()) {
    std::vector<controller::IsrChange> asked;
    while (!unsent_.empty() && asked.size() < kChangesPerRequest) {
      asked.push_back(std::move(unsent_.extract(unsent_.begin()).mapped()));
    }
    const std::vector<Result<metadata::Partition>> answers = co_await link_.alter_isr(asked);
    for (size_t i = 0; i < asked.size(); ++i) {
      const auto found = led_.find(asked[i].partition);
      if (found == led_.end()) continue;
      if (!answers[i])
        log::debug("the ISR of {} may be unchanged: {}", found->second->name(), answers[i].error().message);
      found->second->on_isr_answer(asked[i], answers[i]);
    }
  }
}

}  // namespace millrace::replication
