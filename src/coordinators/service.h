#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <utility>

#include "coordinators/partition_log.h"
#include "coordinators/shard.h"
#include "io/runtime.h"
#include "replication/partition.h"

namespace millrace::coordinators {

// One loop's shards of one topic: a `Machine` for each partition that is led there. Every call is made on
// that loop.
template <typename Machine>
class Service {
 public:
  // Requests that the shard still holds are answered NOT_COORDINATOR.
  void on_resigned(int32_t partition_index) { shards_.erase(partition_index); }

  // Null unless the partition is led here. Not to be kept across a co_await.
  Shard* find(int32_t partition_index) {
    const auto found = shards_.find(partition_index);
    return found == shards_.end() ? nullptr : &found->second;
  }

  // Calls `work(machine, step, reply)` in that partition's shard, or else refuses `reply`.
  template <typename T, typename Work>
  void submit(int32_t partition_index, Reply<T> reply, Work work) {
    Shard* shard = find(partition_index);
    if (shard == nullptr) return reply.refuse(Refusal::not_coordinator);
    shard->submit(std::move(reply),
                  [work = std::move(work)](StateMachine& machine, Step& step, Reply<T> held) mutable {
                    work(static_cast<Machine&>(machine), step, std::move(held));
                  });
  }

  // Calls `look(machine)` for each shard that is loaded, and returns how many are not. See Shard::machine().
  template <typename Look>
  size_t look_at_all(const Look& look) const {
    size_t loading = 0;
    for (const auto& [index, shard] : shards_) {
      if (const StateMachine* machine = shard.machine()) {
        look(static_cast<const Machine&>(*machine));
      } else {
        ++loading;
      }
    }
    return loading;
  }

 protected:
  Service(io::Runtime& runtime, io::Millis write_timeout)
      : runtime_(runtime), write_timeout_(write_timeout) {}

  io::Runtime& runtime() const { return runtime_; }

  // Starts to load the partition into what `factory` makes, replacing any shard that it had.
  void open(std::shared_ptr<replication::Partition> partition, Shard::Factory&& factory) {
    const int32_t index = partition->id().index;
    std::string name = partition->name();
    shards_.erase(index);
    shards_.try_emplace(index, runtime_.clock, std::move(name),
                        partition_log(std::move(partition), runtime_.pool, write_timeout_),
                        std::move(factory));
  }

  // For the destructor of a service whose machines refer to its members.
  void close_all() { shards_.clear(); }

  // Calls `work(machine, step)` in each shard that is loaded.
  template <typename Work>
  void notify_all(const Work& work) {
    for (auto& [index, shard] : shards_) {
      shard.notify([&](StateMachine& machine, Step& step) { work(static_cast<Machine&>(machine), step); });
    }
  }

 private:
  io::Runtime& runtime_;
  io::Millis write_timeout_;
  std::map<int32_t, Shard> shards_;
};

}  // namespace millrace::coordinators
