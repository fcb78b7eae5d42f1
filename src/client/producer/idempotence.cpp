#include "client/producer/idempotence.h"

#include "client/requests.h"
#include "protocol/init_producer_id.h"

namespace millrace::client::producer {

Idempotence::Idempotence(bool enabled, Cluster& cluster, Accumulator& accumulator, io::Signal stir)
    : cluster_(cluster), accumulator_(accumulator), stir_(std::move(stir)) {
  if (!enabled) identity_ = Identity();
}

std::optional<Identity> Idempotence::identity() {
  if (!identity_ && fetching_.empty()) fetching_.spawn(fetch_identity());
  return identity_;
}

void Idempotence::renew() {
  if (++identity_->epoch == INT16_MAX) identity_.reset();
}

io::Task<> Idempotence::fetch_identity() {
  const protocol::InitProducerIdRequest request{.transaction_timeout_ms = INT32_MAX};
  for (int failures = 1;; ++failures) {
    const auto response = co_await ask_once(cluster_, AnyBroker(), request);
    if (response && response->error_code == ErrorCode::none) {
      identity_ = Identity{ProducerId(response->producer_id), response->producer_epoch};
      trouble_.reset();
      stir_.notify();
      co_return;
    }
    trouble_ = response ? refusal(response->error_code, "asking for a producer id") : response.error();
    // The code speaks of the cluster, but the right to write to any topic would do.
    if (response && response->error_code == ErrorCode::cluster_authorization_failed) {
      trouble_.emplace(Kind::refused, "not authorized: the ACLs do not let this user write to any topic",
                       std::to_underlying(response->error_code));
    }
    if (!is_retriable(*trouble_)) co_return accumulator_.halt(*trouble_);
    co_await io::sleep(backoff(cluster_.context(), failures));
    // With nothing left to send, the next record starts this again.
    if (!accumulator_.has_batches_before(accumulator_.mark())) co_return;
  }
}

}  // namespace millrace::client::producer
