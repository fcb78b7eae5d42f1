#pragma once

#include <span>
#include <vector>

#include "replication/replicas.h"

namespace millrace::replication {

// Each loop's Replicas, by loop index.
using AllReplicas = std::span<Replicas* const>;

// One operation on many partitions, with one hop to each loop that owns any and none to the caller's.
// `Operation` has a `PartitionId partition`, a type `Answer`, and `io::Future<Answer> start(Replicas&)`,
// which runs on the owning loop. Operations on one partition start in the order given, after those of any
// earlier Scatter from this loop.
template <typename Operation>
class Scatter {
 public:
  using Answers = std::vector<typename Operation::Answer>;

  // Sends them off.
  Scatter(AllReplicas all, std::vector<Operation> operations) : shares_(all.size()) {
    std::vector<std::vector<Operation>> by_loop(all.size());
    owners_.reserve(operations.size());
    for (Operation& operation : operations) {
      owners_.push_back(loop_index_of(operation.partition, all.size()));
      by_loop[owners_.back()].push_back(std::move(operation));
    }
    for (size_t loop = 0; loop < all.size(); ++loop) {
      if (!by_loop[loop].empty()) shares_[loop] = send(*all[loop], std::move(by_loop[loop]));
    }
  }

  // In the order of the operations.
  io::Task<Answers> gather() {
    std::vector<Answers> by_loop(shares_.size());
    for (size_t loop = 0; loop < shares_.size(); ++loop) {
      if (!shares_[loop]) continue;
      by_loop[loop] = co_await *shares_[loop];
      if (by_loop[loop].size() == owners_.size()) co_return std::move(by_loop[loop]);
    }
    Answers answers;
    answers.reserve(owners_.size());
    std::vector<size_t> taken(shares_.size());
    for (size_t loop : owners_) answers.push_back(std::move(by_loop[loop][taken[loop]++]));
    co_return answers;
  }

 private:
  static io::Future<Answers> send(Replicas& replicas, std::vector<Operation> share) {
    return io::ask<Answers>(replicas.loop(), [&replicas, share = std::move(share)](auto promise) mutable {
      replicas.scope().spawn(run(replicas, std::move(share), std::move(promise)));
    });
  }

  static io::Task<> run(Replicas& replicas, std::vector<Operation> share, io::Promise<Answers> promise) {
    std::vector<io::Future<typename Operation::Answer>> started;
    started.reserve(share.size());
    for (Operation& operation : share) started.push_back(operation.start(replicas));
    Answers answers;
    answers.reserve(share.size());
    for (const auto& future : started) answers.push_back(co_await future);
    promise.set(std::move(answers));
  }

  std::vector<size_t> owners_;
  std::vector<std::optional<io::Future<Answers>>> shares_;
};

}  // namespace millrace::replication
