#pragma once

#include "client/producer/accumulator.h"

namespace millrace::client::producer {

// Hands out the results of batches, and lets calls wait for them. One loop.
class Results {
 public:
  explicit Results(Accumulator& accumulator) : accumulator_(accumulator) {}

  // Calls back for a batch that has its fate, and frees its room.
  void report(Batch& batch, int32_t partition);
  // Notified when a batch has reported, or a send has stopped waiting.
  io::Signal& progress() { return progress_; }

  // Waits for the result of every record sent so far, and of sends that are still waiting.
  io::Task<> settle();
  // Fails if a record without a callback has since the last call.
  Outcome<> take_unheard();
  void forget_unheard() { unheard_ = 0; }

 private:
  Accumulator& accumulator_;
  io::Signal progress_;
  size_t unheard_ = 0;
  std::optional<ClientError> first_unheard_;
};

}  // namespace millrace::client::producer
