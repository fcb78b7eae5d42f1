#pragma once

#include <memory>

#include "client/consumer/handover.h"

namespace millrace::client {

// A consumer's dealings with its coordinator, in one of the two protocols.
class Member {
 public:
  virtual ~Member() = default;

  // Joins and stays, and aims the handover at what it is given. Ends only with what it cannot overcome, and
  // may be cancelled at any point and called again.
  virtual io::Task<ClientError> take_part() = 0;
  // The subscription or the metadata has changed, while take_part() runs.
  virtual void reconsider() = 0;
  // After take_part(). A static member keeps its place unless it leaves `for_good`. It tries until the time
  // is up, and the session's end makes up for a failure.
  virtual io::Task<> leave(bool for_good, Attempts& attempts) = 0;
};

std::unique_ptr<Member> make_classic_member(Desk& desk, Handover& handover);
// For group.protocol=consumer, in which the coordinator assigns.
std::unique_ptr<Member> make_modern_member(Desk& desk, Handover& handover);

// A run of failures to get through to the coordinator, which may last for default.api.timeout.ms.
class Setbacks {
 public:
  explicit Setbacks(Desk& desk) : desk_(desk) {}

  // Pauses before another try, or fails.
  io::Task<Outcome<>> endure(ClientError cause) {
    if (!attempts_) attempts_.emplace(desk_.context);
    desk_.cluster.doubt(desk_.coordinator());
    return attempts_->again(std::move(cause));
  }

  void forget() { attempts_.reset(); }

 private:
  Desk& desk_;
  std::optional<Attempts> attempts_;
};

}  // namespace millrace::client
