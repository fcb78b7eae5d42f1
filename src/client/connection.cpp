#include "client/connection.h"

namespace millrace::client {
namespace {

constexpr protocol::FrameReader::Limits kReplyLimits{
    .max_size = INT32_MAX, .name = "the protocol", .trusted_size = 64 * 1024 * 1024};
// For a renewal that only requests without replies are waiting for.
constexpr io::Duration kRenewalTimeout = std::chrono::seconds(30);

}  // namespace

io::Task<Result<std::unique_ptr<Connection>>> Connection::open(io::Network& network, io::Address address,
                                                               std::string client_id, io::Duration timeout) {
  auto stream = co_await network.connect(address, timeout);
  if (!stream) co_return fail(std::move(stream.error()));
  co_return std::make_unique<Connection>(std::move(*stream), address.to_string(), std::move(client_id));
}

Connection::Connection(std::unique_ptr<io::Stream> stream, std::string peer, std::string client_id)
    : stream_(std::move(stream)),
      lapsing_(dynamic_cast<LapsingStream*>(stream_.get())),
      peer_(std::move(peer)),
      client_id_(std::move(client_id)),
      reader_(kReplyLimits) {
  stream_->watch([this] { pump(); });
}

Connection::~Connection() { close({Errc::connection_closed, "closed from this end"}); }

void Connection::close(Error why) {
  if (failure_) return;
  failure_ = Error{why.code, fmt::format("connection to {}: {}", peer_, why.message), why.element};
  stream_->unwatch();
  deadline_.cancel();
  pause_.cancel();
  for (InFlight& request : std::exchange(in_flight_, {})) request.promise.set(fail(*failure_));
  for (Submission& submission : std::exchange(waiting_, {})) {
    if (submission.awaited) submission.awaited->promise.set(fail(*failure_));
  }
  closed_.set(*failure_);
}

Result<std::unique_ptr<io::Stream>> Connection::release() {
  if (failure_) return fail(*failure_);
  close({Errc::connection_closed, "handed on"});
  return std::move(stream_);
}

void Connection::pause(io::Duration throttle) {
  if (failure_) return;
  deadline_.cancel();
  pause_.start(throttle, [this] {
    time_oldest();
    proceed();
  });
}

io::Future<Result<SharedBytes>> Connection::exchange(io::Outgoing request, io::Duration timeout, bool ahead) {
  if (failure_) return io::ready<Result<SharedBytes>>(fail(*failure_));
  InFlight awaited{next_id_, timeout};
  auto future = awaited.promise.future();
  submit({std::move(request), std::move(awaited)}, ahead);
  return future;
}

void Connection::submit(Submission submission, bool ahead) {
  if (failure_) return;
  next_id_ = next_id_ == INT32_MAX ? 0 : next_id_ + 1;
  if (ahead || (lapsing_ == nullptr && !is_paused())) return transmit(std::move(submission));
  waiting_.push_back(std::move(submission));
  proceed();
}

void Connection::transmit(Submission submission) {
  if (submission.awaited) {
    in_flight_.push_back(std::move(*submission.awaited));
    if (in_flight_.size() == 1) time_oldest();
  }
  sending_.push(std::move(submission.request));
  if (const Result<> sent = sending_.flush(*stream_); !sent) close(sent.error());
}

void Connection::proceed() {
  if (waiting_.empty() || is_paused() || renewing_) return;
  if (lapsing_ != nullptr && lapsing_->is_due()) return renewal_.spawn(renew());
  transmit_waiting();
}

// A failure empties the queue.
void Connection::transmit_waiting() {
  while (!waiting_.empty()) {
    Submission next = std::move(waiting_.front());
    waiting_.pop_front();
    transmit(std::move(next));
  }
}

// What waits goes out even if the new login is due already, or a short one would never be of use.
io::Task<> Connection::renew() {
  renewing_ = true;
  const std::optional<InFlight>& first = waiting_.front().awaited;
  const Result<> renewed = co_await lapsing_->renew(*this, first ? first->timeout : kRenewalTimeout);
  renewing_ = false;
  if (!renewed) co_return close(renewed.error());
  if (!is_paused()) transmit_waiting();
}

void Connection::pump() {
  Result<> outcome = receive();
  if (outcome && !sending_.empty()) outcome = sending_.flush(*stream_);
  if (!outcome) close(outcome.error());
}

Result<> Connection::receive() {
  while (true) {
    MILLRACE_TRY_VALUE(frame, reader_.next(*stream_, buffer_));
    if (frame.empty()) return {};
    if (in_flight_.empty() || load_big_endian<int32_t>(frame.data()) != in_flight_.front().id) {
      return fail(Errc::malformed, "it answered a request that was not next");
    }
    in_flight_.front().promise.set(std::move(frame));
    in_flight_.pop_front();
    time_oldest();
  }
}

void Connection::time_oldest() {
  if (in_flight_.empty() || is_paused()) return deadline_.cancel();
  deadline_.start(in_flight_.front().timeout, [this] { close({Errc::timed_out, "no reply in time"}); });
}

}  // namespace millrace::client
