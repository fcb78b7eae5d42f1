#pragma once

#include <deque>

#include "client/consumer/desk.h"

namespace millrace::client {

// Sends commits one at a time and in order, so that a retry never lands on top of a later commit.
class Committer {
 public:
  explicit Committer(Desk& desk);

  // It takes its place in the queue before this returns.
  io::Future<Outcome<>> commit(Positions positions);
  // With enable.auto.commit, commits what the program has handled. Otherwise it succeeds at once.
  io::Future<Outcome<>> commit_handled();

  uint64_t submitted() const { return submitted_; }
  uint64_t finished() const { return submitted_ - queue_.size(); }
  // Waits for those that were submitted before.
  io::Task<> drain();

 private:
  struct Entry {
    Positions positions;
    Attempts attempts;
    io::Promise<Outcome<>> promise;
  };

  io::Task<> work();
  io::Task<Outcome<>> send(Entry& entry);
  io::Task<> commit_now_and_then();

  Desk& desk_;
  std::deque<Entry> queue_;
  uint64_t submitted_ = 0;
  io::Scope tasks_;
};

}  // namespace millrace::client
