#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "base/bytes.h"
#include "base/result.h"
#include "records/batch.h"

namespace millrace::records {

// What the topic and the request's version allow. The defaults are Kafka's.
struct ValidationRules {
  size_t max_batch_size = 1'048'588;                          // max.message.bytes
  std::optional<Codec> codec = std::nullopt;                  // compression.type; nothing is "producer"
  TimestampType timestamp_type = TimestampType::create_time;  // message.timestamp.type
  int64_t timestamp_before_max_ms = INT64_MAX;                // message.timestamp.before.max.ms
  int64_t timestamp_after_max_ms = 3'600'000;                 // message.timestamp.after.max.ms
  bool compacted = false;                                     // cleanup.policy includes "compact"
  bool allow_zstd = true;                                     // Produce v7 or later
  // These two hold for compressed batches alone: for each record, and for all of them together.
  size_t max_decompressed_record_size = INT32_MAX;  // max.decompressed.message.bytes
  size_t max_decompressed_batch_size = size_t{512} << 20;
  // A whole batch from another cluster's log, for validate_imported(). It is never changed.
  bool imported = false;
};

// Checks the bytes that a producer sent for one partition, and returns the batch to append: the same
// bytes with the timestamp fields put right in place, or new bytes when the topic demands another
// codec. A refused batch is left untouched. Offset and epoch are the log's to stamp. Any thread.
// `expanded` is increased by the bytes that were walked, or may have been.
Result<SharedBytes> validate_produced(SharedBytes batch, const ValidationRules& rules, int64_t now_ms,
                                      size_t* expanded = nullptr);

// The most memory that decompressing these bytes, which may be anything, takes at one time.
size_t validation_memory(ByteView batch);

// Whether validating these bytes, which may be anything, could hold up a loop and belongs on the pool.
bool is_heavy(ByteView batch, const ValidationRules& rules);

}  // namespace millrace::records
