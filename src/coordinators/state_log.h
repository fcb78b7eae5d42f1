#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "base/bytes.h"
#include "base/ids.h"
#include "base/result.h"
#include "io/task.h"
#include "records/control.h"

namespace millrace::coordinators {

// A producer that its transaction's coordinator has vouched for.
struct TransactionalWriter {
  ProducerId producer;
  int16_t epoch = -1;
  Offset last_marker;  // The producer's last in this partition, from before the coordinator was asked.

  bool operator==(const TransactionalWriter&) const = default;
};

struct TransactionalBatch {
  SharedBytes batch;  // The log gives it its sequence.
  TransactionalWriter writer;
};

struct MarkerOrder {
  records::Marker marker;
  bool bumps_epoch = false;
};

using TransactionalEntry = std::variant<TransactionalBatch, MarkerOrder>;

// Whether a marker was turned away for coming too late, which leaves the log as it was.
inline bool came_too_late(const Error& error) {
  return error.code == Errc::stale_producer_epoch || error.code == Errc::coordinator_fenced;
}

// What a shard needs of the partition that holds its state. On the partition's loop.
class StateLog {
 public:
  virtual ~StateLog() = default;

  virtual Offset start_offset() const = 0;
  virtual Offset end_offset() const = 0;
  virtual size_t max_batch_bytes() const = 0;
  // Another broker may have taken the partition over without this one hearing of it.
  virtual bool is_cut_off() const { return false; }

  // While the result lives, no tombstone or marker is compacted away.
  virtual std::shared_ptr<void> keep_tombstones() { return nullptr; }
  // Ends once every earlier append has either failed or become durable.
  virtual io::Task<> catch_up() = 0;
  // Durable batches, starting with the whole of the first that ends at or after `from`.
  virtual io::Task<Result<SharedBytes>> read(Offset from) = 0;
  // Succeeds once the batch is durable. After an error it may or may not be in the log.
  virtual io::Task<Result<>> append(SharedBytes batch) = 0;

  // False if the writer's epoch is over, or a marker has come since its coordinator was asked.
  virtual bool admits(const TransactionalWriter&) const { return false; }
  // As append(), in one write. The results are in order, and end at the first error other than a marker
  // that came too late.
  virtual io::Task<std::vector<Result<>>> append_transactional(std::vector<TransactionalEntry>) {
    co_return std::vector<Result<>>{fail(Errc::unsupported, "this log holds no transactions")};
  }
};

}  // namespace millrace::coordinators
