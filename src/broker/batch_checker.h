#pragma once

#include <map>
#include <optional>
#include <unordered_map>

#include "broker/shard.h"
#include "io/memory_budget.h"
#include "io/task.h"
#include "records/validation.h"

namespace millrace::broker {

// Validates the batches that one loop's connections produce: light ones on the loop, and others on the pool,
// where connections take turns. The few that expand far go one at a time, in a lane of their own.
class BatchChecker {
 public:
  // What a loop does for one request, or for one connection before it turns to others, in bytes expanded.
  static constexpr size_t kWorkOnLoop = 8 << 20;
  // A batch that expands to more than this takes the slow lane.
  static constexpr size_t kQuickExpansion = 8 << 20;
  static constexpr size_t kMaxRequestExpansion = size_t{1} << 30;

  // What one request's batches have cost on the pool. Keep it for as long as they are held.
  struct Bill {
    size_t expanded = 0;
    io::MemoryLease converted;
  };

  explicit BatchChecker(const Node& node) : node_(node), quick_(node, 4), slow_(node, 1) {}

  // Nothing if the batch belongs on the pool. `work` is the request's so far.
  std::optional<Result<SharedBytes>> check_here(const SharedBytes& batch,
                                                const records::ValidationRules& rules, size_t& work) const;
  // `sender` only tells connections apart.
  io::Task<Result<SharedBytes>> check_on_pool(const void* sender, SharedBytes batch,
                                              records::ValidationRules rules, Bill& bill);

 private:
  struct Checked {
    Result<SharedBytes> batch;
    size_t expanded = 0;
  };

  class Lane {
   public:
    Lane(const Node& node, size_t width) : node_(node), free_(width) {}

    io::Task<Checked> check(const void* sender, SharedBytes batch, records::ValidationRules rules,
                            size_t memory);

    size_t waiting() const { return queue_.size(); }

   private:
    struct Job {
      SharedBytes batch;
      records::ValidationRules rules;
      size_t memory;
      io::Promise<Checked> promise;
    };

    struct Sender {
      uint64_t last_turn = 0;
      size_t jobs = 0;
    };

    using Ticket = std::pair<uint64_t, uint64_t>;  // A turn, and a number.

    io::Task<> work();

    const Node& node_;
    size_t free_;
    uint64_t turn_ = 0;
    uint64_t numbered_ = 0;
    std::map<Ticket, Job> queue_;
    std::unordered_map<const void*, Sender> senders_;
    io::Scope workers_;
  };

  Result<> pay_for_conversion(size_t size, Bill& bill) const;

  const Node& node_;
  Lane quick_;
  Lane slow_;
};

}  // namespace millrace::broker
