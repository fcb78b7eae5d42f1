#pragma once

#include <expected>
#include <functional>
#include <utility>

#include "base/check.h"

namespace millrace::coordinators {

// Why a shard gave no answer of its own. A client retries after each of these.
enum class Refusal { not_coordinator, loading, overloaded };

template <typename T>
using Outcome = std::expected<T, Refusal>;

// The right and the duty to answer one request. Dropping it answers `not_coordinator`, so state that is
// thrown away, after a failed append or a change of leader, leaves no client waiting.
template <typename T>
class Reply {
 public:
  using Receiver = std::move_only_function<void(Outcome<T>)>;

  Reply() = default;
  explicit Reply(Receiver receiver) : receiver_(std::move(receiver)) {}
  Reply(Reply&& other) noexcept : receiver_(std::exchange(other.receiver_, nullptr)) {}
  Reply& operator=(Reply&& other) noexcept {
    MILLRACE_CHECK(!open());
    receiver_ = std::exchange(other.receiver_, nullptr);
    return *this;
  }
  ~Reply() {
    if (open()) refuse(Refusal::not_coordinator);
  }

  bool open() const { return receiver_ != nullptr; }
  void send(T answer) { std::exchange(receiver_, nullptr)(std::move(answer)); }
  void refuse(Refusal refusal) { std::exchange(receiver_, nullptr)(std::unexpected(refusal)); }

 private:
  Receiver receiver_;
};

}  // namespace millrace::coordinators
