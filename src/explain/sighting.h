#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/bytes.h"
#include "base/result.h"

namespace millrace::explain {

struct AbortedRun {
  int64_t producer_id = -1;
  int64_t first_offset = 0;
};

// What a log holds at one offset and after it, learnt from one fetch or several.
struct Sighting {
  enum class What { gap, record, tombstone, aborted, marker, lost };

  explicit Sighting(int64_t at = 0) : offset(at), read_to(at) {}

  // Takes what a fetch from `read_to` gave. A batch that is cut short is left for the next.
  Result<> read(ByteView batches, std::vector<AbortedRun> aborted);

  int64_t offset;
  What what = What::gap;  // Means nothing until `read_to` has passed `offset`.
  int64_t timestamp = -1;
  std::optional<Bytes> key;
  std::optional<int64_t> replaced_at;  // The next record with that key.

  // The first record from `offset` on that a consumer of committed records gets.
  std::optional<int64_t> first_record;
  int64_t first_record_timestamp = -1;
  int64_t read_to;
};

}  // namespace millrace::explain
