#pragma once

#include <algorithm>
#include <optional>
#include <string_view>

#include "coordinators/versioned.h"
#include "protocol/consumer_protocol.h"

// The subscriptions and assignments that classic consumers pass through their group.
namespace millrace::coordinators {

inline constexpr std::string_view kConsumerProtocolType = "consumer";

// A later version only adds fields, so it is read and answered as the newest that is known.
inline int16_t payload_version(ByteView bytes) {
  return std::min(version_of(bytes).value_or(-1), protocol::ConsumerProtocolSubscription::kMaxVersion);
}

template <typename Payload>
std::optional<Payload> read_payload(ByteView bytes) {
  const int16_t version = payload_version(bytes);
  if (version < 0) return std::nullopt;
  auto payload = protocol::decode<Payload>(bytes.subspan(sizeof version), version);
  return payload ? std::optional(std::move(*payload)) : std::nullopt;
}

}  // namespace millrace::coordinators
