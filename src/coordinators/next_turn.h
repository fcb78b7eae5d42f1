#pragma once

#include "io/future.h"

namespace millrace::coordinators {

// Ready once all that is already posted to this loop has run.
inline io::Future<io::Done> next_turn() {
  io::Promise<io::Done> turn;
  io::Future<io::Done> future = turn.future();
  io::Loop::current()->post([turn = std::move(turn)]() mutable { turn.set({}); });
  return future;
}

}  // namespace millrace::coordinators
