#pragma once

#include <vector>

#include "broker/api/request.h"

namespace millrace::broker {

// What a producer is told for `code`, if its request is older than the code's `first_version`.
inline protocol::ErrorCode fenced_as_of(int16_t first_version, const Request& request,
                                        protocol::ErrorCode code) {
  const bool too_old = code == protocol::ErrorCode::producer_fenced && request.version < first_version;
  return too_old ? protocol::ErrorCode::invalid_producer_epoch : code;
}

// Part of transactions_apis().
std::vector<Api> transactions_admin_apis();

}  // namespace millrace::broker
