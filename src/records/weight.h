#pragma once

#include <algorithm>
#include <cstddef>

#include "records/batch.h"
#include "records/record_stream.h"

namespace millrace::records {

// The most that a broker spends on showing one batch, which any producer may have made to swell.
inline constexpr size_t kHeaviestShown = 64 << 20;

// The bytes that for_each_record() would decompress, and hold for the headers of a complete batch. It fails
// if they are over `limit`, and holds no record itself.
inline Result<size_t> weigh(BatchView batch, size_t limit) {
  // A header may be two bytes in a batch. This is what it takes once read, with its vectors' spare room.
  constexpr size_t kHeaderWeight = 128;
  RecordStream stream(batch.codec(), batch.body(), limit);
  int32_t most_headers = 0;
  for (int32_t index = 0; index < batch.record_count(); ++index) {
    const RecordLayout layout = stream.read_fields(stream.read_size());
    if (stream.failed()) return stream.failure(index);
    most_headers = std::max(most_headers, layout.header_count);
  }
  const size_t decompressed = batch.codec() == Codec::none ? 0 : stream.position();
  const size_t weight = decompressed + (static_cast<size_t>(most_headers) * kHeaderWeight);
  if (weight > limit) {
    return fail(Errc::batch_too_large, "a record has {} headers, so reading it would take over {} bytes",
                most_headers, limit);
  }
  return weight;
}

}  // namespace millrace::records
