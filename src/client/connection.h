#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>

#include "io/network.h"
#include "protocol/frame_reader.h"
#include "protocol/framing.h"
#include "protocol/send_queue.h"

namespace millrace::client {

template <typename Response>
struct Reply {
  Response body;
  SharedBytes frame;  // The body's records point into it.
};

// A connection to a broker, on one loop. Requests may be pipelined. Any failure, a timeout too, ends it
// and fails all that are in flight, which the broker may or may not have carried out.
class Connection {
 public:
  static io::Task<Result<std::unique_ptr<Connection>>> open(io::Network& network, io::Address address,
                                                            std::string client_id, io::Duration timeout);

  Connection(std::unique_ptr<io::Stream> stream, std::string peer, std::string client_id);
  ~Connection();

  // Sends at once. The timeout runs from when the requests before it have been answered.
  template <typename Request>
  io::Task<Result<Reply<typename Request::Response>>> call(const Request& request, int16_t version,
                                                           io::Duration timeout) {
    return parse<typename Request::Response>(
        exchange(protocol::frame_request(next_id_, client_id_, request, version), timeout), version);
  }

  // For a request that gets no reply.
  template <typename Request>
  void send(const Request& request, int16_t version) {
    transmit(protocol::frame_request(next_id_, client_id_, request, version));
  }

  bool is_open() const { return !failure_; }
  // Says why it ended, as soon as it does, even with nothing in flight. One waiter only.
  io::Future<Error> closed() const { return closed_future_; }
  void close(Error why);

 private:
  struct InFlight {
    int32_t id;
    io::Duration timeout;
    io::Promise<Result<SharedBytes>> promise;
  };

  template <typename Response>
  static io::Task<Result<Reply<Response>>> parse(io::Future<Result<SharedBytes>> pending, int16_t version) {
    Result<SharedBytes> frame = co_await pending;
    if (!frame) co_return fail(std::move(frame.error()));
    auto parsed = protocol::parse_response<Response>(frame->view(), version);
    if (!parsed) co_return fail(std::move(parsed.error()));
    co_return Reply<Response>{std::move(parsed->body), std::move(*frame)};
  }

  io::Future<Result<SharedBytes>> exchange(io::Outgoing request, io::Duration timeout);
  void transmit(io::Outgoing request);
  void pump();
  Result<> receive();
  void time_oldest();

  const std::unique_ptr<io::Stream> stream_;
  const std::string peer_;
  const std::string client_id_;
  int32_t next_id_ = 0;
  protocol::SendQueue sending_;
  protocol::ReceiveBuffer buffer_;
  protocol::FrameReader reader_;
  std::deque<InFlight> in_flight_;
  io::Timer deadline_;
  std::optional<Error> failure_;
  io::Promise<Error> closed_;
  const io::Future<Error> closed_future_ = closed_.future();
};

}  // namespace millrace::client
