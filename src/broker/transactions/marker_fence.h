#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <utility>

#include "base/ids.h"
#include "io/clock.h"

namespace millrace::broker {

// Orders the attempts to deliver one producer's markers.
struct MarkerAttempt {
  int32_t coordinator_epoch = -1;
  int64_t broker_epoch = -1;  // Of the coordinator, whose numbers begin anew when it restarts.
  int64_t number = -1;

  auto operator<=>(const MarkerAttempt&) const = default;
};

// In the older transaction protocol a marker does not say which transaction it ends. An attempt that its
// sender gave up can arrive after the retry, and would end the producer's next transaction. One loop.
class MarkerFence {
 public:
  // At least this long an attempt is remembered. TCP gives up after about 15 minutes.
  static constexpr std::chrono::hours kMemory{1};

  // False if a later attempt has been here.
  bool admit(ProducerId producer, const MarkerAttempt& attempt, io::Instant now) {
    if (now - recent_since_ > kMemory) {
      older_ = std::exchange(recent_, {});
      recent_since_ = now;
    }
    if (auto known = older_.extract(producer)) recent_.insert(std::move(known));
    MarkerAttempt& latest = recent_[producer];
    if (attempt < latest) return false;
    latest = attempt;
    return true;
  }

 private:
  std::map<ProducerId, MarkerAttempt> recent_, older_;
  io::Instant recent_since_;
};

}  // namespace millrace::broker
