#pragma once

#include <string>
#include <vector>

#include "client/consumer/backlog.h"
#include "records/builder.h"

namespace millrace::client {

using OffsetList = std::vector<int64_t>;

// Each value is its record's offset.
inline SharedBytes numbered_batch(int64_t base, int count, records::BatchOptions options = {}) {
  options.base_offset = Offset(base);
  records::BatchBuilder builder(options);
  for (int index = 0; index < count; ++index)
    builder.add(1000, std::nullopt, as_bytes(std::to_string(base + index)));
  return builder.build();
}

inline Fetched fetched_from(const std::vector<SharedBytes>& batches,
                            std::vector<Fetched::Aborted> aborted = {}) {
  Bytes bytes;
  for (const SharedBytes& batch : batches)
    bytes.insert(bytes.end(), batch.data(), batch.data() + batch.size());
  const SharedBytes frame = SharedBytes::copy_of(bytes);
  return {{"orders", 0}, frame, frame.view(), std::move(aborted)};
}

inline OffsetList offsets_of(const Records& records) {
  OffsetList offsets;
  for (const ConsumedRecord& record : records) offsets.push_back(record.offset);
  return offsets;
}

}  // namespace millrace::client
