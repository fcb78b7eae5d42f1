#pragma once

#include "client/producer/accumulator.h"
#include "client/producer/session.h"

namespace millrace::client::producer {

// The session of a producer without transactions. No coordinator knows its epoch, so it raises that by
// itself.
class Idempotence final : public Session {
 public:
  // If not `enabled`, batches carry no producer id.
  Idempotence(bool enabled, Cluster& cluster, Accumulator& accumulator, io::Signal stir);

  std::optional<Identity> identity() override;
  void renew() override;
  std::optional<ClientError> trouble() const override { return trouble_; }

 private:
  io::Task<> fetch_identity();

  Cluster& cluster_;
  Accumulator& accumulator_;
  io::Signal stir_;
  std::optional<Identity> identity_;
  std::optional<ClientError> trouble_;
  io::Scope fetching_;
};

}  // namespace millrace::client::producer
