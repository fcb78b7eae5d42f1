#pragma once

#include <algorithm>
#include <memory>

#include "client/connection.h"
#include "client/context.h"
#include "client/outcome.h"
#include "protocol/api_versions.h"

namespace millrace::client {

// The versions in which a request, as it was filled in, means what its sender intends.
struct Versions {
  int16_t min = 0;
  int16_t max = INT16_MAX;
};

// A connection whose broker has said what it serves. One loop. Its failures are Kind::unreachable, or
// Kind::refused if the listener will not have this client.
class Channel : public std::enable_shared_from_this<Channel> {
 public:
  // With `suspects_login` it also asks whether the listener wants a login that the client lacks.
  static io::Task<Outcome<std::shared_ptr<Channel>>> open(const Context& context, io::Address address,
                                                          bool suspects_login = false);
  // The same, with an error that fault_of() can read.
  static io::Task<Result<std::shared_ptr<Channel>>> greet(const Context& context, io::Address address,
                                                          bool suspects_login);

  Channel(std::unique_ptr<Connection> connection, io::Address address, protocol::ApiVersionsResponse served,
          io::Duration request_timeout);

  // The highest of `wanted` that both ends know.
  template <typename Request>
  Outcome<int16_t> version(Versions wanted = {}) const {
    return agree(Request::kApiKey,
                 {std::max(wanted.min, Request::kMinVersion), std::min(wanted.max, Request::kMaxVersion)});
  }

  // Requests leave in the order of these calls. `held` is how long the broker may keep the
  // request on purpose. The channel need not outlive the task.
  template <typename Request>
  io::Task<Outcome<Reply<typename Request::Response>>> call(const Request& request, Versions wanted = {},
                                                            io::Duration held = {}) {
    using Answer = Reply<typename Request::Response>;
    const Outcome<int16_t> agreed = version<Request>(wanted);
    if (!agreed) return refuse<Answer>(agreed.error());
    return translate<Answer>(connection_->call(request, *agreed, request_timeout_ + held), weak_from_this());
  }

  // The level at which the cluster has finalized a feature such as transaction.version, or 0.
  int16_t feature_level(std::string_view name) const;
  const io::Address& address() const { return address_; }
  Connection& connection() { return *connection_; }
  bool is_open() const { return connection_->is_open(); }
  // A listener that wants a login says what it serves, and hangs up on the next request.
  bool has_answered() const { return has_answered_; }

 private:
  Outcome<int16_t> agree(protocol::ApiKey key, Versions wanted) const;
  io::Task<Result<>> require_no_login(io::Duration timeout);
  void note_answer(int32_t throttle_ms);
  static ClientError loss(const Error& error);

  template <typename T>
  static io::Task<Outcome<T>> refuse(ClientError error) {
    co_return failure(std::move(error));
  }

  template <typename T>
  static io::Task<Outcome<T>> translate(io::Task<Result<T>> exchange, std::weak_ptr<Channel> from) {
    Result<T> result = co_await exchange;
    if (!result) co_return failure(loss(result.error()));
    int32_t throttle_ms = 0;
    if constexpr (requires { result->body.throttle_time_ms; }) throttle_ms = result->body.throttle_time_ms;
    if (const auto channel = from.lock()) channel->note_answer(throttle_ms);
    co_return std::move(*result);
  }

  const std::unique_ptr<Connection> connection_;
  const io::Address address_;
  const protocol::ApiVersionsResponse served_;
  const io::Duration request_timeout_;
  bool has_answered_ = false;
};

}  // namespace millrace::client
