#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "base/result.h"
#include "records/batch.h"

// What compaction does to one complete batch. Records are streamed, so none is ever held whole. Any thread.
namespace millrace::records {

// The first 128 bits of a key's SHA-256.
using KeyDigest = std::array<uint64_t, 2>;

struct KeyedRecord {
  Offset offset;
  std::optional<KeyDigest> key;
  bool has_value = false;
};

// Calls `visit` for each record until it returns false. Gives the bytes of records that it went through.
Result<size_t> scan_keys(BatchView batch, const std::function<bool(const KeyedRecord&)>& visit);

struct BatchEdit {
  std::vector<bool> keep;                 // For each record; at least one stays.
  std::optional<int64_t> delete_horizon;  // Takes the place of the base timestamp.
  bool leaves_transaction = false;
};

// The records that stay have the offsets, timestamps and bytes that they had, and the batch its offsets,
// epoch, producer and codec.
Result<SharedBytes> edit_batch(BatchView batch, const BatchEdit& edit);

// The header alone, in no transaction. It has no codec, since there is nothing to decompress.
SharedBytes emptied_batch(BatchView header);

}  // namespace millrace::records
