#pragma once

#include <vector>

#include "base/ids.h"
#include "storage/field_reader.h"
#include "storage/log_types.h"

namespace millrace::storage {

// The offset at which each leader epoch starts. An epoch without records is replaced by the next, so
// only the latest can be empty and restarts do not make the history grow.
class EpochHistory {
 public:
  // False, and no change, unless `epoch` is the newest.
  bool begin(LeaderEpoch epoch, Offset start);
  // A batch of `epoch` is appended at `end`. It displaces an epoch without records, even a higher one.
  // After a gap in the offsets, its epoch starts at `base_offset`.
  void follow(LeaderEpoch epoch, Offset end, Offset base_offset = Offset());
  void forget_before(Offset log_start);
  void forget_from(Offset log_end);

  LeaderEpoch latest() const { return entries_.empty() ? LeaderEpoch() : entries_.back().epoch; }
  Offset latest_start() const { return entries_.empty() ? Offset() : entries_.back().start; }
  LeaderEpoch epoch_of(Offset offset) const;
  EpochEnd end_of(LeaderEpoch epoch, Offset log_end) const;
  // As much as epoch_of() needs for those offsets.
  EpochHistory between(Offset from, Offset to) const;

  void encode(Bytes& out) const;
  void decode(FieldReader& in);

 private:
  struct Entry {
    LeaderEpoch epoch;
    Offset start;
  };

  std::vector<Entry>::const_iterator first_after(Offset offset) const;

  std::vector<Entry> entries_;  // Both fields rise.
};

}  // namespace millrace::storage
