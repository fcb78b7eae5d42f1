#pragma once

#include <atomic>
#include <memory>

#include "client/consumer/member.h"

namespace millrace::client {

// Keeps a member in its group for as long as the program keeps polling, in either protocol.
class Group {
 public:
  Group(Desk& desk, Handover& handover);

  // Joins, unless it has. Fails if another consumer has taken this one's identity.
  Outcome<> attend();
  void subscription_changed();
  // It gives up after a moment, since a program that is ending should not hang on a dead broker.
  io::Task<> leave(bool for_good);

  // Any thread. Starts max.poll.interval.ms anew.
  void note_poll() { polled_at_.store(desk_.context.clock.now(), std::memory_order_relaxed); }
  // Time spent waiting inside a poll does not count.
  void set_waiting(bool waiting);

 private:
  io::Task<> run();
  io::Task<> take_part(std::optional<ClientError>& ending);
  io::Task<> watch_topics();

  Desk& desk_;
  Handover& handover_;
  const std::unique_ptr<Member> member_;
  std::atomic<io::Instant> polled_at_;
  bool is_waiting_ = false;
  bool is_taking_part_ = false;
  std::optional<ClientError> fenced_;
  io::Scope running_;
};

}  // namespace millrace::client
