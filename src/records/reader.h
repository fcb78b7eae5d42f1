#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "base/result.h"
#include "records/batch.h"
#include "records/record.h"

// Reads the records of a batch, compressed or not. Any thread. Damaged bytes give an error, but the
// CRC is the caller's to check.
namespace millrace::records {

// Calls `visit` for each record in order; a record's bytes last only for that call. Holds one record
// in memory at a time. On an error the records before it have been visited.
Result<> for_each_record(BatchView batch, const std::function<void(const Record&)>& visit);

struct TimestampedOffset {
  int64_t timestamp = kNoTimestamp;
  Offset offset;

  bool operator==(const TimestampedOffset&) const = default;
};

// The first record whose timestamp is at least `timestamp` and whose offset is at least `from`.
Result<std::optional<TimestampedOffset>> find_first_at_or_after(BatchView batch, int64_t timestamp,
                                                                Offset from = Offset(0));

// The first of the records with the greatest timestamp, among those from `from` on if it is given.
Result<std::optional<TimestampedOffset>> find_max_timestamp(BatchView batch, std::optional<Offset> from = {});

}  // namespace millrace::records
