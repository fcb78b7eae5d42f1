#pragma once

#include <cstdint>
#include <optional>

#include "base/result.h"
#include "records/batch.h"

// Batches that only a broker writes.
namespace millrace::records {

// Ends a producer's transaction in one partition.
struct Marker {
  ProducerId producer;
  int16_t producer_epoch = -1;
  int32_t coordinator_epoch = -1;
  bool commits = false;

  bool operator==(const Marker&) const = default;
};

SharedBytes marker_batch(const Marker& marker, int64_t timestamp);
// Nothing unless the complete `batch` holds a marker.
std::optional<Marker> read_marker(BatchView batch);

// A batch without records that covers [from, to).
SharedBytes empty_batch(Offset from, Offset to, LeaderEpoch epoch);
// The same, and it says that the records of those offsets were lost. No client can send one.
SharedBytes lost_batch(Offset from, Offset to, LeaderEpoch epoch);

inline bool is_lost(BatchView header) {
  return header.is_control() && header.record_count() == 0 && !header.producer_id().valid();
}

}  // namespace millrace::records
