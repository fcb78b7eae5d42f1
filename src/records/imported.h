#pragma once

#include <cstddef>
#include <cstdint>

#include "base/bytes.h"
#include "base/result.h"
#include "records/batch.h"

// Batches that come from another cluster's log, and keep their offsets. Any thread.
namespace millrace::records {

// Leaves room for any number of appends.
inline constexpr Offset kHighestImportedOffset(INT64_MAX / 4);

// Consecutive batches that leave no offset out.
struct ImportedRun {
  SharedBytes batches;
  int64_t records = 0;
  LeaderEpoch highest_epoch;
  ProducerId highest_producer;
};

// The whole batches at the front of `bytes`, which may be anything. Part of a batch may follow them.
Result<SharedBytes> whole_batches(const SharedBytes& bytes);

// Takes what a broker's log may hold, markers and what compaction has left too. `batch` is whole. `expanded`
// is as for validate_produced().
Result<> validate_imported(BatchView batch, size_t decompressed_limit, size_t* expanded = nullptr);

// Makes validated `batches` cover the offsets from `from` up to at least `end`, by putting batches without
// records into the gaps. To followers and recovery, a real gap above the high watermark is damage. Only the
// first batch may begin below `from`. Without gaps the bytes are not copied.
Result<ImportedRun> close_gaps(const SharedBytes& batches, Offset from, Offset end);

}  // namespace millrace::records
