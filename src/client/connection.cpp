#include "client/connection.h"

namespace millrace::client {
namespace {

constexpr protocol::FrameReader::Limits kReplyLimits{
    .max_size = INT32_MAX, .name = "the protocol", .trusted_size = 64 * 1024 * 1024};

}  // namespace

io::Task<Result<std::unique_ptr<Connection>>> Connection::open(io::Network& network, io::Address address,
                                                               std::string client_id, io::Duration timeout) {
  auto stream = co_await network.connect(address, timeout);
  if (!stream) co_return fail(std::move(stream.error()));
  co_return std::make_unique<Connection>(std::move(*stream), address.to_string(), std::move(client_id));
}

Connection::Connection(std::unique_ptr<io::Stream> stream, std::string peer, std::string client_id)
    : stream_(std::move(stream)),
      peer_(std::move(peer)),
      client_id_(std::move(client_id)),
      reader_(kReplyLimits) {
  stream_->watch([this] { pump(); });
}

Connection::~Connection() { close({Errc::connection_closed, "closed from this end"}); }

void Connection::close(Error why) {
  if (failure_) return;
  failure_ = Error{why.code, fmt::format("connection to {}: {}", peer_, why.message)};
  stream_->unwatch();
  deadline_.cancel();
  for (InFlight& request : std::exchange(in_flight_, {})) request.promise.set(fail(*failure_));
  closed_.set(*failure_);
}

io::Future<Result<SharedBytes>> Connection::exchange(io::Outgoing request, io::Duration timeout) {
  if (failure_) return io::ready<Result<SharedBytes>>(fail(*failure_));
  auto future = in_flight_.emplace_back(next_id_, timeout).promise.future();
  if (in_flight_.size() == 1) time_oldest();
  transmit(std::move(request));
  return future;
}

void Connection::transmit(io::Outgoing request) {
  if (failure_) return;
  next_id_ = next_id_ == INT32_MAX ? 0 : next_id_ + 1;
  sending_.push(std::move(request));
  if (const Result<> sent = sending_.flush(*stream_); !sent) close(sent.error());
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
  if (in_flight_.empty()) return deadline_.cancel();
  deadline_.start(in_flight_.front().timeout, [this] { close({Errc::timed_out, "no reply in time"}); });
}

}  // namespace millrace::client
