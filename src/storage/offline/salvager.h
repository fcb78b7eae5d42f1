#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "storage/offline/segment_file.h"

namespace millrace::storage::offline {

// A good batch, or a run of bytes that holds none.
struct Piece {
  uint64_t position = 0;
  uint64_t size = 0;
  std::optional<records::BatchView> batch;  // Lasts until the next piece is asked for.
};

// Sorts bytes that no checkpoint describes into batches and damage. The CRC leaves out a batch's offset and
// epoch, so where either jumps, the offset index or the batch's neighbours must bear it out. Blocks.
class Salvager {
 public:
  // What is known around the bytes.
  struct Setting {
    Offset base;
    uint64_t position = 0;
    Offset next;                          // The offset that is due at `position`.
    LeaderEpoch epoch;                    // Of the batch before it.
    std::span<const Offset> later_bases;  // Of the segments after this one, rising.
    LeaderEpoch later_epoch;              // Of the first batch in those.
    Bytes offset_index;                   // Unchecked.
  };

  Salvager(SegmentFile file, Setting setting) : file_(std::move(file)), at_(std::move(setting)) {}

  // For the segment of `folder` that `setting` names; reads its index and looks at the next segment.
  static Result<Salvager> open(io::Disk& disk, const std::string& folder, Setting setting);

  std::optional<Piece> next();

 private:
  struct Claim {
    Offset from;
    Offset to;
    LeaderEpoch epoch;
    uint64_t end_position = 0;
  };

  static Claim claim_of(records::BatchView header, uint64_t position);
  bool is_possible(const Claim& claim, uint64_t position) const;
  bool is_indexed(const Claim& claim, uint64_t position) const;
  bool is_good(uint64_t position, bool after_damage);
  uint64_t end_of_damage();

  SegmentFile file_;
  Setting at_;
  bool good_is_next_ = false;
};

}  // namespace millrace::storage::offline
