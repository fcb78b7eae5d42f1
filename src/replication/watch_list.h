#pragma once

#include <cstdint>
#include <memory>
#include <vector>

namespace millrace::replication {

class Watcher {
 public:
  virtual ~Watcher() = default;

  // On the partition's loop. It must not call the partition before returning.
  virtual void on_change() = 0;
};

// Those who wait for something about a partition to change. Each is told once.
class WatchList {
 public:
  // `ticket` starts at 0 and belongs to the watcher; it keeps a watcher from being listed twice.
  void add(std::weak_ptr<Watcher> watcher, uint64_t& ticket) {
    if (ticket == round_) return;
    ticket = round_;
    // A watcher that gives up makes no hop to say so; it is swept out here, before the list grows.
    if (watchers_.size() == watchers_.capacity()) {
      std::erase_if(watchers_, [](const std::weak_ptr<Watcher>& old) { return old.expired(); });
      watchers_.reserve(2 * watchers_.size());
    }
    watchers_.push_back(std::move(watcher));
  }

  void notify() {
    ++round_;
    for (const std::weak_ptr<Watcher>& weak : watchers_) {
      if (const auto watcher = weak.lock()) watcher->on_change();
    }
    watchers_.clear();
  }

 private:
  std::vector<std::weak_ptr<Watcher>> watchers_;
  uint64_t round_ = 1;
};

}  // namespace millrace::replication
