#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/bytes.h"
#include "base/ids.h"
#include "records/batch.h"
#include "records/record.h"

namespace millrace::records {

struct BatchOptions {
  Codec codec = Codec::none;
  Offset base_offset = Offset(0);
  LeaderEpoch leader_epoch = LeaderEpoch();
  ProducerId producer_id = ProducerId();
  int16_t producer_epoch = -1;
  int32_t base_sequence = -1;
  bool transactional = false;
  bool control = false;
};

// Writes one batch of records with consecutive offsets. The caller keeps it under 2 GiB.
class BatchBuilder {
 public:
  explicit BatchBuilder(const BatchOptions& options = {}) : options_(options) {}

  // Copies its arguments.
  BatchBuilder& add(int64_t timestamp, NullableBytes key, NullableBytes value,
                    std::span<const Header> headers = {});

  int32_t record_count() const { return count_; }
  bool empty() const { return count_ == 0; }
  // Of the batch so far, before compression.
  size_t size() const { return kBatchHeaderSize + body_.size(); }

  // The batch, with its CRC.
  SharedBytes build() const;

 private:
  BatchOptions options_;
  Bytes body_;
  int32_t count_ = 0;
  int64_t base_timestamp_ = kNoTimestamp;
  int64_t max_timestamp_ = kNoTimestamp;
};

// A batch with the fields of `header` around `body`, which is already compressed with `codec`.
SharedBytes assemble_batch(BatchView header, Codec codec, ByteView body);

}  // namespace millrace::records
