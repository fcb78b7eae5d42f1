#include "broker/doorway.h"

#include <list>

#include "controller/member/signal.h"
#include "protocol/framing.h"
#include "protocol/send_queue.h"

namespace millrace::broker {
namespace {

// A broker sends its first request at once, so a connection that stays silent is a client's.
constexpr std::chrono::seconds kFirstRequestTime{5};
constexpr std::chrono::minutes kIdleTime{10};
constexpr size_t kMaxRequestsInFlight = 256;
constexpr size_t kPrefixSize = 8;  // What protocol::peek_request() reads.

// Answers one connection's control requests. They overlap, and their replies keep their order.
class ControlConnection {
 public:
  ControlConnection(controller::Controller& controller, Arrival& arrival, protocol::ReceiveBuffer& buffer,
                    controller::Signal& ready)
      : controller_(controller), arrival_(arrival), buffer_(buffer), ready_(ready) {}

  io::Task<> serve(io::LogLimiter& closings) {
    Result<> open = pump();
    while (open && co_await ready_.wait(kIdleTime)) open = pump();
    if (!open && open.error().code != Errc::connection_closed) {
      closings.warn("closing the connection from {}: {}", peer_.to_string(), open.error().message);
    }
    if (beating_.valid()) controller_.on_heartbeats_ended(beating_);
  }

 private:
  using Reply = std::optional<Result<io::Outgoing>>;

  Result<> pump() {
    while (true) {
      for (; !replies_.empty() && replies_.front(); replies_.pop_front()) {
        MILLRACE_TRY(*replies_.front());
        sending_.push(std::move(**replies_.front()));
      }
      if (!sending_.empty()) MILLRACE_TRY(sending_.flush(*arrival_.stream));
      if (!sending_.empty() || replies_.size() >= kMaxRequestsInFlight) return {};
      MILLRACE_TRY_VALUE(frame, arrival_.reader.next(*arrival_.stream, buffer_));
      if (frame.empty()) return {};
      start(std::move(frame));
    }
  }

  void start(SharedBytes frame) { handlers_.spawn(answer(std::move(frame), replies_.emplace_back())); }

  io::Task<> answer(SharedBytes frame, Reply& reply) {
    reply = co_await controller_.answer(std::move(frame), beating_);
    ready_.notify();
  }

  controller::Controller& controller_;
  Arrival& arrival_;
  protocol::ReceiveBuffer& buffer_;
  controller::Signal& ready_;
  const io::Address peer_ = arrival_.stream->peer_address();
  protocol::SendQueue sending_;
  std::list<Reply> replies_;
  BrokerId beating_;
  io::Scope handlers_;
};

}  // namespace

io::Task<> Doorway::greet(Arrival arrival) {
  controller::Signal ready;
  arrival.stream->watch([ready]() mutable { ready.notify(); });
  Result<ByteView> first = arrival.reader.peek(*arrival.stream, buffer_, kPrefixSize);
  while (first && first->empty() && co_await ready.wait(kFirstRequestTime)) {
    first = arrival.reader.peek(*arrival.stream, buffer_, kPrefixSize);
  }
  if (!first && first.error().code == Errc::connection_closed) co_return;

  const auto prefix = protocol::peek_request(first.value_or(ByteView()));
  if (prefix && controller::Controller::serves(prefix->api_key)) {
    if (!arrival.identity.is_broker) {
      co_return closings_.warn(
          "closing the connection from {}: it sent {}, and {} is not a broker; if it is one, give it the "
          "others' login, map its certificate to their name, or set an authorizer and add it to super.users",
          arrival.stream->peer_address().to_string(), name(prefix->api_key), arrival.identity.principal);
    }
    ControlConnection connection(controller_, arrival, buffer_, ready);
    co_return co_await connection.serve(closings_);
  }
  // A data loop meets any other error again, and reports it.
  arrival.stream->unwatch();
  arrival.reader.detach();
  pass_on_(std::move(arrival));
}

}  // namespace millrace::broker
