#pragma once

#include "base/result.h"
#include "protocol/errors.h"

namespace millrace::broker {

// Fills in the error fields of one item of an admin reply; a success leaves them alone.
template <typename Item, typename T>
void note_outcome(Item& item, const Result<T>& outcome) {
  if (outcome) return;
  item.error_code = protocol::to_error_code(outcome.error().code);
  item.error_message = outcome.error().message;
}

template <typename Item>
void note_denial(Item& item, protocol::ErrorCode denial = protocol::ErrorCode::topic_authorization_failed) {
  item.error_code = denial;
  item.error_message = "Authorization failed.";
}

}  // namespace millrace::broker
