#pragma once

#include <utility>

#include "coordinators/reply.h"
#include "protocol/errors.h"

namespace millrace::broker {

inline protocol::ErrorCode error_code_of(coordinators::Refusal refusal) {
  switch (refusal) {
    case coordinators::Refusal::not_coordinator:
      return protocol::ErrorCode::not_coordinator;
    case coordinators::Refusal::loading:
      return protocol::ErrorCode::coordinator_load_in_progress;
    case coordinators::Refusal::overloaded:
      return protocol::ErrorCode::coordinator_not_available;
  }
  std::unreachable();
}

}  // namespace millrace::broker
