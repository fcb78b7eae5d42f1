#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <span>

#include "records/batch.h"
#include "storage/field_reader.h"

namespace millrace::storage {

// Markers have none, nor has what a coordinator writes in a producer's transaction.
inline bool has_sequence(records::BatchView batch) {
  return batch.producer_id().valid() && !batch.is_control() && batch.base_sequence() >= 0;
}

// One producer's newest batches. A retry is looked for among the last five. As many again are kept,
// because a producer has at most five unacknowledged: cutting those off leaves five without a read.
class ProducerHistory {
 public:
  static constexpr size_t kRetryWindow = 5;

  struct Batch {
    int16_t epoch = -1;
    int32_t first_sequence = 0;
    int32_t last_sequence = 0;
    Offset base_offset;
    Offset last_offset;
    int64_t max_timestamp = 0;
  };

  bool empty() const { return count_ == 0; }
  const Batch& newest() const { return batches_[count_ - 1]; }
  std::span<const Batch> retry_window() const;

  void add(records::BatchView batch);
  // Forgets the batches that do not lie wholly below `end`.
  void cut(Offset end);
  // Whether a cut has left the retry window without batches that the producer once had.
  bool lacks_older() const;
  // Fills the retry window from a history that reaches at least to where this one begins.
  void fill_from(const ProducerHistory& older);

  void encode(Bytes& out) const;
  void decode(FieldReader& in);

  int64_t last_append_ms = 0;

 private:
  std::span<const Batch> batches() const { return std::span(batches_).first(count_); }

  Offset origin_;  // The last offset of the producer's first batch.
  uint8_t count_ = 0;
  std::array<Batch, 2 * kRetryWindow> batches_;  // Oldest first.
};

// The producers as of some offset. No history is empty.
using ProducerSnapshot = std::map<ProducerId, ProducerHistory>;

void encode_snapshot(const ProducerSnapshot& producers, Bytes& out);
// Requires that all batches lie below `end`.
ProducerSnapshot decode_snapshot(FieldReader& in, Offset end);

}  // namespace millrace::storage
