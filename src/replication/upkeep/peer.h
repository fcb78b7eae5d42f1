#pragma once

#include <memory>
#include <optional>

#include "client/connection.h"
#include "replication/upkeep/holdings.h"

namespace millrace::replication {

// Another broker, for one round of a job and one call at a time. It connects when first asked. After a
// failure it is not tried again, so one that hangs costs the round one timeout.
class Peer {
 public:
  Peer(const Holdings& holdings, BrokerId id) : holdings_(holdings), id_(id) {}

  // Nothing if it cannot be reached, or lacks this API's newest version.
  template <typename Request>
  io::Task<std::optional<client::Reply<typename Request::Response>>> call(Request request) {
    if (!co_await connect()) co_return std::nullopt;
    auto reply = co_await connection_->call(request, Request::kMaxVersion, kReplyTimeout);
    if (reply) co_return std::move(*reply);
    note_failure(reply.error());
    co_return std::nullopt;
  }

 private:
  static constexpr io::Millis kReplyTimeout{10'000};

  io::Task<bool> connect();
  void note_failure(const Error& error);

  const Holdings& holdings_;
  const BrokerId id_;
  std::unique_ptr<client::Connection> connection_;
  bool failed_ = false;
};

}  // namespace millrace::replication
