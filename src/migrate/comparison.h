#pragma once

#include <array>
#include <deque>
#include <string>

#include <boost/unordered/unordered_flat_map.hpp>

#include "records/batch.h"

namespace millrace::migrate {

enum Side : uint8_t { kOriginal, kCopy };

// Compares the offsets [from, to) of a partition and its copy, as their batches come. No I/O. Leader epochs
// and batches without records do not count.
//
// Without compaction, both must have the same batches, aborted ones and markers too. With it, either may have
// dropped records. Then the committed records that both have must be the same, and each key must end alike:
// with the same record, or deleted. Keys that do not fit in memory are left to further passes.
class Comparison {
 public:
  static constexpr size_t kMostKeys = 1'500'000;

  Comparison(int64_t from, int64_t to, bool compacts, size_t most_keys = kMostKeys);

  // The side whose next batch is needed; nothing once this pass is over.
  std::optional<Side> wanted() const;
  // One that lies at or after `to` ends its side, and may be given again to excuse().
  void add(Side side, records::BatchView batch, bool aborted);

  // After a pass. A record from `to` on may have made compaction drop those before it, so such batches are
  // worth giving to excuse() while this holds.
  bool has_unequal_keys() const;
  void excuse(records::BatchView batch, bool aborted);
  // False if no more are needed. Else both sides are to be given again from the start.
  bool begin_next_pass();

  // Once there is no next pass. Empty if there is none.
  const std::string& difference() const { return difference_; }
  // These two are of what both sides have.
  int64_t records() const { return records_; }
  uint32_t checksum() const { return checksum_; }

 private:
  // A batch; with compaction, a record.
  struct Entry {
    int64_t offset = 0;
    uint32_t digest = 0;
    int32_t records = 1;
    std::optional<uint64_t> key;
    bool has_value = false;
  };

  // The offset of a key's value on each side, or -1.
  using Latest = std::array<int64_t, 2>;

  void merge();
  void take(Side side, const Entry& entry);
  void remember(Side side, const Entry& entry);

  const int64_t from_;
  const int64_t to_;
  const bool compacts_;
  const size_t most_keys_;
  std::array<std::deque<Entry>, 2> entries_;
  std::array<int64_t, 2> covered_;
  uint64_t lowest_key_ = 0;  // This pass takes the keys from here to the next.
  uint64_t highest_key_ = UINT64_MAX;
  boost::unordered_flat_map<uint64_t, Latest> keys_;
  bool has_lone_records_ = false;
  int64_t records_ = 0;
  uint32_t checksum_ = 0;
  std::string difference_;
};

}  // namespace millrace::migrate
