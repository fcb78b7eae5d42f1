#pragma once

#include "base/result.h"
#include "storage/producer_history.h"

namespace millrace::storage {

// Where a log starts, and all that is left of what came before.
struct LogStart {
  Offset offset = Offset(0);
  ProducerSnapshot producers;  // Of the batches that lie wholly below the offset.
};

// The form in which it goes to another replica, beside the offset.
Bytes encode_start_state(const LogStart& start);
// Errc::malformed, or Errc::unsupported for a newer version.
Result<LogStart> decode_start_state(Offset offset, ByteView state);

}  // namespace millrace::storage
