#pragma once

#include <optional>

#include "client/context.h"
#include "client/outcome.h"
#include "io/signal.h"

namespace millrace::client {

// The time that one call may take, and the pauses between its tries. It remembers the last cause of failure,
// so that running out of time can name it.
class Attempts {
 public:
  // For default.api.timeout.ms.
  explicit Attempts(const Context& context);
  Attempts(const Context& context, io::Duration limit);

  io::Duration left() const;

  // Pauses before another try. Fails instead if `cause` would not pass, or the time is up.
  io::Task<Outcome<>> again(ClientError cause);
  // The same, whatever the cause.
  io::Task<Outcome<>> pause(ClientError cause);

  // The outcome of `task`, which is cancelled if the time runs out. `awaited` completes "no answer from".
  template <typename T>
  io::Task<Outcome<T>> bound(io::Task<Outcome<T>> task, std::string awaited) {
    io::Promise<Outcome<T>> promise;
    const io::Future<Outcome<T>> future = promise.future();
    io::Scope running;
    running.spawn(std::move(task), std::move(promise));
    std::optional<Outcome<T>> outcome = co_await io::within(left(), future);
    if (!outcome) co_return failure(expiry(awaited));
    co_return std::move(*outcome);
  }

 private:
  ClientError expiry(std::string_view awaited) const;

  const Context& context_;
  const io::Duration limit_;
  const io::Instant deadline_;
  int failures_ = 0;
  std::optional<ClientError> cause_;
};

// A pause that has doubled from retry.backoff.ms with each of `failures`, up to retry.backoff.max.ms, with
// jitter. For work that has no deadline.
io::Duration backoff(const Context& context, int failures);

}  // namespace millrace::client
