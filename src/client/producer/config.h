#pragma once

#include "client/settings.h"
#include "records/codec.h"

namespace millrace::client::producer {

// What a producer promises about a batch, which decides how it may send and resend one.
enum class Guarantee {
  unacknowledged,  // acks=0: sent once.
  ordered,         // A retry may leave a duplicate.
  idempotent,
  transactional,
};

// The settings that a producer reads often, checked against each other.
struct Config {
  static Outcome<Config> from(const ClientSettings& settings);

  Guarantee guarantee = Guarantee::idempotent;
  int16_t acks = -1;
  records::Codec codec = records::Codec::none;
  size_t batch_size = 0;  // No more than the next two.
  size_t buffer_memory = 0;
  size_t max_request_size = 0;
  size_t max_in_flight = 0;
  int64_t retries = 0;
  bool rotates_by_record = false;
  io::Millis linger{};
  io::Millis max_block{};
  io::Millis request_timeout{};
  io::Millis delivery_timeout{};
  std::optional<std::string> transactional_id;
};

}  // namespace millrace::client::producer
