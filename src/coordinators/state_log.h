#pragma once

#include <cstddef>

#include "base/bytes.h"
#include "base/ids.h"
#include "base/result.h"
#include "io/task.h"

namespace millrace::coordinators {

// What a shard needs of the partition that holds its state. On the partition's loop.
class StateLog {
 public:
  virtual ~StateLog() = default;

  virtual Offset start_offset() const = 0;
  virtual Offset end_offset() const = 0;
  virtual size_t max_batch_bytes() const = 0;

  // Ends once every earlier append has either failed or become durable.
  virtual io::Task<> catch_up() = 0;
  // Durable batches, starting with the whole of the first that ends at or after `from`.
  virtual io::Task<Result<SharedBytes>> read(Offset from) = 0;
  // Succeeds once the batch is durable. After an error it may or may not be in the log.
  virtual io::Task<Result<>> append(SharedBytes batch) = 0;
};

}  // namespace millrace::coordinators
