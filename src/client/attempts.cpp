#include "client/attempts.h"

#include <algorithm>

namespace millrace::client {

io::Duration backoff(const Context& context, int failures) {
  const io::Millis doubled =
      context.settings.millis("retry.backoff.ms") * (1 << std::clamp(failures - 1, 0, 20));
  const io::Duration pause = std::min(doubled, context.settings.millis("retry.backoff.max.ms"));
  return pause * static_cast<int64_t>(80 + context.random.below(41)) / 100;
}

Attempts::Attempts(const Context& context)
    : Attempts(context, context.settings.millis("default.api.timeout.ms")) {}

Attempts::Attempts(const Context& context, io::Duration limit)
    : context_(context), limit_(limit), deadline_(context.clock.now() + limit) {}

io::Duration Attempts::left() const { return std::max(deadline_ - context_.clock.now(), io::Duration(0)); }

io::Task<Outcome<>> Attempts::again(ClientError cause) {
  if (!is_retriable(cause)) co_return failure(std::move(cause));
  co_return co_await pause(std::move(cause));
}

io::Task<Outcome<>> Attempts::pause(ClientError cause) {
  if (left() == io::Duration(0) && cause_) co_return failure(expiry(""));
  cause_ = std::move(cause);
  co_await io::sleep(std::min(backoff(context_, ++failures_), left()));
  if (left() == io::Duration(0)) co_return failure(expiry(""));
  co_return Outcome<>();
}

ClientError Attempts::expiry(std::string_view awaited) const {
  const double seconds = std::chrono::duration<double>(limit_).count();
  if (!cause_) return failure(Kind::timed_out, "no answer from {} in {:g} s", awaited, seconds).error();
  const bool keeps_kind = cause_->kind() == Kind::unreachable || cause_->kind() == Kind::not_found;
  return {keeps_kind ? cause_->kind() : Kind::timed_out,
          fmt::format("{} (tried for {:g} s)", cause_->what(), seconds), cause_->broker_code()};
}

}  // namespace millrace::client
