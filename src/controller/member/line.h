#pragma once

#include <memory>
#include <optional>

#include "client/connection.h"
#include "controller/member/context.h"
#include "controller/member/desk.h"

namespace millrace::controller {

// One way to the controller, wherever that is: a call on this broker's own desk, or a connection that is
// made when needed and dropped when the claim changes. On the control loop.
class Line {
 public:
  Line(const Context& context, Desk& desk) : context_(context), desk_(desk) {}

  // One attempt. An error is the line's; the controller's own are in the response's standing.
  // Errc::connection_refused means that the controller is certainly not where it should be.
  template <typename Request>
  io::Task<Result<typename Request::Response>> call(Request request) {
    if (context_.sequencer.active() || !context_.in_cluster())
      co_return co_await desk_.answer(std::move(request));
    if (const Result<> connected = co_await connect(); !connected) co_return fail(connected.error());
    auto reply = co_await connection_->call(request, wire::kVersion, context_.timing.session);
    if (!reply) co_return fail(std::move(reply.error()));
    if (reply->body.standing.error_code != protocol::ErrorCode::inconsistent_cluster_id) {
      context_.follower.hear_of(wire::claim_of(reply->body.standing));
    }
    co_return std::move(reply->body);
  }

  // As call(), with the controller's error for the whole request as the result's.
  template <typename Request>
  io::Task<Result<typename Request::Response>> ask(Request request) {
    auto response = co_await call(std::move(request));
    if (!response)
      co_return fail(Errc::not_controller, "No controller answers: {}", response.error().message);
    if (Result<> granted = wire::result_of(response->standing); !granted) co_return fail(granted.error());
    co_return response;
  }

 private:
  struct Target {
    metadata::Claim claim;
    std::optional<io::Address> address;

    bool operator==(const Target&) const = default;
  };

  Target target() const;
  io::Task<Result<>> connect();
  io::Task<> dial(io::Address address);
  io::Task<> hang_up_when_moved();

  const Context& context_;
  Desk& desk_;
  Target dialled_;
  std::unique_ptr<client::Connection> connection_;
  Error failure_{Errc::connection_closed, "the connection ended"};
  Signal settled_;
  io::Scope dialling_;
  io::Scope watching_;
};

}  // namespace millrace::controller
