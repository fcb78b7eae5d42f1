#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "base/result.h"
#include "records/batch.h"
#include "storage/field_reader.h"
#include "storage/log_types.h"

namespace millrace::storage {

// The last five batches of each idempotent producer. Staged changes lie beside the published state,
// which alone is saved, until commit() or roll_back().
class ProducerStates {
 public:
  // Whether `batch` may follow what is staged. A value is the batch that it repeats.
  Result<std::optional<Staged>> check(records::BatchView batch, bool log_never_written) const;
  // `batch` has its offsets.
  void stage(records::BatchView batch);
  void commit(int64_t now_ms);
  void roll_back();

  // Age counts from the append, not from the records' timestamps. True if any producer was dropped.
  bool expire(int64_t now_ms, int64_t expiry_ms);
  void release_buffers();

  void encode(Bytes& out) const;
  void decode(FieldReader& in);

 private:
  static constexpr size_t kRemembered = 5;

  struct Batch {
    int32_t first_sequence = 0;
    int32_t last_sequence = 0;
    Offset base_offset;
    Offset last_offset;
    int64_t max_timestamp = 0;
  };

  struct State {
    int16_t epoch = -1;
    uint8_t count = 0;
    std::array<Batch, kRemembered> batches;  // Oldest first.

    void add(records::BatchView batch);
  };

  struct Producer {
    State published;
    int64_t last_append_ms = 0;
    std::optional<size_t> staged_index;
  };

  using Producers = std::map<ProducerId, Producer>;

  struct Change {
    Producers::iterator producer;
    State state;
  };

  Producers producers_;
  std::vector<Change> staged_;
  int64_t oldest_append_ms_ = INT64_MAX;  // A lower bound, which spares most scans.
};

}  // namespace millrace::storage
