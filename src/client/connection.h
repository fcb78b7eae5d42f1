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

class Connection;

// A stream whose login lapses. A connection over one renews it before the first request that finds it due.
class LapsingStream : public io::Stream {
 public:
  virtual bool is_due() const = 0;
  virtual io::Task<Result<>> renew(Connection& connection, io::Duration timeout) = 0;
};

// A connection to a broker, on one loop. Requests may be pipelined. Any failure, a timeout too, ends it
// and fails all that are in flight, which the broker may or may not have carried out.
class Connection {
 public:
  static io::Task<Result<std::unique_ptr<Connection>>> open(io::Network& network, io::Address address,
                                                            std::string client_id, io::Duration timeout);

  Connection(std::unique_ptr<io::Stream> stream, std::string peer, std::string client_id);
  ~Connection();

  // Requests leave in the order of these calls: at once, but for a pause or a renewal of the login. The
  // timeout runs from when the requests before it have been answered.
  template <typename Request>
  io::Task<Result<Reply<typename Request::Response>>> call(const Request& request, int16_t version,
                                                           io::Duration timeout) {
    return parse<typename Request::Response>(
        exchange(protocol::frame_request(next_id_, client_id_, request, version), timeout), version);
  }

  // For the steps of a login, which pass the requests that wait for it.
  template <typename Request>
  io::Task<Result<Reply<typename Request::Response>>> call_ahead(const Request& request, int16_t version,
                                                                 io::Duration timeout) {
    return parse<typename Request::Response>(
        exchange(protocol::frame_request(next_id_, client_id_, request, version), timeout, /*ahead=*/true),
        version);
  }

  // For a request that gets no reply.
  template <typename Request>
  void send(const Request& request, int16_t version) {
    submit({protocol::frame_request(next_id_, client_id_, request, version)}, /*ahead=*/false);
  }

  // The broker has said that it will not read for this long. Meanwhile new requests wait, and none times out.
  void pause(io::Duration throttle);
  bool is_paused() const { return pause_.pending(); }

  // Ends the connection, and gives up its stream, still open and not watched. Nothing may be in flight.
  Result<std::unique_ptr<io::Stream>> release();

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

  struct Submission {
    io::Outgoing request;
    std::optional<InFlight> awaited;
  };

  template <typename Response>
  static io::Task<Result<Reply<Response>>> parse(io::Future<Result<SharedBytes>> pending, int16_t version) {
    Result<SharedBytes> frame = co_await pending;
    if (!frame) co_return fail(std::move(frame.error()));
    auto parsed = protocol::parse_response<Response>(frame->view(), version);
    if (!parsed) co_return fail(std::move(parsed.error()));
    co_return Reply<Response>{std::move(parsed->body), std::move(*frame)};
  }

  io::Future<Result<SharedBytes>> exchange(io::Outgoing request, io::Duration timeout, bool ahead = false);
  void submit(Submission submission, bool ahead);
  void transmit(Submission submission);
  void proceed();
  void transmit_waiting();
  io::Task<> renew();
  void pump();
  Result<> receive();
  void time_oldest();

  std::unique_ptr<io::Stream> stream_;
  LapsingStream* const lapsing_;  // The stream, if it is of that kind.
  const std::string peer_;
  const std::string client_id_;
  int32_t next_id_ = 0;
  protocol::SendQueue sending_;
  protocol::ReceiveBuffer buffer_;
  protocol::FrameReader reader_;
  std::deque<InFlight> in_flight_;
  std::deque<Submission> waiting_;
  bool renewing_ = false;
  io::Timer deadline_;
  io::Timer pause_;
  std::optional<Error> failure_;
  io::Promise<Error> closed_;
  const io::Future<Error> closed_future_ = closed_.future();
  io::Scope renewal_;
};

}  // namespace millrace::client
